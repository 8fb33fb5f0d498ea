/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The only caller of waitpid() in a program with a loop. An unreaped child keeps its pid, so signalling one
 * is safe. */

#include <sys/types.h>

#include "base/util.h"

struct child {
	pid_t pid; /* 0 unless it is alive or a zombie */
	void (*exited)(struct child *child, int wait_status);
	struct child *next;
};

/* Reaps every child that has ended, known or not. */
void reaper_collect(void);

/*
 * A process that a worker starts can end before its pid is known. Between these two calls the reaper
 * remembers the exits of untracked children, for child_adopt().
 */
int reaper_keep_untracked(void);
void reaper_drop_untracked(void);

void child_track(struct child *child, pid_t pid);
/* Like child_track(), but calls `exited` at once if the process has been reaped already. */
void child_adopt(struct child *child, pid_t pid);
/* Reaps this child now if it has ended, and says whether it had. */
bool child_collect(struct child *child);
void child_forget(struct child *child);
/* Gives -ESRCH once it has been reaped. */
int child_signal(const struct child *child, int signal);
