/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Child processes. A helper calls a function in a child, for work that can block in the kernel. A program is
 * a child that executes a file. Both are forked by child_fork(), and can have a time limit.
 */

#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/util.h"

#define HELPER_KEEP_MAX 8
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum child_flags {
	CHILD_OWN_GROUP = 1 << 0,
	CHILD_OWN_SESSION = 1 << 1,
	CHILD_DIES_WITH_PARENT = 1 << 2,
};

/* As fork(), but a failure is a negative errno. */
pid_t child_fork(unsigned flags);
/* As fork(), but the new process has its own session and is not the caller's child. Returns 0 or 1. */
int fork_detached(void);
/* Reaps children until none is left, or for that long. */
void wait_for_children(uint64_t limit_ms);

/*
 * A helper kills itself at its deadline, so the parent never signals it. Its exit shows as end-of-file on
 * `fd`, so it does not matter who reaps it.
 */
struct helper {
	pid_t pid;
	int fd;
	uint64_t deadline_ms;
	void *result; /* from helper_share(), or NULL */
	size_t result_size;
};

#define HELPER_NONE ((struct helper){ .fd = -1 })

/*
 * Before the start: zeroed memory that the child shares, or NULL. It replaces an earlier result, which a
 * child that missed its deadline may still write to.
 */
void *helper_share(struct helper *helper, size_t size);
/* Stops waiting for the child, and frees the result. */
void helper_done(struct helper *helper);
#define cleanup_helper __attribute__((cleanup(helper_done)))

/* The child keeps only the listed descriptors, so one that hangs holds nobody's lock or pipe. */
int helper_start(struct helper *helper, uint64_t limit_ms, void (*function)(void *), void *argument,
                 const int *keep, size_t keep_count);
static inline bool helper_is_running(const struct helper *helper)
{
	return helper->fd >= 0;
}
/* True once, when the helper has ended or been given up on. It never blocks. */
bool helper_collect(struct helper *helper);
/* For one that missed its deadline: whether it waits in the kernel, or was only slow. */
bool helper_is_blocked(const struct helper *helper);
/* Blocks until then. Returns false if the deadline came first, or if it was not running. */
bool helper_wait(struct helper *helper);
/* Waits briefly while it is runnable, but not while it sleeps in the kernel. Then it closes `fd`. */
void helper_yield(struct helper *helper);

/* Closes everything above standard error that is not listed. Negative entries are ignored. */
void close_other_fds(const int *keep, size_t keep_count);
/* Opens /dev/null as any of the three that is closed, so that no state file takes its number. */
void ensure_stdio(void);
/* Points standard input, output and error at /dev/null. */
void detach_stdio(void);
/* Unblocks every signal and gives each its default action, as a program expects to be started. */
void reset_signals(void);

struct program {
	const char *const *argv;
	const int *stdio;  /* three descriptors, with -1 for /dev/null, or NULL for the caller's own */
	unsigned flags;    /* of child_fork() */
	uint64_t limit_ms; /* 0 for none. A limit needs a process group or a session of its own. */
	const char *path;  /* the file, where argv[0] is only its name */
	/* Optional. It is called in the child, before the exec. */
	void (*prepare)(const void *argument);
	const void *argument;
};

/* Searches PATH and the usual system directories. It skips the running program itself. */
int find_program(const char *name, char *path, size_t size);
/* Whether execvp() would find a file that the caller may execute. */
bool command_exists(const char *name);
/* Replaces the calling process. The arguments are those of `struct program`. */
_Noreturn void program_exec(const char *const *argv, const int *stdio);
pid_t program_spawn(const struct program *program);
/* Returns the wait status. At the time limit it kills the process group, and returns -ETIMEDOUT at once. */
int program_wait(const struct program *program, pid_t pid);
/* Spawns and waits. */
int program_run(const struct program *program);
/* All that a program has written to a file, trimmed, or NULL. */
char *program_read_output(struct arena *arena, int fd);
/* Runs a program for its output. A failure quotes the last line of its standard error. */
int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error);
