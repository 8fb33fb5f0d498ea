/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Watches one run for OOM kills, hangs at the limit and thrashing, and applies the policy for each. */

#include "oom/policy.h"
#include "oom/warning.h"

struct oom_monitor {
	struct watched_run *run;
	struct oom_watch watch;
	struct memory_sampler sampler;
	struct oom_warning *warning; /* NULL without oom_signal */
	struct thrash_meter thrash;
	uint64_t hanging_ms, killed_ms; /* when each began or last happened, or 0 */
	pid_t untraced_victim;          /* whose parents are still to be looked up, or 0 */
	pid_t killed_exec;              /* an exec that SIGKILL has ended since the last poll, or 0 */
	uint64_t resume_ms;             /* when to continue an init that was stopped at the limit, or 0 */
	bool undecided;                 /* as in struct oom_events */
};

/* What a poll found. */
struct oom_news {
	uint64_t kills;
	bool at_limit;      /* the container has reached its own limit, and no kill is known yet */
	bool out_of_memory; /* a kill or a hang that the engine must be told of */
	enum step_kind
		ending_step; /* the step for which oom_policy has begun to end a live init, or STEP_KINDS */
};

/* `monitor` starts as zeros. Close it even after a failure. */
int oom_monitor_open(struct oom_monitor *monitor, struct watched_run *run);
/* Before the escalation's step, since it may begin a kill. */
struct oom_news oom_monitor_poll(struct oom_monitor *monitor, bool periodic);
/* After that step, so that a sample never delays a kill. */
void oom_monitor_sample(struct oom_monitor *monitor, bool periodic);
void oom_monitor_close(struct oom_monitor *monitor);

/* Whether oom_policy = kill is better left to the kernel, with oom_watch_set_group_kill(). */
bool oom_monitor_prefers_group_kill(const struct oom_monitor *monitor);
/* Whether an exit now is attributed to the last OOM kill. */
bool oom_monitor_kill_is_recent(const struct oom_monitor *monitor);
/* Whether the container has a memory limit, is large, or has reached a limit before. */
bool oom_monitor_expects_oom(const struct oom_monitor *monitor);
/* Updates the record's oom.idle_since_ms. `busy_ms` is when the container last used CPU time. */
void oom_monitor_note_idle(struct oom_monitor *monitor, uint64_t busy_ms);
/* Whether it needs periodic polls even while the container uses no CPU time. */
bool oom_monitor_needs_polls(const struct oom_monitor *monitor);
