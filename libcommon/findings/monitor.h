/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Has each kind of finding look at a run: for its watcher, or for somebody who asks. */

#include "findings/kind.h"

#define FINDING_KINDS_MAX 8

struct finding_monitor {
	struct watched_run *run;
	bool exited, awaits_helper;
	struct death_watch deaths;
	uint64_t states[FINDING_KINDS_MAX][FINDING_STATE_SIZE / sizeof(uint64_t)];
};

/* `monitor` starts as zeros, and can then be closed too. */
void finding_monitor_open(struct finding_monitor *monitor, struct watched_run *run);
/* After the escalation's step, so that a look never delays a kill. At the exit, once the cause is known. */
void finding_monitor_poll(struct finding_monitor *monitor, bool periodic);
void finding_monitor_close(struct finding_monitor *monitor);

/* Adds to a copy of a live run's record what can be seen now. It changes nothing, and takes 2 s at most. */
void findings_ask(const struct store *store, struct record *record);

/* NULL past the last. Kind number N is counted in COUNTER_FINDINGS + N. */
const char *finding_kind_name(unsigned number);
void finding_count(const struct store *store, const struct finding *finding);
