/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* When a run must end. Of the limits that apply to it, the one that comes first counts. */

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
};

static inline void time_limit_tighten(struct time_limit *limit, struct time_limit other)
{
	if (other.length_ms > 0 && (limit->deadline_ms == 0 || other.deadline_ms < limit->deadline_ms))
		*limit = other;
}

/* One that begins now. A length of 0 is no limit. */
static inline struct time_limit time_limit_from(uint64_t now_ms, uint64_t length_ms,
                                                enum time_limit_source source)
{
	return (struct time_limit){ length_ms ? now_ms + length_ms : 0, length_ms, source };
}
