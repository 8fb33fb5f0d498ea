/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Leases GPUs to a run, waiting in the queue if it may. It needs no OCI spec. */

#include "gpu/registry/snapshot.h"

/*
 * Called often during a wait: with a line when that changes, and else with NULL. An error ends the wait.
 * It also gets a line for each granted GPU that something else may be using.
 */
typedef int (*gpu_wait_fn)(const char *status);

struct gpu_claim {
	struct record *record; /* for its run, name, bundle and person */
	pid_t creator;         /* the leases hold while it lives, until gpu_bind() */
	pid_t caller;          /* a wait ends with this process too; 0 for none */
	uint64_t wait_ms;      /* may be NEVER */
	gpu_wait_fn on_wait;   /* or NULL */
	enum gpu_conflict conflict;
	struct gpu_request request;
};

/*
 * Leases all that is asked for and adds it to `record->gpus`, or nothing. `ret` indexes the inventory as the
 * claim leaves it.
 */
int gpu_claim(struct gpu_snapshot *snapshot, const struct gpu_claim *claim, struct gpu_set *ret,
              struct error *error);

/* What becomes of leases between their claim and gpu_release(). */

/* From now on the leases hold until the record's init is dead and its cgroup, if it has one, is empty. */
int gpu_bind(const struct gpu_context *context, const struct record *record, struct error *error);
/* An operator's release of one GPU. Without `force` it refuses while an owner may live. Returns how many. */
int gpu_revoke(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error);
/* Restores missing leases, and drops dead waiters and the leases of dead owners. Counts the last. */
unsigned gpu_sweep(const struct gpu_context *context);
