/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What one process can ask of a container's watcher. */

#include "base/util.h"
#include "run/record_format.h"
#include "run/store.h"
#include "sys/process.h"

/* These numbers pass between releases, through the FIFO of a watcher that outlived an upgrade. */
enum request_kind {
	REQUEST_CHECK = 0,       /* look at the container now */
	REQUEST_STOP = 1,        /* `quietus kill`: the whole escalation, with `grace_ms` */
	REQUEST_KILL = 2,        /* the engine's SIGKILL or forced delete, which quietus delivers */
	REQUEST_EXPECT_KILL = 3, /* the same, but the runtime is about to deliver it */
	REQUEST_DELETED = 4, /* the runtime has deleted the container; what is left is quietus's to remove */
	REQUEST_ORPHAN = 5,  /* recovery has waited in vain: count that */
	REQUEST_LOST = 6,    /* the shim has died: kill, with the cause `lost` */
	REQUEST_REWRITE = 7, /* a check that also stores the record afresh, in case it was damaged */
	REQUEST_UNSTICK = 8, /* a mount that it waits on is being aborted: note that */
	REQUEST_OUTPUT_UNREAD = 9, /* the engine neither reads its output nor deletes it: note that */
	REQUEST_SIGNAL = 10,       /* the engine is about to send init a signal other than SIGKILL */
};

struct request {
	uint32_t kind;
	union {
		uint32_t grace_ms;
		uint32_t signal;
	};
};

/* The runs that have not reached the history yet: a record and a control FIFO for each. */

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

/*
 * Containers that started without a record because quietus failed. Each is an empty file, which even a full
 * disk usually allows, in whichever state directory takes it.
 */

struct unwatched {
	char id[ID_SIZE]; /* a very long one is cut off if the disk was full */
	struct process_id init;
	bool alive;
};

void unwatched_add(const struct store *store, const char *id, pid_t init);

/* Calls `visit` for each. A marker is removed if its visit returns true. */
typedef bool (*unwatched_visit_fn)(const struct unwatched *container, void *context);
void unwatched_each(const struct store *store, unwatched_visit_fn visit, void *context);
