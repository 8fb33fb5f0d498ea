/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Holds a workload back with v2's memory.high. That would outlive its supervisor and make the container
 * crawl, so a small process, quietus-guard, waits for the supervisor's death and then takes it away.
 */

#include "model/record.h"
#include "sys/child.h"

struct throttle {
	int dir;
	struct helper guard;
	int lifeline;                 /* the guard acts when this is closed */
	struct throttle_notes *notes; /* shared with the guard */
};

#define THROTTLE_NONE ((struct throttle){ .dir = -1, .guard = HELPER_NONE, .lifeline = -1 })

/* Starts a guard unless one runs. Returns 1 if it did. Nothing is throttled without a guard. */
int throttle_guard(struct throttle *throttle);
/*
 * Moves memory.high towards `bytes`, or puts it back for 0, and keeps `setting` true. A value below the limit
 * that somebody else has set is left alone.
 */
void throttle_set(struct throttle *throttle, struct throttle_setting *setting, uint64_t bytes,
                  uint64_t limit_bytes);
void throttle_close(struct throttle *throttle);
