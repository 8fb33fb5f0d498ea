/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Workers are the event loop's children. Whatever can block runs in one as sequential code, with the parent's
 * memory as it was at the fork. Unlike a helper it has no deadline, and the loop reaps it and then calls
 * `done`.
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
