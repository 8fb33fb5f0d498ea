/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* When a container is warned of an OOM, and who in it. The caller observes and acts: there is no I/O here. */

#include "policy/exit_cause.h"

struct warning_observation {
	uint64_t limit_bytes; /* 0 if there is none */
	uint64_t used_bytes;  /* what reclaim cannot free */
	uint64_t stall_us;    /* as for a thrash_meter */
	bool notified;        /* by the kernel's notifier, since the last step */
	bool has_notifier;    /* it fires as usage passes the threshold, and when the limit forces reclaim */
	bool throttled;       /* the last plan's throttle is in place */
};

struct warning_state {
	bool outstanding;                /* it has been warned, and memory has not fallen since */
	uint64_t used_bytes, changed_ms; /* when that last moved */
	uint64_t notified_ms;
	uint64_t paced_ms; /* when the warnings so far would be over, had they come at the steady rate */
	struct thrash_meter stall;
	uint64_t relieved_ms, relieved_used_bytes; /* when the throttle was given up for stalling it, or 0 */
};

struct warning_plan {
	bool send;
	bool listen;              /* to the notifier; else `next_ms` comes soon enough */
	uint64_t threshold_bytes; /* 0 if the limit has no room for the reserve */
	uint64_t throttle_bytes;  /* where to hold the workload back, or 0 to let it run */
	uint64_t next_ms;         /* when to look again although nothing happens, or NEVER */
};

struct warning_plan warning_step(struct warning_state *state, const struct warning_settings *settings,
                                 const struct warning_observation *seen, uint64_t now_ms);

struct warning_candidate {
	pid_t pid;
	uint64_t bytes;
};

/* Which of two processes `largest` means. Start with an empty one. */
struct warning_candidate warning_choose(struct warning_candidate a, struct warning_candidate b, pid_t init);
