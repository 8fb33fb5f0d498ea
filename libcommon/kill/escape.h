/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Keeps a job's processes in its cgroup, which is its fence, its memory limit and the list of what to kill.
 * `systemd-run --scope` and every snap move themselves to another. Such a process is moved back. If the
 * command has left nothing behind in its scope, systemd removes that, and the job is killed.
 */

#include "kill/watched_run.h"

struct escape_monitor {
	struct watched_run *run; /* NULL for a container */
	uint64_t opened_ms, next_ms;
	bool ending; /* it has looked since the job began to end */
};

void escape_monitor_open(struct escape_monitor *monitor, struct watched_run *run);
/* Before the escalation's step, so that a signal for the cgroup reaches what had left it. */
void escape_monitor_poll(struct escape_monitor *monitor, bool periodic);
