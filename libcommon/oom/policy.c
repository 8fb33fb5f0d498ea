/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/policy.h"

#include "sys/clock.h"

#define STALLED_FRACTION 3
/* The kernel charges and counts in batches, so it cannot tell a smaller amount apart. */
#define LEAST_BYTES MIB
/* Several threads that fault in huge pages. */
#define FASTEST_BYTES_PER_MS (8 * MIB)
/* How long to poll after a sign of growth, and the longest wait where no event can be expected. */
#define FOLLOW_MS 100
#define BURST_WARNINGS 10
#define WARNING_INTERVAL_MS 250
/* memory.high causes no sleep in the first 1.25% above it, and little just after. */
#define THROTTLE_HOLDS_FROM_SHARE 32
#define STALL_SAMPLE_MS 250
#define STALL_LIMIT_MS 500
#define RELIEF_MS MINUTE_MS
/* The kernel refreshes memory.stat at least this often, and no sleep behind memory.high is longer. */
#define STAT_REFRESH_MS (2 * SECOND_MS)
#define LONGEST_SLEEP_MS (2 * SECOND_MS)
/* The throttle may make a container sleep for this long, and after that for 1/SLEEP_SHARE of the time. */
#define BURST_SLEEP_MS 200
#define SLEEP_SHARE 50
/* What one sleep is taken to last where the kernel does not measure it. */
#define USUAL_SLEEP_MS 100
/* The longest wait between polls while the throttle is off for causing too much sleep. */
#define UNTHROTTLED_FOLLOW_MS 10

/* The limit that the container would reach first, and what counts towards it. */
struct nearest_limit {
	bool is_parent;
	uint64_t threshold_bytes, reserve_bytes;
	uint64_t used_bytes, sure_bytes;
	uint64_t others_bytes; /* the part that is not the container's */
};

bool thrash_meter_sample(struct thrash_meter *meter, uint64_t now_ms, uint64_t stall_us, uint64_t timeout_ms)
{
	uint64_t stalled_ms = (stall_us - MIN(stall_us, meter->stall_us)) / 1000;

	if (meter->sampled_ms == 0 || stalled_ms * STALLED_FRACTION < now_ms - meter->sampled_ms)
		meter->stalled_since_ms = now_ms;
	meter->sampled_ms = now_ms;
	meter->stall_us = stall_us;
	return now_ms - meter->stalled_since_ms >= timeout_ms;
}

uint64_t warning_threshold(const struct warning_settings *settings, uint64_t limit_bytes,
                           uint64_t own_limit_bytes)
{
	/* A percentage is of the container's own limit if that is lower, and not of a whole node's. */
	uint64_t reserve_bytes =
		size_of_share(settings->reserve, MIN(own_limit_bytes ?: limit_bytes, limit_bytes));

	if (reserve_bytes < LEAST_BYTES || reserve_bytes + LEAST_BYTES > limit_bytes)
		return 0;
	return limit_bytes - reserve_bytes;
}

static struct nearest_limit measure(const struct warning_settings *settings, const struct memory_level *level,
                                    const struct memory_level *own)
{
	uint64_t threshold = warning_threshold(settings, level->limit_bytes, own->limit_bytes);
	uint64_t reserve = level->limit_bytes - threshold,
		 others = excess(level->used_bytes, own->used_bytes);
	/* A container that holds next to nothing is not warned for what its neighbours hold. */
	uint64_t spared = excess(others, threshold - MIN(reserve, threshold) / 4);

	return (struct nearest_limit){
		.threshold_bytes = threshold,
		.reserve_bytes = reserve,
		.used_bytes = level->used_bytes - spared,
		.sure_bytes = excess(level->used_bytes - spared, level->unsure_bytes),
		.others_bytes = others - spared,
	};
}

