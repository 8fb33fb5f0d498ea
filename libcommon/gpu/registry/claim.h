/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Leases GPUs to a run, waiting in the queue if it may. It needs no OCI spec. */

#include "gpu/registry/snapshot.h"

struct gpu_claim {
	struct record *record; /* for its run, name and bundle */
	pid_t creator;         /* the leases hold while it lives, until gpu_bind() */
	pid_t caller;          /* a wait ends with this process too; 0 for none */
	uint64_t wait_ms;
	enum gpu_conflict conflict;
	struct gpu_request request;
};

/*
 * Leases all that is asked for and adds it to `record->gpus`, or nothing. `ret` indexes the inventory as the
 * claim leaves it.
 */
int gpu_claim(struct gpu_snapshot *snapshot, const struct gpu_claim *claim, struct gpu_set *ret,
              struct error *error);
