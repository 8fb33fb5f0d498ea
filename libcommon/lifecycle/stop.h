/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* An operator's ways to end a run: stop it, abort the mounts that it is stuck on, or cancel its wait for
 * GPUs. */

#include "config/host.h"
#include "gpu/registry/queue.h"
#include "run/iterator.h"
#include "run/record.h"
#include "stuck/unstick.h"

/*
 * Has the watcher begin the stop, and tell the run's owner if that is not the caller. It does not wait, so
 * several runs can share one grace period. Here and below, NEVER means the run's own stop_grace.
 */
void stop_begin(struct host *host, const struct record *record, uint64_t grace_ms);
/* The next container that ends with a job: it has the ticket of that job, or of one inside it. */
bool stop_next_container(struct runs *live, const struct record *job, struct record *ret);
/*
 * Returns STATE_EXITED or STATE_STUCK. If the watcher does not answer, or cannot record, this process drives
 * the escalation itself. `progress` is called with the record now and then.
 */
int stop_and_wait(struct host *host, struct record *record, uint64_t grace_ms,
                  void (*progress)(const struct record *record, uint64_t waited_ms));

/* Examines the run afresh, and aborts what `scope` allows. Gives -ETIMEDOUT if it could not be examined. */
int unstick_run(struct host *host, const struct record *record, enum abort_scope scope,
                struct unsticking *ret);
/* After an abort: waits while the run's processes may be leaving. Returns whether all have gone. */
bool unstick_await_end(struct host *host, const struct record *record);

/* A waiter for GPUs has no record yet. This fills one in from its entry in the queue. */
void waiter_as_record(const struct waiter *waiter, struct record *ret);
/*
 * The one waiter that a user means, as find_container() takes names, or find_to_stop() if it is `to_cancel`.
 * It lives in the arena. Gives -ENOENT, and no error, if none is meant.
 */
int waiter_find(const struct store *store, struct arena *arena, const char *wanted, bool to_cancel,
                const struct waiter **ret, struct error *error);
/* Cancels the wait, and waits until it has left the queue. Gives -ENOENT if it had left already. */
int waiter_cancel(const struct store *store, const struct waiter *waiter);
