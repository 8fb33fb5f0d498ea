/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Watches a killed run that does not die: diagnoses it, aborts its own dead mounts, and declares it stuck. */

#include "kill/watched_run.h"

struct stuck_monitor {
	struct watched_run *run;
	struct helper helper; /* its result is a struct diagnosis */
	uint64_t next_ms;     /* of the next diagnosis */
	uint64_t aborted_ms;  /* when it first aborted a mount, or 0 */
};

/* `monitor` starts as zeros. */
void stuck_monitor_open(struct stuck_monitor *monitor, struct watched_run *run);
/* After the escalation's step. `may_unstick` is the host's `unstick = own`. Returns true on abandoning the
 * run. */
bool stuck_monitor_poll(struct stuck_monitor *monitor, bool may_unstick);
/* A second call is harmless. */
void stuck_monitor_close(struct stuck_monitor *monitor);
