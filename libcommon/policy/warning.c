/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/warning.h"

#include "sys/clock.h"

/* The kernel charges and counts in batches, so it cannot tell a smaller amount apart. */
#define LEAST_BYTES MIB
/* Several threads that fault in huge pages. */
#define FASTEST_BYTES_PER_MS (8 * MIB)
/* How long a sign of growth is followed by the clock, and the longest wait where no event can be expected. */
#define FOLLOW_MS 100
#define BURST_WARNINGS 10
#define WARNING_INTERVAL_MS 250
/* memory.high makes nobody sleep in the first 1.25% above it, and little just after. */
#define THROTTLE_HOLDS_FROM_SHARE 32
#define STALL_SAMPLE_MS 250
#define STALL_LIMIT_MS 500
#define RELIEF_MS MINUTE_MS

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static uint64_t next_allowed_ms(const struct warning_state *state)
{
	return state->paced_ms - MIN(state->paced_ms, (uint64_t)(BURST_WARNINGS - 1) * WARNING_INTERVAL_MS);
}

/*
 * The throttle also keeps page cache out of the reserve. A container that stalls for want of that cache gets
 * it back, until it grows or has been well for long.
 */
static bool may_throttle(struct warning_state *state, const struct warning_observation *seen,
                         uint64_t reserve_bytes, uint64_t now_ms)
{
	struct thrash_meter *stall = &state->stall;

	if (state->relieved_ms > 0 && (seen->used_bytes >= state->relieved_used_bytes + reserve_bytes / 4 ||
	                               now_ms - state->relieved_ms >= RELIEF_MS)) {
		state->relieved_ms = 0;
		*stall = (struct thrash_meter){};
	}
	state->relieved_used_bytes = MIN(state->relieved_used_bytes, seen->used_bytes);
	if (now_ms - stall->sampled_ms >= STALL_SAMPLE_MS &&
	    thrash_meter_sample(stall, now_ms, seen->stall_us, STALL_LIMIT_MS) &&
	    (seen->throttled || state->relieved_ms > 0)) {
		state->relieved_ms = now_ms;
		state->relieved_used_bytes = seen->used_bytes;
	}
	return state->relieved_ms == 0;
}

/* For a container below the threshold. An event comes late or not at all when page cache fills the gap. */
static uint64_t wait_ms(const struct warning_state *state, const struct warning_observation *seen,
                        uint64_t threshold_bytes, uint64_t now_ms)
{
	uint64_t reserve_bytes = seen->limit_bytes - threshold_bytes;
	uint64_t safe_ms =
		MAX((threshold_bytes - seen->used_bytes + reserve_bytes / 4) / FASTEST_BYTES_PER_MS, 1);

	if (seen->has_notifier)
		return state->notified_ms > 0 && now_ms - state->notified_ms < FOLLOW_MS ? safe_ms : NEVER;
	if (seen->throttled && reserve_bytes >= seen->limit_bytes / THROTTLE_HOLDS_FROM_SHARE)
		return NEVER;
	return MAX(safe_ms, backoff_ms(now_ms - state->changed_ms, FOLLOW_MS));
}

struct warning_plan warning_step(struct warning_state *state, const struct warning_settings *settings,
                                 const struct warning_observation *seen, uint64_t now_ms)
{
	uint64_t reserve_bytes = size_of_share(settings->reserve, seen->limit_bytes), threshold_bytes;
	struct warning_plan plan = { .next_ms = NEVER };

	if (reserve_bytes < LEAST_BYTES || reserve_bytes + LEAST_BYTES > seen->limit_bytes) {
		state->outstanding = false;
		return plan;
	}
	plan.threshold_bytes = threshold_bytes = seen->limit_bytes - reserve_bytes;
	if (seen->notified)
		state->notified_ms = now_ms;
	if (distance(seen->used_bytes, state->used_bytes) >= LEAST_BYTES) {
		state->used_bytes = seen->used_bytes;
		state->changed_ms = now_ms;
	}

	if (seen->used_bytes < threshold_bytes - MIN(reserve_bytes, threshold_bytes) / 4)
		state->outstanding = false;
	if (!state->outstanding && seen->used_bytes >= threshold_bytes && now_ms >= next_allowed_ms(state)) {
		plan.send = state->outstanding = true;
		state->paced_ms = MAX(state->paced_ms, now_ms) + WARNING_INTERVAL_MS;
		state->changed_ms = now_ms;
		state->relieved_ms = 0;
	}

	/* A fall raises no event. */
	if (state->outstanding) {
		plan.next_ms = now_ms + backoff_ms(now_ms - state->changed_ms, FOLLOW_MS);
		plan.listen = now_ms - state->notified_ms >= FOLLOW_MS;
		return plan;
	}
	/* A little above the threshold, so that the workload's own code need not be evicted to reach that. */
	if (may_throttle(state, seen, reserve_bytes, now_ms))
		plan.throttle_bytes = threshold_bytes + reserve_bytes / 8;
	if (seen->used_bytes >= threshold_bytes) {
		plan.next_ms = next_allowed_ms(state);
	} else {
		uint64_t wait = wait_ms(state, seen, threshold_bytes, now_ms);

		plan.listen = wait == NEVER;
		plan.next_ms = wait == NEVER ? NEVER : now_ms + wait;
	}
	return plan;
}

struct warning_candidate warning_choose(struct warning_candidate a, struct warning_candidate b, pid_t init)
{
	/* A worker that has just been forked is as large as init, and easier to replace. */
	return b.bytes > a.bytes || (b.bytes == a.bytes && a.pid == init) ? b : a;
}
