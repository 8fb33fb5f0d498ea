/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Carries out the escalation on a real container. termination_step() does not allocate, parse JSON, log or
 * block. Nothing here needs the run's lock: two processes may kill one container at once without harm.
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
	char leftovers[LEFTOVERS_SIZE]; /* for the record, at STEP_LEFTOVERS */
};

int termination_open(struct termination *termination, const struct store *store, const struct record *record);
void termination_close(struct termination *termination);

bool termination_is_alive(struct termination *termination);

static inline uint64_t step_bit(enum step_kind kind)
{
	return UINT64_C(1) << kind;
}

/*
 * Observes, decides and acts once. Returns a step_bit() for each thing that was done or found. On
 * STEP_RELEASE_MEMORY the caller must run termination_release_memory() in a helper. `examine_init` also
 * checks for deaths of init that raise no event.
 */
uint64_t termination_step(struct termination *termination, uint64_t now_ms, bool examine_init);
/*
 * It can block. The memory of a process in uninterruptible sleep holds the name of the file that it waits
 * for, so that is released only once it has been `diagnosed`.
 */
void termination_release_memory(const struct termination *termination, bool diagnosed);

/* Runs the whole escalation and records nothing, for when the run's watcher does not answer. It blocks. */
int terminate_unrecorded(const struct store *store, struct record *record, uint64_t grace_ms);
