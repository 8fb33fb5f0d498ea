/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Reports a run's new steps: in the container's own log, in its termination message, and as events.
 *
 * Helpers write to files and pipes. After the kill, these calls wait for a helper for a bounded time, where
 * the reader would otherwise leave first.
 */

#include "oom/monitor.h"
#include "report/container_log.h"

/* It starts as zeros, with `run` and `oom` set. */
struct announcer {
	struct watched_run *run;
	const struct oom_monitor *oom;
	struct container_log log;
	enum step_kind detailed_step; /* the last that was logged in full, and when */
	uint64_t detailed_ms;
	uint64_t untold;     /* a step_bit() for each step that the rate limit has held back */
	uint64_t told_early; /* and for each that this poll has logged already */
	bool at_limit;       /* as in struct oom_news, during this poll */
};

/* Takes the container's standard error, as container_log_open() does. */
void announcer_take_log(struct announcer *announcer, int fd);
/* Keeps the log open if there may soon be something to write after init's death. */
void announcer_prepare_log(struct announcer *announcer);
/* Before the kill: logs an OOM now if the log may end with init. It waits for no lock and no reader. */
void announcer_take_oom_news(struct announcer *announcer, const struct oom_news *news);
/* At the end of each poll, with a step_bit() for each new step. It closes the log once the run is over. */
void announcer_flush(struct announcer *announcer, uint64_t steps);
void announcer_close(struct announcer *announcer);
