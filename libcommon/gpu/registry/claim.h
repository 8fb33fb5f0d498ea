/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Leases GPUs to a run, waiting in the queue if it may, and then binds, revokes or expires those leases.
 * A claim is made in steps, between which the caller reconciles the owners that stand in its way.
 */

#include "gpu/registry/snapshot.h"

/*
 * Called when a wait wakes: with a status line if that has changed, and else with NULL. An error ends the
 * wait. It also gets a line for each granted GPU that something else may be using.
 */
typedef int (*gpu_wait_fn)(const char *status);

struct gpu_claim {
	/* Set by the caller. */
	struct record *record; /* for its run, name, bundle and person */
	pid_t creator_pid;     /* the leases hold while it lives, until gpu_bind() */
	pid_t caller_pid;      /* a wait ends with this process too; 0 for none */
	bool outlives_caller;  /* it does not, and that process only waits too */
	uint64_t wait_ms;      /* may be NEVER */
	uint64_t time_ms;      /* the run's own time limit, or 0 */
	gpu_wait_fn on_wait;   /* or NULL */
	int hangup_fd;         /* a socket whose hang-up wakes the wait; none by default */
	enum gpu_conflict conflict;
	struct gpu_request request;

	/* For the caller to read. */
	struct gpu_snapshot *snapshot;
	struct gpu_set granted; /* indexes the snapshot's inventory */
	enum claim_state {
		CLAIM_GRANTED,
		CLAIM_NEW,
		CLAIM_WAITING,           /* the next step sleeps */
		CLAIM_WOKEN,             /* it reads the registry, with the settings as they are by then */
		CLAIM_NEEDS_EXAMINATION, /* it examines the GPUs, and takes the lock */
	} state;

	/* Private. */
	struct process_id creator, caller;
	struct queue_entry entry;
	uint64_t began_ms, limit_ms;
	bool has_slept;
	bool patient;            /* it has found that waiting can help, so nothing drops it now */
	bool called;             /* another has found that it is this one's turn */
	unsigned short_sleeps;   /* in a row */
	struct gpu_set withheld; /* only because of a warning */
	uint64_t warned_ms;      /* when the latest of those was first seen, or 0 */
	uint64_t told;           /* a hash of what on_wait was last told */
	const struct lease *expired, *living; /* cursors of gpu_claim_next_owner() */
	uint64_t living_listed_ms;
	struct waiter waiter;
};

/* Takes a snapshot, from whose inventory the caller makes the request. Free `ret` even after a failure. */
int gpu_claim_new(const struct gpu_context *context, enum gpu_depth depth, struct gpu_claim **ret,
                  struct error *error);
void gpu_claim_free(struct gpu_claim **claim);
#define cleanup_gpu_claim __attribute__((cleanup(gpu_claim_free)))

/*
 * Tries once, or sleeps until there is a reason to. Returns 0 when all that is asked for is leased and
 * added to `record->gpus`, a positive number if it must be called again, or a refusal that leaves no lease.
 */
int gpu_claim_step(struct gpu_claim *claim, struct error *error);
/* The next owner that the latest step found to have ended or to be ending, or NULL. No lock is held. */
const struct run *gpu_claim_next_owner(struct gpu_claim *claim);

/* From now on the leases hold until the record's init is dead and its cgroup, if it has one, is empty. */
int gpu_bind(const struct gpu_context *context, const struct record *record, struct error *error);
/* An operator's release of one GPU. Without `force` it refuses while an owner may live. Returns how many. */
int gpu_revoke(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error);
/* Restores missing leases, and drops dead waiters and the leases of dead owners. Counts the last. */
unsigned gpu_sweep(const struct gpu_context *context);
