/* SPDX-License-Identifier: Apache-2.0 */
#include "stuck/monitor.h"

#include "stuck/survivors.h"
#include "stuck/unstick.h"
#include "sys/clock.h"

#define DIAGNOSIS_LIMIT_MS (3 * SECOND_MS)
#define DIAGNOSIS_INTERVAL_MS (15 * SECOND_MS)
/* A mount's other users are looked for briefly at first, because the engine waits for the verdict. */
#define BRIEF_SEARCH_MS SECOND_MS
#define FULL_SEARCH_MS (30 * SECOND_MS)
/* After an abort, its processes get this long to exit before the container is called stuck. */
#define EXIT_AFTER_ABORT_MS SECOND_MS

struct diagnosis {
	bool examined, complete;
	uint64_t search_ms;
	struct survivors survivors;
	struct unsticking unsticking;
};

static void run_diagnosis(void *context)
{
	struct stuck_monitor *monitor = context;
	struct diagnosis *diagnosis = monitor->helper.result;

	diagnose(monitor->run->store, &monitor->run->record, &diagnosis->survivors);
	diagnosis->examined = true;
	diagnosis->unsticking.deadline_ms = now_ms() + diagnosis->search_ms;
	unstick(monitor->run->store, &monitor->run->record, &diagnosis->survivors, &diagnosis->unsticking);
	diagnosis->complete = true;
}

void stuck_monitor_open(struct stuck_monitor *monitor, struct watched_run *run)
{
	monitor->run = run;
	monitor->helper = HELPER_NONE;
}

void stuck_monitor_close(struct stuck_monitor *monitor)
{
	helper_done(&monitor->helper);
}

static void start_diagnosis(struct stuck_monitor *monitor, bool may_abort)
{
	struct watched_run *run = monitor->run;
	uint64_t full_search_ms = run->record.state == STATE_STUCK ? FULL_SEARCH_MS : 0;
	struct diagnosis *diagnosis = helper_share(&monitor->helper, sizeof(*diagnosis));

	monitor->next_ms = run->now_ms + DIAGNOSIS_INTERVAL_MS;
	if (!diagnosis)
		return;
	diagnosis->search_ms = full_search_ms ?: BRIEF_SEARCH_MS;
	diagnosis->unsticking.scope = may_abort ? ABORT_OWN : ABORT_NONE;
	if (watched_start_helper(run, &monitor->helper, DIAGNOSIS_LIMIT_MS + full_search_ms, run_diagnosis,
	                         monitor, fusectl_held()) < 0)
		stuck_monitor_close(monitor);
}

static bool was_cut_short(const struct diagnosis *diagnosis, bool blocked)
{
	const struct unsticking *unsticking = &diagnosis->unsticking;

	for (unsigned i = 0; diagnosis->complete && i < unsticking->count; i++)
		if (!unsticking->mounts[i].users.all_seen)
			return true;
	return !diagnosis->complete && (diagnosis->examined || !blocked);
}

static void schedule_diagnosis(struct stuck_monitor *monitor, const struct diagnosis *diagnosis)
{
	struct watched_run *run = monitor->run;
	bool blocked = !diagnosis->complete && helper_is_blocked(&monitor->helper);

	if (unstick_has_aborted(&diagnosis->unsticking)) {
		monitor->aborted_ms = monitor->aborted_ms ?: run->now_ms;
		monitor->next_ms = run->now_ms + EXIT_AFTER_ABORT_MS;
	} else if (diagnosis->search_ms == BRIEF_SEARCH_MS && was_cut_short(diagnosis, blocked) &&
	           run->termination.escalation.stuck) {
		monitor->next_ms = run->now_ms;
	} else if (blocked && diagnosis->survivors.count > 0) {
		/* The helper may be as stuck as what it read. More would only pile up. */
		monitor->next_ms = NEVER;
	}
}

/* Returns whether another must follow at once, because this one began before an abort was allowed. */
static bool collect_diagnosis(struct stuck_monitor *monitor, bool may_abort)
{
	const struct diagnosis *diagnosis = monitor->helper.result;
	struct survivors *survivors = &monitor->run->record.survivors;
	unsigned count = MIN(diagnosis->survivors.count, SURVIVORS_MAX);
	bool too_early =
		diagnosis->unsticking.count > 0 && diagnosis->unsticking.scope == ABORT_NONE && may_abort;

	if (count > 0) {
		memory_assign(survivors->list, diagnosis->survivors.list, count * sizeof(struct survivor));
		survivors->count = count;
		survivors->total = diagnosis->survivors.total;
		monitor->run->unsaved = true;
	}
	schedule_diagnosis(monitor, diagnosis);
	stuck_monitor_close(monitor);
	return too_early;
}

static bool should_abandon(const struct watched_run *run)
{
	const struct record *record = &run->record;

	return record->state == STATE_STUCK && run->integration->reports_exit && run->engine_killed &&
	       record->settings.stuck_action == STUCK_ACTION_ABANDON && mode_allows_kill(record) &&
	       !watched_has_noted(run, STEP_ABANDON);
}

static bool has_just_aborted(const struct stuck_monitor *monitor)
{
	return monitor->aborted_ms && monitor->run->now_ms < monitor->aborted_ms + EXIT_AFTER_ABORT_MS;
}

bool stuck_monitor_poll(struct stuck_monitor *monitor, bool may_unstick)
{
	struct watched_run *run = monitor->run;
	const struct escalation *escalation = &run->termination.escalation;
	struct record *record = &run->record;
	bool may_abort = may_unstick && mode_enforces(&record->settings) && escalation->stuck;
	bool newly_stuck = escalation->stuck && record->state != STATE_STUCK;
	/* A slow exit is not stuck, but `why` should say what slows it. */
	bool overdue = escalation->phase >= ESCALATION_KILLING &&
	               run->now_ms >= escalation->began_ms + record->settings.stuck_timeout_ms;
	bool due = newly_stuck || (overdue && run->now_ms >= monitor->next_ms);

	if (helper_collect(&monitor->helper))
		due = collect_diagnosis(monitor, may_abort);
	if (due && !helper_is_running(&monitor->helper) && monitor->next_ms != NEVER &&
	    !has_just_aborted(monitor))
		start_diagnosis(monitor, may_abort);

	if (helper_is_running(&monitor->helper)) {
		watched_wake_by(run, monitor->helper.deadline_ms);
	} else if (has_just_aborted(monitor)) {
		watched_wake_by(run, monitor->aborted_ms + EXIT_AFTER_ABORT_MS);
	} else if (newly_stuck) {
		record->state = STATE_STUCK;
		watched_note(run, STEP_STUCK);
		if (record->gpus[0])
			watched_note(run, STEP_QUARANTINE);
	}
	if (!should_abandon(run))
		return false;
	watched_note(run, STEP_ABANDON);
	return true;
}
