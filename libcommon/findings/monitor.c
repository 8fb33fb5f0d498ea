/* SPDX-License-Identifier: Apache-2.0 */
#include "findings/monitor.h"

#include "run/events.h"
#include "run/viewer.h"

#define ASK_LIMIT_MS (2 * SECOND_MS)

extern const struct finding_kind crash_finding, seccomp_finding, no_stop_handler_finding,
	filesystem_full_finding, mount_disconnected_finding, pids_limit_finding, zombies_finding,
	cpu_throttled_finding;

/* A kind's place is also its counter's: add at the end only. */
static const struct finding_kind *const kinds[] = {
	&crash_finding,
	&seccomp_finding,
	&no_stop_handler_finding,
	&filesystem_full_finding,
	&mount_disconnected_finding,
	&pids_limit_finding,
	&zombies_finding,
	&cpu_throttled_finding,
	NULL,
};

_Static_assert(ARRAY_SIZE(kinds) - 1 <= FINDING_KINDS_MAX, "each kind needs room for its state");
_Static_assert(COUNTER_FINDINGS + FINDING_KINDS_MAX <= COUNTERS, "each kind needs a counter");

static struct look look_of(struct finding_monitor *monitor, unsigned number, unsigned time)
{
	struct watched_run *run = monitor->run;

	return (struct look){
		.kind = kinds[number],
		.time = time,
		.record = &run->record,
		.processes = &run->termination.processes,
		.run = run,
		.state = monitor->states[number],
		.findings = &run->record.findings,
	};
}

void finding_monitor_open(struct finding_monitor *monitor, struct watched_run *run)
{
	if (run->record.state == STATE_EXITED)
		return;
	monitor->run = run;
	death_watch_open(&monitor->deaths, run);
	for (unsigned i = 0; kinds[i]; i++) {
		struct look look = look_of(monitor, i, 0);

		if (look.kind->open)
			look.kind->open(&look);
	}
}

void finding_monitor_close(struct finding_monitor *monitor)
{
	if (!monitor->run)
		return;
	death_watch_close(&monitor->deaths);
	for (unsigned i = 0; kinds[i]; i++) {
		struct look look = look_of(monitor, i, 0);

		if (look.kind->close)
			look.kind->close(&look);
	}
	monitor->run = NULL;
}

static void have_kinds_look(struct finding_monitor *monitor, unsigned time, const struct death *death)
{
	for (unsigned i = 0; kinds[i]; i++) {
		struct look look = look_of(monitor, i, time);

		look.death = death;
		if (look.kind->times & time)
			look.kind->look(&look);
		monitor->awaits_helper |= look.awaits_helper;
	}
}

static void take_death(const struct death *death, void *monitor)
{
	have_kinds_look(monitor, LOOK_AT_DEATH, death);
}

void finding_monitor_poll(struct finding_monitor *monitor, bool periodic)
{
	unsigned time = LOOK_AT_POLL | (periodic ? LOOK_AT_CHECK : 0);

	if (!monitor->run)
		return;
	if (monitor->run->record.state == STATE_EXITED) {
		time = monitor->exited ? LOOK_AFTER_EXIT : LOOK_AT_EXIT;
		monitor->exited = true;
	}
	monitor->awaits_helper = false;
	death_watch_poll(&monitor->deaths, periodic, take_death, monitor);
	have_kinds_look(monitor, time, NULL);
}

static void merge(struct findings *findings, const struct findings *found)
{
	for (const struct finding *fresh = found->list; fresh < found->list + found->count; fresh++) {
		struct finding *slot =
			fresh->message[0] ? findings_slot(findings, fresh->kind, fresh->subject) : NULL;

		if (slot)
			*slot = *fresh;
	}
}

/* Each kind has a helper of its own, so that one which hangs hides no other. */
void findings_ask(const struct store *store, struct record *record)
{
	struct helper helpers[ARRAY_SIZE(kinds)];

	if (record->state == STATE_EXITED)
		return;
	for (unsigned i = 0; kinds[i]; i++) {
		uint64_t state[FINDING_STATE_SIZE / sizeof(uint64_t)] = {};
		struct helper_look question = { store,
			                        { kinds[i], LOOK_WHEN_ASKED, record, .state = state },
			                        kinds[i]->look };

		helpers[i] = HELPER_NONE;
		if (kinds[i]->times & LOOK_WHEN_ASKED)
			question.look.findings = helper_share(&helpers[i], sizeof(struct findings));
		if (question.look.findings)
			helper_start(&helpers[i], ASK_LIMIT_MS, look_in_helper, &question, NULL, 0);
	}
	for (unsigned i = 0; kinds[i]; i++) {
		helper_wait(&helpers[i]);
		if (helpers[i].result)
			merge(&record->findings, helpers[i].result);
		helper_done(&helpers[i]);
	}
	viewer_redact_record(&store->viewer, record);
}

const char *finding_kind_name(unsigned number)
{
	return number < ARRAY_SIZE(kinds) && kinds[number] ? kinds[number]->name : NULL;
}

void finding_count(const struct store *store, const struct finding *finding)
{
	for (unsigned i = 0; kinds[i]; i++)
		if (streq(kinds[i]->name, finding->kind))
			counter_add(store, COUNTER_FINDINGS + i, 1);
}
