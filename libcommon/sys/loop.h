/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * A process's one epoll loop, with its timers and children. A turn delivers one event, so a callback may free
 * any watch or timer.
 */

#include <sys/epoll.h>
#include <sys/types.h>

#include "base/util.h"
#include "sys/clock.h"

struct watch {
	int fd;
	uint32_t events; /* what is being waited for; 0 is nothing, not even a hang-up */
	void (*ready)(struct watch *watch, uint32_t events);
};

struct timer {
	void (*fire)(struct timer *timer);
	uint64_t deadline_ms;
	struct timer *next;
};

int loop_open(void);
void loop_turn(void);

int watch_set(struct watch *watch, uint32_t events);
/* A worker may hold a copy of the descriptor, so close() alone would not take it out of the loop. */
void watch_close(struct watch *watch);

/* It fires once. NEVER cancels it, and 0 means the next turn. */
void timer_set(struct timer *timer, uint64_t deadline_ms);

/* Only the loop may call waitpid(). An unreaped child keeps its pid, so signalling it is safe. */
struct child {
	pid_t pid; /* 0 unless it is alive or a zombie */
	void (*exited)(struct child *child, int wait_status);
	struct child *next;
};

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

/*
 * Has the open loop reap children at SIGCHLD, and call `stop` at SIGTERM or SIGINT. `ignored` ends with 0.
 * Those are blocked and dropped, since SIG_IGN would reach the programs that are started.
 */
int loop_handle_signals(void (*stop)(void), const int *ignored);
