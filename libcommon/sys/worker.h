/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Whatever can block runs as plain sequential code in a forked worker, which sees its parent's memory as it
 * was at the fork. The loop hears of the outcome when the worker has exited.
 */

#include "base/error.h"
#include "sys/loop.h"

/* Shared with the worker. */
struct outcome {
	int code;
	pid_t pid, logger; /* processes that the worker has left to the loop, or 0 */
	struct error error;
};

struct worker {
	int (*work)(struct worker *worker, struct outcome *outcome);
	/* It may free the worker or start it again. */
	void (*done)(struct worker *worker, struct outcome *outcome);
	const void *argument; /* for `work`; it need only be valid during worker_start() */
	struct outcome *outcome;
	struct child process;
};

/* The worker keeps only the listed descriptors, and dies with its parent. */
int worker_start(struct worker *worker, const int *keep, size_t keep_count);
/* Kills the worker and what it runs. `done` is still called, with -ECANCELED. */
void worker_cancel(struct worker *worker);

static inline bool worker_is_running(const struct worker *worker)
{
	return worker->outcome != NULL;
}

/* Lifts the limit on descriptors for this process alone: workers, and what they run, get the old one. */
void worker_raise_own_limits(void);
