/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Brings a run's stored state in line with the kernel's, from any process and any number of times. A run
 * that has a watcher is left to it. One that has none is finished, or given a new detached watcher.
 */

#include "config/host.h"
#include "run/live.h"
#include "run/record.h"

enum reconciled {
	RECONCILED_WATCHED,  /* its watcher has the request */
	RECONCILED_REARMED,  /* a new watcher has it */
	RECONCILED_FINISHED, /* it was over, and is in the history now */
	RECONCILED_DAMAGED,  /* its record was unreadable and has been set aside */
};

/* Returns an enum reconciled; -EPROTONOSUPPORT for a newer release's record, which is left alone. */
int reconcile(struct host *host, const struct run *run, struct request request);

/* Every live run of a container. Returns how many. */
unsigned reconcile_container(struct host *host, const struct container_key *key, struct request request);

/*
 * Blocks until no live run of the container is running or stopping. Returns STATE_EXITED if nothing is left
 * of them, else the state that stands at the deadline or STATE_STUCK.
 */
enum state reconcile_wait(struct host *host, const struct container_key *key, uint64_t deadline_ms);

/* The runtime has deleted the container. It can block on the history. */
void reconcile_deleted(struct host *host, const struct container_key *key);
/* Kills a run whose watcher died with its integration. Returns whether it is gone after a short wait. */
bool reconcile_lost(struct host *host, const struct container_key *key);
/* After that, sleeps for as long as it has a watcher. */
void reconcile_await_end(struct host *host, const struct container_key *key);

/* Adds the containers that ran without a record, and have ended, to the history. */
void reconcile_unwatched(struct host *host);

/* Steps a claim until it is granted or refused, and reconciles the owners that stand in its way. */
int reconcile_and_claim(struct host *host, struct gpu_claim *claim, struct error *error);

/* The host as the GPU layer sees it. */
struct gpu_context reconcile_gpu_context(struct host *host);
