/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/flush.h"

#include "report/report.h"
#include "run/events.h"
#include "watcher/announce.h"

/* A step enters a record once, so each of these counts once for a run. */
static void count(const struct watcher *watcher, enum step_kind kind)
{
	const struct store *store = &watcher->host->store;

	if (kind == STEP_STUCK || (kind == STEP_CGROUP_BUSY && !record_step(&watcher->record, STEP_STUCK)))
		counter_add(store, COUNTER_FAILED_DESTROYS, 1);
	else if (kind == STEP_ORPHAN)
		counter_add(store, COUNTER_FAILED_ORPHANS, 1);
	else if (kind == STEP_FREEZE_TIMEOUT)
		counter_add(store, COUNTER_FREEZER_TIMEOUTS, 1);
	else if (kind == STEP_LIFT_CPU_QUOTA)
		counter_add(store, COUNTER_CPU_QUOTA_LIFTS, 1);
}

static int priority_of(enum step_kind kind)
{
	switch (kind) {
	case STEP_GPU_FAULT:
	case STEP_STUCK:
	case STEP_QUARANTINE:
	case STEP_ORPHAN:
	case STEP_CGROUP_BUSY:
		return LOG_ERR;
	case STEP_CANNOT_WARN:
	case STEP_WOULD_WARN:
	case STEP_OOM_WARNING:
	case STEP_GPU_ERROR:
	case STEP_OOM:
	case STEP_OOM_HANG:
	case STEP_THRASH:
	case STEP_TIMEOUT:
	case STEP_WOULD_KILL:
	case STEP_WOULD_STOP:
	case STEP_REARM:
		return LOG_WARNING;
	default:
		return LOG_INFO;
	}
}

static void emit(const struct watcher *watcher, enum step_kind kind)
{
	const struct record *record = &watcher->record;
	char buffer[REPORT_SIZE];
	struct text message = TEXT(buffer);

	if (kind == STEP_EXIT)
		report_message(&message, record);
	else
		report_step(&message, record, kind);
	event_emit_for(&watcher->host->store, priority_of(kind), record, CHOICE_NAME(STEP_NAMES, kind),
	               buffer);
}

void watcher_flush(struct watcher *watcher)
{
	/* The start is in the record already, and the others are events each time, even in a full one. */
	uint64_t announced =
		watcher->new_steps & (step_bit(STEP_START) | step_bit(STEP_OOM) | step_bit(STEP_OOM_WARNING) |
	                              step_bit(STEP_CANNOT_WARN) | step_bit(STEP_GPU_ERROR));

	if (watcher->new_oom_kills > 0 || (announced & step_bit(STEP_START)))
		counter_add(&watcher->host->store, COUNTER_OOM_KILLS, watcher->new_oom_kills);
	if (announced & step_bit(STEP_OOM_WARNING))
		counter_add(&watcher->host->store, COUNTER_OOM_WARNINGS, 1);
	for (enum step_kind kind = 0; watcher->new_steps && kind < STEP_KINDS; kind++)
		if ((watcher->new_steps & step_bit(kind)) && record_add_step(&watcher->record, kind)) {
			count(watcher, kind);
			announced |= step_bit(kind);
		}
	/* First, because the log's reader may be about to leave. */
	watcher_announce_steps(watcher, announced);
	for (enum step_kind kind = 0; announced && kind < STEP_KINDS; kind++)
		if (announced & step_bit(kind))
			emit(watcher, kind);
	watcher->unsaved |= (announced & ~step_bit(STEP_START)) != 0;
	watcher->new_steps = 0;
	watcher->new_oom_kills = 0;
	/* If this fails, every later poll tries again; but never while a helper is removing the file. */
	if (watcher->unsaved && !helper_is_running(&watcher->finish.helper))
		watcher->unsaved = run_lock_save(&watcher->lock, &watcher->record) < 0;
}
