/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Carries out the escalation on a real container. Nothing here allocates, parses JSON, logs or blocks, and
 * nothing needs the run's lock: two processes may drive one container at once without harm.
 */

#include "kill/escalation.h"
#include "run/liveness.h"

#define RESERVED_FDS 6

struct termination {
	const struct record *record;
	struct run_processes processes;
	struct escalation escalation;
	bool init_dead;
	bool killed_init;          /* it was healthy when a SIGKILL, ours or the runtime's, was on its way */
	int reserve[RESERVED_FDS]; /* given up before the first sweep, which needs descriptors */
};

int termination_open(struct termination *termination, const struct store *store, const struct record *record);
void termination_close(struct termination *termination);

bool termination_is_alive(struct termination *termination);

static inline uint64_t step_bit(enum step_kind kind)
{
	return UINT64_C(1) << kind;
}

/*
 * Looks, decides and acts, once. Returns a step_bit() for each thing that was done or found. The caller owes
 * STEP_RELEASE_MEMORY its deed, in a helper. `examine_init` looks for the signs of death that raise no event.
 */
uint64_t termination_step(struct termination *termination, uint64_t now_ms, bool examine_init);
/*
 * It can block. The memory of a process in uninterruptible sleep holds the name of the file that it waits
 * for, so that is released only once it has been `diagnosed`.
 */
void termination_release_memory(const struct termination *termination, bool diagnosed);

/* Drives the whole escalation without recording anything, for when the run's watcher does not answer. */
int terminate_unrecorded(const struct store *store, struct record *record, uint64_t grace_ms);
