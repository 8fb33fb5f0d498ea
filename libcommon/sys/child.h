/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Child processes: helpers for whatever can block in the kernel, and the steps around an exec. */

#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/util.h"

#define HELPER_KEEP_MAX 8
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/*
 * A forked child that does one job. It dies by itself at its deadline, so the parent never signals it, and
 * its end shows as end-of-file on `fd`, so it does not matter who reaps it.
 */
struct helper {
	pid_t pid;
	int fd;
	uint64_t deadline_ms;
};

#define HELPER_NONE ((struct helper){ .fd = -1 })

/* The child keeps only the listed descriptors, so one that hangs holds nobody's lock or pipe. */
int helper_start(struct helper *helper, uint64_t limit_ms, void (*job)(void *), void *argument,
                 const int *keep, size_t keep_count);
static inline bool helper_is_running(const struct helper *helper)
{
	return helper->fd >= 0;
}
/* True once, when the helper has ended or been given up on. It never blocks. */
bool helper_collect(struct helper *helper);
/* Blocks until then. Returns false if the deadline came first. */
bool helper_wait(struct helper *helper);
/* Lets it run first, but does not wait for one that sleeps in the kernel. Closes `fd`, as those do. */
void helper_yield(struct helper *helper);

/* Closes everything above standard error that is not listed. Negative entries are ignored. */
void close_other_fds(const int *keep, size_t keep_count);
/* Opens /dev/null as any of the three that is closed, so that no state file takes its number. */
void ensure_stdio(void);
/* Points standard input, output and error at /dev/null. */
void detach_stdio(void);
/* Unblocks every signal and gives each its default action, as a program expects to be started. */
void reset_signals(void);
/* Like fork(), but the new process has its own session and is not the caller's child. Returns 0 or 1. */
int fork_detached(void);
/* Searches PATH and the usual system directories. The running program itself is passed over. */
int find_program(const char *name, char *path, size_t size);
/* Until none is left, or for that long. */
void wait_for_children(uint64_t limit_ms);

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
