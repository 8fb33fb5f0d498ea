/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The kernel's log, as /dev/kmsg gives it. Nothing here allocates or blocks. */

#include "base/util.h"

/* Opens the log at its oldest record. Opening needs CAP_SYSLOG; reading does not. */
int kernel_log_open(void);
/* Calls `visit` for each record that is new, up to `most` reads. Returns whether more may be left. */
bool kernel_log_read(int fd, unsigned most, void (*visit)(char *record, void *context), void *context);
bool kernel_log_has_news(int fd);
/* Whether the log numbers processes as the caller does, which is so only in the first PID namespace. */
bool kernel_log_has_our_pids(void);
/* A record's text, unescaped in place, or NULL if a program wrote it. `ret_sequence` may be NULL. */
char *kernel_log_message(char *record, uint64_t *ret_sequence);
