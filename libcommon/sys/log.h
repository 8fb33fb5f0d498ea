/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Lines for the operator. A line that cannot be written at once is dropped: nothing waits for a log. */

#include <syslog.h>

#include "base/util.h"

/* "quietus: TEXT" on standard error, made printable. A closed pipe raises no SIGPIPE. */
void log_line(const char *format, ...) printf_like(1, 2);
/* The same with "warning: ", and to syslog too, since engines show a runtime's output only on failure. */
void log_warning(const char *format, ...) printf_like(1, 2);
/* Has log_warning() call this in place of writing to standard error, which may be the container's. */
void log_divert_warnings(void (*sink)(const char *message));
/* To the journal or syslog. The message must already be printable. */
void log_to_syslog(int priority, const char *message);
