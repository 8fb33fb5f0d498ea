/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The runs that have not reached the history yet: a record and a control FIFO for each. */

#include "model/request.h"
#include "store/record.h"

int live_load(const struct store *store, const struct run *run, struct record *ret);

/* Calls `visit` for each live run, or each of one container, until one returns non-zero. */
typedef int (*live_visit_fn)(const struct run *run, void *context);
int live_each(const struct store *store, const char *id_or_null, live_visit_fn visit, void *context);

/* Gives -ENXIO if the run has no watcher. It never blocks. */
int live_send(const struct store *store, const struct run *run, struct request request);
/* Sleeps until the run's watcher has ended. */
void live_await_watcher(const struct store *store, const struct run *run);
bool live_has_container(const struct store *store, const char *id);
bool live_exists(const struct store *store, const struct run *run);
bool live_is_watched(const struct store *store, const struct run *run);

/* The right to write a run's record and escalate its kill. One process at a time has it, until it dies. */
struct run_lock {
	int dir;
	int control; /* readable when a request waits */
};

#define RUN_LOCK_NONE ((struct run_lock){ .dir = -1, .control = -1 })

int run_lock_create(struct run_lock *lock, const struct store *store, const struct run *run);
/* Gives -EWOULDBLOCK if it is taken. */
int run_lock_acquire(struct run_lock *lock, const struct store *store, const struct run *run);
int run_lock_save(const struct run_lock *lock, const struct record *record);
bool run_lock_receive(const struct run_lock *lock, struct request *ret);
/* Moves an unreadable record to damaged/, where a person can still look at it. */
void run_lock_set_aside(const struct run_lock *lock, const struct store *store, const struct run *run);
/* Removes the run's files and releases the lock. */
void run_lock_remove(struct run_lock *lock, const struct store *store, const struct run *run);
void run_lock_release(struct run_lock *lock);

/* Removes the directories and temporary files that a killed process left without a run. */
void live_tidy(const struct store *store);
