/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/memory.h"

#include <signal.h>

#include "memory/usage.h"
#include "sys/clock.h"
#include "watcher/announce.h"
#include "watcher/autopsy.h"

/* How soon after a kill an exit is put down to it. */
#define RECENT_MS (2 * SECOND_MS)

/* Whether an OOM kill will now begin the kill of the whole container. */
static bool oom_policy_kills(const struct record *record)
{
	return record->settings.oom_policy == OOM_POLICY_KILL && mode_enforces(&record->settings) &&
	       record->initiator == INITIATOR_NONE;
}

/*
 * Keeps a script from going on to `exit 0` during the autopsy. A SIGKILL would end the PID namespace and the
 * log, and so the evidence. A job has neither to lose, and its shell would take a stop for Ctrl-Z.
 */
static void halt_init(struct watcher *watcher)
{
	struct termination *termination = &watcher->termination;

	if (watcher->record.integration != INTEGRATION_JOB) {
		process_signal(&termination->processes.init, SIGSTOP);
	} else if (!process_is_dying(&termination->processes.init)) {
		termination->killed_init = process_signal(&termination->processes.init, SIGKILL) == 0;
		/* Now, or the autopsy would take this SIGKILL for the kernel's. */
		watcher_apply_policy(watcher, OOM_POLICY_KILL, CAUSE_OOM);
	}
}

static void apply_oom_policy(struct watcher *watcher, enum step_kind kind)
{
	struct record *record = &watcher->record;
	enum initiator before = record->initiator;

	watcher->events |= WATCHER_OOM;
	watcher_apply_policy(watcher, record->settings.oom_policy, CAUSE_OOM);
	if (record->initiator != before && !watcher->init_ended)
		watcher_announce_early(watcher, kind);
}

static void check_kills(struct watcher *watcher)
{
	struct record *record = &watcher->record;
	struct oom_events fresh = oom_watch_read(&watcher->memory.watch, &record->oom, watcher->now_ms);

	watcher->memory.undecided = fresh.undecided;
	watcher->unsaved |= fresh.at_limit;
	watcher_wake_by(watcher, fresh.next_ms);
	if (fresh.kills == 0) {
		/* The kernel is choosing a victim, or only failing allocations, perhaps in a storm. */
		if (fresh.at_own_limit && !watcher_oom_is_recent(watcher) &&
		    wall_age_ms(record->autopsy.at_ms) >= SECOND_MS) {
			watcher_take_autopsy(watcher);
			watcher->announce.at_limit = true;
		}
		return;
	}
	if (!fresh.only_nested && oom_policy_kills(record))
		halt_init(watcher);
	watcher_take_oom_autopsy(watcher, fresh.kills);
	watcher->memory.killed_ms = watcher->now_ms;
	watcher->new_oom_kills += fresh.kills;
	watcher_note(watcher, STEP_OOM);
	if (!fresh.only_nested)
		apply_oom_policy(watcher, STEP_OOM);
}

static void check_hang(struct watcher *watcher)
{
	struct record *record = &watcher->record;
	uint64_t due_ms;

	if (!watcher->memory.watch.hanging || watcher_has_noted(watcher, STEP_OOM_HANG)) {
		watcher->memory.hanging_ms = 0;
		return;
	}
	watcher->memory.hanging_ms = watcher->memory.hanging_ms ?: watcher->now_ms;
	due_ms = watcher->memory.hanging_ms + record->settings.stuck_timeout_ms;
	if (watcher->now_ms < due_ms) {
		watcher_wake_by(watcher, due_ms);
		return;
	}
	oom_watch_note_hang(&watcher->memory.watch, &record->oom);
	watcher_take_autopsy(watcher);
	watcher_note(watcher, STEP_OOM_HANG);
	apply_oom_policy(watcher, STEP_OOM_HANG);
}

static void check_thrashing(struct watcher *watcher)
{
	const struct run_settings *settings = &watcher->record.settings;
	struct thrash_meter *meter = &watcher->memory.thrash;

	/* A check that was asked for can come too soon after the last to say anything. */
	if (settings->thrash_timeout_ms == 0 ||
	    watcher->now_ms - meter->sampled_ms < settings->check_interval_ms / 2 ||
	    watcher_has_noted(watcher, STEP_THRASH))
		return;
	if (thrash_meter_sample(meter, watcher->now_ms,
	                        cgroup_memory_stall_us(&watcher->termination.processes.cgroup),
	                        settings->thrash_timeout_ms)) {
		watcher_take_autopsy(watcher);
		watcher_note(watcher, STEP_THRASH);
		watcher_apply_policy(watcher, OOM_POLICY_STOP, CAUSE_THRASH);
	}
}

void watcher_check_memory(struct watcher *watcher, bool periodic)
{
	check_kills(watcher);
	check_hang(watcher);
	if (periodic)
		check_thrashing(watcher);
}

bool watcher_oom_is_recent(const struct watcher *watcher)
{
	return watcher->memory.killed_ms > 0 && watcher->now_ms - watcher->memory.killed_ms < RECENT_MS;
}