static struct nearest_limit find_nearest(const struct warning_settings *settings,
                                         const struct warning_observation *seen)
{
	struct nearest_limit own = measure(settings, &seen->own, &seen->own);
	struct nearest_limit parent = measure(settings, &seen->parent, &seen->own);

	parent.is_parent = true;
	if (parent.threshold_bytes == 0)
		return own;
	if (own.threshold_bytes == 0)
		return parent;
	/* A pod of one container has that one's limit, and only a small sandbox beside it. */
	if (parent.threshold_bytes - parent.others_bytes + LEAST_BYTES > own.threshold_bytes)
		return own;
	return parent;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static uint64_t next_allowed_ms(const struct warning_state *state)
{
	return state->paced_ms - MIN(state->paced_ms, (uint64_t)(BURST_WARNINGS - 1) * WARNING_INTERVAL_MS);
}

static void note_changes(struct warning_state *state, const struct nearest_limit *limit, uint64_t now_ms)
{
	if (distance(limit->used_bytes, state->used_bytes) >= LEAST_BYTES) {
		state->used_bytes = limit->used_bytes;
		state->changed_ms = now_ms;
	}
	if (distance(limit->sure_bytes, state->sure_bytes) >= LEAST_BYTES) {
		state->grown_ms = limit->sure_bytes > state->sure_bytes ? now_ms : 0;
		state->sure_bytes = limit->sure_bytes;
	}
	if (limit->used_bytes < limit->threshold_bytes)
		state->reached_ms = 0;
	else if (state->reached_ms == 0)
		state->reached_ms = now_ms;
}

/* What memory.stat does not show yet counts if the container was just growing, or once that is refreshed. */
static bool is_due(const struct warning_state *state, const struct nearest_limit *limit, uint64_t now_ms)
{
	if (limit->used_bytes < limit->threshold_bytes)
		return false;
	return limit->sure_bytes >= limit->threshold_bytes || now_ms - state->reached_ms >= STAT_REFRESH_MS ||
	       (state->grown_ms > 0 && now_ms - state->grown_ms < STAT_REFRESH_MS);
}

/*
 * One fault of a huge page past memory.high can cause a sleep of seconds, which lifting the throttle does not
 * end. A container whose memory comes and goes would sleep each time, so its sleeps are limited.
 */
static bool has_slept_enough(struct warning_state *state, const struct warning_observation *seen, bool warned,
                             uint64_t now_ms)
{
	uint64_t slept_us = 0;

	if (seen->throttled && state->reached_ms > 0 && state->slept_ms > 0)
		state->held_ms = now_ms;
	if (!seen->has_pressure && seen->throttled && warned)
		slept_us = USUAL_SLEEP_MS * 1000;
	else if (state->held_ms > 0 && now_ms - state->held_ms <= LONGEST_SLEEP_MS)
		slept_us = excess(seen->wait_us, state->wait_us);
	state->wait_us = seen->wait_us;
	state->slept_ms = MAX(state->slept_ms, now_ms) + slept_us * SLEEP_SHARE / 1000;
	state->slept_ms = MIN(state->slept_ms, now_ms + LONGEST_SLEEP_MS * SLEEP_SHARE);
	return state->slept_ms - now_ms > BURST_SLEEP_MS * SLEEP_SHARE;
}

/*
 * The throttle also keeps page cache out of the reserve. If the container stalls without that cache, the
 * throttle is lifted until it grows or has not stalled for RELIEF_MS.
 */
static bool needs_cache(struct warning_state *state, const struct warning_observation *seen,
                        uint64_t reserve_bytes, uint64_t now_ms)
{
	struct thrash_meter *stall = &state->stall;
	uint64_t used_bytes = seen->own.used_bytes;

	if (state->relieved_ms > 0 && (used_bytes >= state->relieved_used_bytes + reserve_bytes / 4 ||
	                               now_ms - state->relieved_ms >= RELIEF_MS)) {
		state->relieved_ms = 0;
		*stall = (struct thrash_meter){};
	}
	state->relieved_used_bytes = MIN(state->relieved_used_bytes, used_bytes);
	if (now_ms - stall->sampled_ms >= STALL_SAMPLE_MS &&
	    thrash_meter_sample(stall, now_ms, seen->stall_us, STALL_LIMIT_MS) &&
	    (seen->throttled || state->relieved_ms > 0)) {
		state->relieved_ms = now_ms;
		state->relieved_used_bytes = used_bytes;
	}
	return state->relieved_ms > 0;
}

/*
 * A little above the threshold, so that the workload's own code need not be evicted to reach that. It is on
 * the container's own cgroup, and makes room for the neighbours in steps.
 */
static uint64_t throttle_bytes(const struct nearest_limit *limit)
{
	uint64_t step_bytes = limit->reserve_bytes / 16;

	return limit->threshold_bytes + 2 * step_bytes - limit->others_bytes / step_bytes * step_bytes;
}

/* For a container below the threshold. An event comes late or not at all when page cache fills the gap. */
static uint64_t wait_ms(const struct warning_state *state, const struct warning_observation *seen,
                        const struct nearest_limit *limit, uint64_t longest_ms, uint64_t now_ms)
{
	uint64_t left_bytes = limit->threshold_bytes - limit->used_bytes + limit->reserve_bytes / 4;
	uint64_t safe_ms = MAX(left_bytes / FASTEST_BYTES_PER_MS, 1);
	uint64_t follow_ms = backoff_ms(now_ms - state->changed_ms, longest_ms);

	if (seen->has_notifier)
		return state->notified_ms > 0 && now_ms - state->notified_ms < FOLLOW_MS ? safe_ms : NEVER;
	if (!seen->throttled || limit->reserve_bytes < throttle_bytes(limit) / THROTTLE_HOLDS_FROM_SHARE)
		return MAX(safe_ms, follow_ms);
	if (seen->parent.limit_bytes == 0)
		return NEVER;
	/* The throttle does not tell when a neighbour grows. */
	safe_ms = excess(seen->parent.limit_bytes, seen->parent.used_bytes) / FASTEST_BYTES_PER_MS;
	return MAX(safe_ms, limit->is_parent ? follow_ms : longest_ms);
}

struct warning_plan warning_step(struct warning_state *state, const struct warning_settings *settings,
                                 const struct warning_observation *seen, uint64_t now_ms)
{
	const struct nearest_limit limit = find_nearest(settings, seen);
	struct warning_plan plan = {
		.for_parent = limit.is_parent,
		.can_warn = limit.threshold_bytes > 0,
		.room_bytes = excess(limit.threshold_bytes, limit.used_bytes),
		.next_ms = NEVER,
	};
	bool due, rationed;

	if (!plan.can_warn) {
		state->outstanding = false;
		return plan;
	}
	if (seen->notified)
		state->notified_ms = now_ms;
	note_changes(state, &limit, now_ms);
	due = is_due(state, &limit, now_ms);

	if (plan.room_bytes > MIN(limit.reserve_bytes, limit.threshold_bytes) / 4)
		state->outstanding = false;
	if (!state->outstanding && due && now_ms >= next_allowed_ms(state)) {
		plan.send = state->outstanding = true;
		state->paced_ms = MAX(state->paced_ms, now_ms) + WARNING_INTERVAL_MS;
		state->changed_ms = now_ms;
		state->relieved_ms = 0;
	}
	rationed = has_slept_enough(state, seen, plan.send, now_ms);

	/* The kernel raises no event when use falls. */
	if (state->outstanding) {
		plan.next_ms = now_ms + backoff_ms(now_ms - state->changed_ms, FOLLOW_MS);
		plan.listen = now_ms - state->notified_ms >= FOLLOW_MS;
		return plan;
	}
	if (!needs_cache(state, seen, limit.reserve_bytes, now_ms) && !rationed)
		plan.throttle_bytes = throttle_bytes(&limit);
	if (due) {
		plan.next_ms = next_allowed_ms(state);
	} else if (plan.room_bytes == 0) {
		plan.next_ms = now_ms + backoff_ms(now_ms - state->changed_ms, FOLLOW_MS);
	} else {
		uint64_t wait =
			wait_ms(state, seen, &limit, rationed ? UNTHROTTLED_FOLLOW_MS : FOLLOW_MS, now_ms);

		plan.listen = wait == NEVER;
		plan.next_ms = wait == NEVER ? NEVER : now_ms + wait;
	}
	/* No event would come to say that the throttle has just gone. */
	if (seen->throttled && plan.throttle_bytes == 0)
		plan.next_ms = now_ms + 1;
	return plan;
}

struct warning_candidate warning_choose(struct warning_candidate a, struct warning_candidate b, pid_t init)
{
	/* A worker that has just been forked is as large as init, and easier to replace. */
	return b.bytes > a.bytes || (b.bytes == a.bytes && a.pid == init) ? b : a;
}
