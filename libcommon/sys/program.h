/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/error.h"
#include "base/memory.h"

/* argv[0] is a path. `stdio` is three descriptors, with -1 for /dev/null, or NULL for the caller's own. */
_Noreturn void program_exec(const char *const *argv, const int *stdio);
/* These two give the wait status. At the time limit the child's group is killed, and not waited for. */
int program_run(const char *const *argv, const int *stdio);
int program_wait(pid_t pid, uint64_t limit_ms);
/* All that a program has written to a file, trimmed, or NULL. */
char *program_read_output(struct arena *arena, int fd);
/* Runs a program for its output. A failure quotes the last line of its standard error. */
int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error);
