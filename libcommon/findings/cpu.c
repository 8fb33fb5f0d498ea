/* SPDX-License-Identifier: Apache-2.0 */
/* The finding that a CPU limit holds a run back. */
#include <inttypes.h>

#include "findings/kind.h"

/* The kernel counts a period, of 100 ms by default, only if something runs in it. */
#define WINDOW_PERIODS 30
#define NOTABLE_PERCENT 25

struct cpu_limit {
	uint64_t millicpus;
	bool own;
	uint64_t periods, throttled;
};

struct cpu_state {
	bool has_begun;
	uint64_t periods, throttled; /* the cgroup's counters when this window began */
	uint64_t reported_periods;
};

/* 0 without a quota. */
static uint64_t read_millicpus(int dir)
{
	uint64_t quota = 0, period = 0;
	char text[64];
	const char *cursor = text;

	if (file_read(dir, "cpu.max", text, sizeof(text)) > 0) {
		quota = next_number(&cursor, 10);
		period = next_number(&cursor, 10);
	} else if (file_read_u64(dir, "cpu.cfs_quota_us", &quota) == 0) {
		file_read_u64(dir, "cpu.cfs_period_us", &period);
	}
	return period > 0 ? quota * 1000 / period : 0;
}

/* The nearest limit: the run's own, or else that of its pod, slice or login. */
static bool read_limit(const struct look *look, struct cpu_limit *ret)
{
	cleanup_close int dir = look_open_cgroup(look, "cpu", &ret->own);
	char stat[512];

	for (; dir >= 0 && (ret->millicpus = read_millicpus(dir)) == 0; cgroup_dir_ascend(&dir))
		ret->own = false;
	return dir >= 0 && file_read(dir, "cpu.stat", stat, sizeof(stat)) > 0 &&
	       keyed_u64(stat, "nr_periods", &ret->periods) == 0 &&
	       keyed_u64(stat, "nr_throttled", &ret->throttled) == 0;
}

static void report(struct look *look, const struct cpu_limit *limit, uint64_t periods, uint64_t throttled)
{
	const char *option = limit->own ? "--cpus" : "CPUQuota= or the quota of the parent cgroup";
	char message[FINDING_TEXT_SIZE], advice[FINDING_TEXT_SIZE];

	FORMAT(message,
	       "%s CPU limit of %g throttled it %" PRIu64 "%% of the time that it was busy (in %" PRIu64
	       " of %" PRIu64 " scheduler periods)",
	       limit->own ? "The" : "A parent cgroup's", (double)limit->millicpus / 1000,
	       throttled * 100 / periods, throttled, periods);
	FORMAT(advice, "If it is too slow, or its health checks time out, raise %s.",
	       for_engine(look->record, option, "resources.limits.cpu",
	                  "CPUQuota= of the login or service that runs the job"));
	finding_add(look, 0, false, message, advice);
}

static void look_at_cpu(struct look *look)
{
	struct cpu_state *state = look_state(look, struct cpu_state);
	struct cpu_limit limit = {};
	uint64_t periods, throttled;

	if (look->record->state != STATE_RUNNING || !read_limit(look, &limit))
		return;
	/* A parent's counters began before the run. */
	if ((!state->has_begun && !limit.own) || limit.periods < state->periods ||
	    limit.throttled < state->throttled) {
		*state = (struct cpu_state){ true, limit.periods, limit.throttled };
		return;
	}
	state->has_begun = true;
	periods = limit.periods - state->periods;
	throttled = MIN(limit.throttled - state->throttled, periods);
	if (periods < WINDOW_PERIODS)
		return;
	if (throttled * 100 < periods * NOTABLE_PERCENT) {
		*state = (struct cpu_state){ true, limit.periods, limit.throttled };
	} else if (throttled >= WINDOW_PERIODS && periods >= 2 * state->reported_periods) {
		/* The window stays open while the throttling lasts. Each report rewrites the record. */
		state->reported_periods = periods;
		report(look, &limit, periods, throttled);
	}
}

const struct finding_kind cpu_throttled_finding = { "cpu-throttled", LOOK_AT_CHECK | LOOK_WHEN_ASKED,
	                                            look_at_cpu };
