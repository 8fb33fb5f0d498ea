/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/usage.h"
#include "lifecycle/watcher_parts.h"
#include "sys/clock.h"

/* On v1 the kernel reports the limit, prints a long report, and only then kills and counts. */
#define KILL_AFTER_LIMIT_MS (2 * SECOND_MS)
/* How soon after a kill an exit is put down to it. */
#define RECENT_MS (2 * SECOND_MS)
/* A limit that has cost no process by then, as a parent's may not, explains no later kill. */
#define ACQUIT_AFTER_MS (30 * SECOND_MS)
/* The kernel signals a cgroup's removal after an RCU grace period. */
#define REMOVAL_SIGNAL_MS SECOND_MS

static void apply_policy(struct watcher *watcher, enum oom_policy policy, enum cause cause)
{
	struct record *record = &watcher->record;
	bool graceful = policy == OOM_POLICY_STOP;

	if (policy == OOM_POLICY_REPORT ||
	    (record->stopper != STOPPER_NOBODY && record->stopper != STOPPER_RECOVERY))
		return;
	if (record->terms.mode != MODE_ENFORCE) {
		watcher_note(watcher, graceful ? STEP_WOULD_STOP : STEP_WOULD_KILL);
		return;
	}
	record->stopper = STOPPER_POLICY;
	record->cause = cause;
	ladder_stop(&watcher->termination.ladder, watcher->now_ms,
	            graceful ? record->terms.stop_grace_ms : 0);
}

static void check_kills(struct watcher *watcher)
{
	struct record *record = &watcher->record;
	struct oom_news news = oom_watch_read(&watcher->memory.watch, &record->oom);
	uint64_t waited_ms;

	if (news.at_limit) {
		watcher->memory.at_limit_ms = watcher->now_ms;
		watcher->unsaved = true;
	}
	if (news.kills > 0) {
		watcher->memory.at_limit_ms = 0;
		watcher->memory.killed_ms = watcher->now_ms;
		watcher->new_oom_kills += news.kills;
		watcher_note(watcher, STEP_OOM);
	}
	if (news.kills > 0 && !news.only_nested) {
		watcher->news |= WATCHER_OOM;
		apply_policy(watcher, record->terms.oom_policy, CAUSE_OOM);
	}
	waited_ms = watcher->now_ms - watcher->memory.at_limit_ms;
	if (watcher->memory.at_limit_ms > 0 && waited_ms < KILL_AFTER_LIMIT_MS && !watcher->memory.watch.v2)
		watcher_wake_by(watcher, watcher->now_ms + backoff_ms(waited_ms, 100));
	if (watcher->memory.at_limit_ms > 0 && waited_ms >= ACQUIT_AFTER_MS && !watcher->memory.watch.hanging)
		oom_watch_acquit(&watcher->memory.watch, &record->oom);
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
	due_ms = watcher->memory.hanging_ms + record->terms.stuck_timeout_ms;
	if (watcher->now_ms < due_ms) {
		watcher_wake_by(watcher, due_ms);
		return;
	}
	oom_watch_blame_hang(&watcher->memory.watch, &record->oom);
	watcher_note(watcher, STEP_OOM_HANG);
	watcher->news |= WATCHER_OOM;
	apply_policy(watcher, record->terms.oom_policy, CAUSE_OOM);
}

static void check_thrashing(struct watcher *watcher)
{
	const struct terms *terms = &watcher->record.terms;
	struct thrash_meter *meter = &watcher->memory.thrash;

	/* A check that was asked for can come too soon after the last to say anything. */
	if (terms->thrash_timeout_ms == 0 ||
	    watcher->now_ms - meter->sampled_ms < terms->check_interval_ms / 2 ||
	    watcher_has_noted(watcher, STEP_THRASH))
		return;
	if (thrash_meter_sample(meter, watcher->now_ms, cgroup_memory_stall_us(&watcher->termination.cgroup),
	                        terms->thrash_timeout_ms)) {
		watcher_note(watcher, STEP_THRASH);
		apply_policy(watcher, OOM_POLICY_STOP, CAUSE_THRASH);
	}
}

void watcher_check_memory(struct watcher *watcher, bool periodic)
{
	check_kills(watcher);
	check_hang(watcher);
	if (periodic)
		check_thrashing(watcher);
}

bool watcher_awaits_oom(struct watcher *watcher)
{
	uint64_t *due_ms = &watcher->memory.decide_by_ms;

	if (!watcher->memory.watch.undecided)
		return false;
	*due_ms = *due_ms ?: watcher->now_ms + REMOVAL_SIGNAL_MS;
	if (watcher->now_ms >= *due_ms)
		return false;
	watcher_wake_by(watcher, *due_ms);
	return true;
}

bool watcher_oom_is_recent(const struct watcher *watcher)
{
	return watcher->memory.killed_ms > 0 && watcher->now_ms - watcher->memory.killed_ms < RECENT_MS;
}
