/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/stuck.h"

#include <sys/mman.h>

#include "report/report.h"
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
	struct watcher *watcher = context;
	struct diagnosis *diagnosis = watcher->stuck.diagnosis;
	const struct host *host = watcher->host;

	diagnose(&host->store, &watcher->record, &diagnosis->survivors);
	diagnosis->examined = true;
	diagnosis->unsticking.deadline_ms = now_ms() + diagnosis->search_ms;
	unstick(&host->store, &watcher->record, &diagnosis->survivors, &diagnosis->unsticking);
	diagnosis->complete = true;
}

void watcher_forget_diagnosis(struct watcher *watcher)
{
	close_fd(&watcher->stuck.helper.fd);
	pages_free(watcher->stuck.diagnosis, sizeof(struct diagnosis));
	watcher->stuck.diagnosis = NULL;
}

static bool may_abort(const struct watcher *watcher)
{
	return watcher->host->settings.watcher.unstick == UNSTICK_OWN &&
	       mode_enforces(&watcher->record.settings) && watcher->termination.escalation.stuck;
}

static void start_diagnosis(struct watcher *watcher)
{
	uint64_t full_search_ms = watcher->record.state == STATE_STUCK ? FULL_SEARCH_MS : 0;

	watcher->stuck.next_ms = watcher->now_ms + DIAGNOSIS_INTERVAL_MS;
	watcher->stuck.diagnosis = pages_new_shared(sizeof(struct diagnosis));
	if (!watcher->stuck.diagnosis)
		return;
	watcher->stuck.diagnosis->search_ms = full_search_ms ?: BRIEF_SEARCH_MS;
	watcher->stuck.diagnosis->unsticking.scope = may_abort(watcher) ? ABORT_OWN : ABORT_NONE;
	if (watcher_start_helper(watcher, &watcher->stuck.helper, DIAGNOSIS_LIMIT_MS + full_search_ms,
	                         run_diagnosis, fusectl_held()) < 0)
		watcher_forget_diagnosis(watcher);
}

static bool was_cut_short(const struct diagnosis *diagnosis)
{
	const struct unsticking *unsticking = &diagnosis->unsticking;

	for (unsigned i = 0; diagnosis->complete && i < unsticking->count; i++)
		if (!unsticking->mounts[i].users.all_seen)
			return true;
	return diagnosis->examined && !diagnosis->complete;
}

static void schedule_diagnosis(struct watcher *watcher, const struct diagnosis *diagnosis)
{
	if (unstick_has_aborted(&diagnosis->unsticking)) {
		watcher->stuck.aborted_ms = watcher->stuck.aborted_ms ?: watcher->now_ms;
		watcher->stuck.next_ms = watcher->now_ms + EXIT_AFTER_ABORT_MS;
	} else if (diagnosis->search_ms == BRIEF_SEARCH_MS && was_cut_short(diagnosis) &&
	           watcher->termination.escalation.stuck) {
		watcher->stuck.next_ms = watcher->now_ms;
	} else if (!diagnosis->complete && diagnosis->survivors.count > 0) {
		/* A helper that did not finish may be as stuck as what it read. More would only pile up. */
		watcher->stuck.next_ms = NEVER;
	}
}

/* Returns whether another must follow at once, because this one began before an abort was allowed. */
static bool collect_diagnosis(struct watcher *watcher)
{
	const struct diagnosis *diagnosis = watcher->stuck.diagnosis;
	struct survivors *survivors = &watcher->record.survivors;
	unsigned count = MIN(diagnosis->survivors.count, SURVIVORS_MAX);
	bool too_early = diagnosis->unsticking.count > 0 && diagnosis->unsticking.scope == ABORT_NONE &&
	                 may_abort(watcher);

	if (count > 0) {
		memory_assign(survivors->list, diagnosis->survivors.list, count * sizeof(struct survivor));
		survivors->count = count;
		survivors->total = diagnosis->survivors.total;
		watcher->unsaved = true;
	}
	schedule_diagnosis(watcher, diagnosis);
	watcher_forget_diagnosis(watcher);
	return too_early;
}

static void run_stuck_program(struct watcher *watcher)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_close int input = memfd_create("why", MFD_CLOEXEC);
	struct host *host = watcher->host;

	host_open_launchers(host, HOST_NEEDS_STUCK_PROGRAM);
	/* After a failure the next poll tries again. */
	if (input >= 0 && json_write(report_json(&arena, &watcher->record), NULL, input) == 0 &&
	    lseek(input, 0, SEEK_SET) == 0 && launcher_run(&host->stuck_program, input, -1) == 0)
		watcher_note(watcher, STEP_STUCK_PROGRAM);
	if (!host->confined)
		launcher_close(&host->stuck_program);
}

static void while_stuck(struct watcher *watcher)
{
	const struct settings *settings = &watcher->host->settings;
	const struct record *record = &watcher->record;
	uint64_t due_ms;

	if (watcher->integration->reports_exit && watcher->engine_killed &&
	    record->settings.stuck_action == STUCK_ACTION_ABANDON && mode_allows_kill(record) &&
	    !watcher_has_noted(watcher, STEP_ABANDON)) {
		watcher_note(watcher, STEP_ABANDON);
		watcher->events |= WATCHER_ABANDONED;
	}
	watcher->stuck.since_ms = watcher->stuck.since_ms ?: watcher->now_ms;
	due_ms = watcher->stuck.since_ms + settings->watcher.stuck_program_delay_ms;
	if (!settings->watcher.stuck_program[0] || watcher_has_noted(watcher, STEP_STUCK_PROGRAM))
		return;
	/* The program is told the record, which this poll has yet to bring up to date. */
	if (watcher->now_ms < due_ms || watcher->new_steps)
		watcher_wake_by(watcher, due_ms);
	else
		run_stuck_program(watcher);
}

static bool has_just_aborted(const struct watcher *watcher)
{
	return watcher->stuck.aborted_ms && watcher->now_ms < watcher->stuck.aborted_ms + EXIT_AFTER_ABORT_MS;
}

void watcher_check_stuck(struct watcher *watcher)
{
	const struct escalation *escalation = &watcher->termination.escalation;
	struct record *record = &watcher->record;
	bool newly_stuck = escalation->stuck && record->state != STATE_STUCK;
	/* A slow exit is not stuck, but `why` should say what slows it. */
	bool overdue = escalation->phase >= ESCALATION_KILLING &&
	               watcher->now_ms >= escalation->began_ms + record->settings.stuck_timeout_ms;
	bool due = newly_stuck || (overdue && watcher->now_ms >= watcher->stuck.next_ms);

	if (helper_collect(&watcher->stuck.helper))
		due = collect_diagnosis(watcher);
	if (due && !helper_is_running(&watcher->stuck.helper) && watcher->stuck.next_ms != NEVER &&
	    !has_just_aborted(watcher))
		start_diagnosis(watcher);

	if (helper_is_running(&watcher->stuck.helper)) {
		watcher_wake_by(watcher, watcher->stuck.helper.deadline_ms);
	} else if (has_just_aborted(watcher)) {
		watcher_wake_by(watcher, watcher->stuck.aborted_ms + EXIT_AFTER_ABORT_MS);
	} else if (newly_stuck) {
		record->state = STATE_STUCK;
		watcher_note(watcher, STEP_STUCK);
		if (record->gpus[0])
			watcher_note(watcher, STEP_QUARANTINE);
	}
	if (record->state == STATE_STUCK)
		while_stuck(watcher);
}
