/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The runs that are not in the history yet. Each has a record, and a FIFO that takes requests to its watcher
 * and carries the run lock. A container that started without a record has only a marker.
 */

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
	REQUEST_CANCEL = 11, /* an administrator is about to stop another person's run: tell the owner */
};

/* Written to the FIFO as it is. A watcher takes an unknown kind for a request to check the container. */
struct request {
	uint32_t kind;
	union {
		uint32_t grace_ms;
		uint32_t signal;
	};
};

/* The record, as the store's viewer may see it. */
int live_load(const struct store *store, const struct run *run, struct record *ret);

enum supervision {
	RUN_WATCHED,
	RUN_UNWATCHED, /* it needs a watcher, or its record cannot be read, and it has none */
	RUN_NEEDS_NO_WATCHER,
};

/* live_load(), and whether the run has a watcher, which is set after a failure too. */
int live_inspect(const struct store *store, const struct run *run, struct record *ret,
                 enum supervision *ret_supervision);
/* Sets the token. Of a run's files in its container's directory, this is true for exactly one. */
bool live_run_from_name(int dir, const char *name, struct run *run);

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

#define MARKERS_DIR "unwatched"

/*
 * A container that started without a record because quietus failed. The file's name has the facts, since even
 * a full disk usually takes an empty file.
 */
struct marker {
	char id[ID_SIZE]; /* a very long one is cut off if the disk was full */
	struct process_id init;
	bool alive;
};

/* Leaves a marker in whichever state directory takes it. */
void unwatched_add(const struct store *store, const char *id, pid_t init);
/* False if the file is no marker. */
bool marker_read(int dir, const char *name, struct marker *ret);
