/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * When a run must end. Of the limits that apply to it, the one that comes first counts. The first of those
 * that the host has set is kept too, since no grace of the run's own may outlast it.
 */

#include "base/util.h"

#define TIME_LIMIT_MAX_MS (365 * DAY_MS)

#define TIME_LIMIT_NAMES "max_runtime|gpu_time_limit|--time"
enum time_limit_source {
	LIMIT_MAX_RUNTIME,
	LIMIT_GPU_TIME,
	LIMIT_JOB_TIME
};

struct time_limit {
	uint64_t deadline_ms; /* monotonic; 0 without a limit */
	uint64_t length_ms;
	enum time_limit_source source;
	uint64_t host_deadline_ms, host_length_ms; /* 0 if the host has set none */
};

static inline void time_limit_tighten(struct time_limit *limit, struct time_limit other)
{
	if (other.length_ms > 0 && other.deadline_ms < (limit->deadline_ms ?: NEVER)) {
		limit->deadline_ms = other.deadline_ms;
		limit->length_ms = other.length_ms;
		limit->source = other.source;
	}
	if (other.host_length_ms > 0 && other.host_deadline_ms < (limit->host_deadline_ms ?: NEVER)) {
		limit->host_deadline_ms = other.host_deadline_ms;
		limit->host_length_ms = other.host_length_ms;
	}
}

/* One that begins now. A length of 0 is no limit. */
static inline struct time_limit time_limit_from(uint64_t now_ms, uint64_t length_ms,
                                                enum time_limit_source source)
{
	return (struct time_limit){ length_ms ? now_ms + length_ms : 0, length_ms, source };
}

/* The same for one that the host has set. */
static inline struct time_limit host_time_limit_from(uint64_t now_ms, uint64_t length_ms,
                                                     enum time_limit_source source)
{
	struct time_limit limit = time_limit_from(now_ms, length_ms, source);

	limit.host_deadline_ms = limit.deadline_ms;
	limit.host_length_ms = length_ms;
	return limit;
}

static inline bool time_limit_is_hosts(const struct time_limit *limit)
{
	/* An earlier release's record has only the source. */
	return limit->source == LIMIT_GPU_TIME || limit->deadline_ms == limit->host_deadline_ms;
}

/* When the stop signal is due, or NEVER. Extra grace comes before the host's limit, and takes at most half.
 */
static inline uint64_t time_limit_stop_ms(const struct time_limit *limit, uint64_t extra_grace_ms)
{
	uint64_t hosts_ms = limit->host_deadline_ms - MIN(extra_grace_ms, limit->host_length_ms / 2);

	return MIN(limit->deadline_ms ?: NEVER, limit->host_deadline_ms ? hosts_ms : NEVER);
}
