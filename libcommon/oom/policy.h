/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * When a stall on memory counts as thrashing, when a container is warned of an OOM or throttled, and which of
 * its processes gets the signal. The caller observes and acts: there is no I/O here.
 */

#include "run/record.h"

/* Follows a container's stall time from one check to the next. */
struct thrash_meter {
	uint64_t sampled_ms, stall_us, stalled_since_ms;
};

/* True once every sample for `timeout_ms` has shown the container stalled for a third of the time or more. */
bool thrash_meter_sample(struct thrash_meter *meter, uint64_t now_ms, uint64_t stall_us, uint64_t timeout_ms);

/* By how much `a` is larger than `b`, or 0. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
	return a - MIN(a, b);
}

/* How full one cgroup is. */
struct memory_level {
	uint64_t limit_bytes;  /* 0 if there is none */
	uint64_t used_bytes;   /* what reclaim cannot free, or has moved to swap */
	uint64_t unsure_bytes; /* how much of that may be page cache that memory.stat does not show yet */
};

struct warning_observation {
	struct memory_level own;
	struct memory_level parent; /* of the cgroup above it with the lowest limit, such as a pod's */
	uint64_t stall_us;          /* as for a thrash_meter */
	uint64_t wait_us;           /* for how long any task has waited for memory; 0 without PSI */
	bool has_pressure;          /* the kernel has PSI */
	bool notified;              /* by the kernel's notifier, since the last step */
	bool has_notifier; /* it fires as usage passes a threshold, and when a limit forces reclaim */
	bool throttled;    /* the last plan's throttle is in place */
};

struct warning_state {
	bool outstanding;                /* it has been warned, and memory has not fallen since */
	uint64_t used_bytes, changed_ms; /* when used_bytes last changed */
	uint64_t sure_bytes, grown_ms;   /* what is certainly not cache, and when it last rose */
	uint64_t reached_ms;             /* since when it has been at the threshold, or 0 */
	uint64_t notified_ms;
	uint64_t paced_ms; /* rate limit: each warning moves this time ahead */
	struct thrash_meter stall;
	uint64_t relieved_ms, relieved_used_bytes; /* when a stall lifted the throttle, or 0 */
	uint64_t wait_us, held_ms;                 /* when the throttle last held it at the threshold, or 0 */
	uint64_t slept_ms; /* rate limit: each sleep in the throttle moves this time ahead */
};

struct warning_plan {
	bool send;
	bool for_parent;         /* it has less room under the parent's limit than under its own */
	bool can_warn;           /* either limit has room for the reserve */
	bool listen;             /* to the notifier; else `next_ms` comes soon enough */
	uint64_t room_bytes;     /* left below the threshold */
	uint64_t throttle_bytes; /* the value for memory.high, or 0 for no throttle */
	uint64_t next_ms;        /* when to look again although nothing happens, or NEVER */
};

/* For the container's own limit or the parent's. 0 if that has no room for the reserve. */
uint64_t warning_threshold(const struct warning_settings *settings, uint64_t limit_bytes,
                           uint64_t own_limit_bytes);
struct warning_plan warning_step(struct warning_state *state, const struct warning_settings *settings,
                                 const struct warning_observation *seen, uint64_t now_ms);

struct warning_candidate {
	pid_t pid;
	uint64_t bytes;
};

/* Which of two processes `largest` means. Start with an empty one. */
struct warning_candidate warning_choose(struct warning_candidate a, struct warning_candidate b, pid_t init);
