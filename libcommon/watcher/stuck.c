/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/stuck.h"

#include <sys/mman.h>

#include "diagnose/survivors.h"
#include "report/report.h"

#define DIAGNOSIS_LIMIT_MS (3 * SECOND_MS)
#define DIAGNOSIS_INTERVAL_MS (15 * SECOND_MS)

struct diagnosis {
	bool complete;
	struct survivors survivors;
};

static void run_diagnosis(void *context)
{
	struct watcher *watcher = context;

	diagnose(&watcher->host->store, &watcher->record, &watcher->stuck.diagnosis->survivors);
	watcher->stuck.diagnosis->complete = true;
}

void watcher_forget_diagnosis(struct watcher *watcher)
{
	close_fd(&watcher->stuck.helper.fd);
	pages_free(watcher->stuck.diagnosis, sizeof(struct diagnosis));
	watcher->stuck.diagnosis = NULL;
}

static void start_diagnosis(struct watcher *watcher)
{
	watcher->stuck.next_ms = watcher->now_ms + DIAGNOSIS_INTERVAL_MS;
	watcher->stuck.diagnosis = pages_new_shared(sizeof(struct diagnosis));
	if (!watcher->stuck.diagnosis ||
	    watcher_start_helper(watcher, &watcher->stuck.helper, DIAGNOSIS_LIMIT_MS, run_diagnosis, -1) < 0)
		watcher_forget_diagnosis(watcher);
}

static void collect_diagnosis(struct watcher *watcher)
{
	const struct diagnosis *diagnosis = watcher->stuck.diagnosis;
	struct survivors *survivors = &watcher->record.survivors;
	unsigned count = MIN(diagnosis->survivors.count, SURVIVORS_MAX);

	if (count > 0) {
		memory_assign(survivors->list, diagnosis->survivors.list, count * sizeof(struct survivor));
		survivors->count = count;
		survivors->total = diagnosis->survivors.total;
		watcher->unsaved = true;
	}
	/* A helper that did not finish may be as stuck as what it read. More of them would only pile up. */
	if (!diagnosis->complete && count > 0)
		watcher->stuck.next_ms = NEVER;
	watcher_forget_diagnosis(watcher);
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

void watcher_check_stuck(struct watcher *watcher)
{
	const struct escalation *escalation = &watcher->termination.escalation;
	struct record *record = &watcher->record;
	bool newly_stuck = escalation->stuck && record->state != STATE_STUCK;
	/* A slow exit is not stuck, but `why` should say what slows it. */
	bool overdue = escalation->phase >= ESCALATION_KILLING &&
	               watcher->now_ms >= escalation->began_ms + record->settings.stuck_timeout_ms;

	if (helper_collect(&watcher->stuck.helper))
		collect_diagnosis(watcher);
	else if (!helper_is_running(&watcher->stuck.helper) && watcher->stuck.next_ms != NEVER &&
	         (newly_stuck || (overdue && watcher->now_ms >= watcher->stuck.next_ms)))
		start_diagnosis(watcher);

	if (helper_is_running(&watcher->stuck.helper)) {
		watcher_wake_by(watcher, watcher->stuck.helper.deadline_ms);
	} else if (newly_stuck) {
		record->state = STATE_STUCK;
		watcher_note(watcher, STEP_STUCK);
		if (record->gpus[0])
			watcher_note(watcher, STEP_QUARANTINE);
	}
	if (record->state == STATE_STUCK)
		while_stuck(watcher);
}
