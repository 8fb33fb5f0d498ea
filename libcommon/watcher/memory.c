/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/memory.h"

#include <signal.h>

#include "oom/usage.h"
#include "sys/clock.h"
#include "watcher/announce.h"
#include "watcher/autopsy.h"

/* How soon after a kill an exit is put down to it. */
#define RECENT_MS (2 * SECOND_MS)
#define HALT_AT_LIMIT_MS 250
#define ANCESTORS_MAX 32

/* Whether an OOM kill will now begin the kill of the whole container. */
static bool oom_policy_kills(const struct record *record)
{
	return record->settings.oom_policy == OOM_POLICY_KILL && mode_enforces(&record->settings) &&
	       record->initiator == INITIATOR_NONE;
}

/* The shim can correct an exit code, and keeps a better autopsy without. */
void watcher_arm_group_kill(struct watcher *watcher)
{
	if (oom_policy_kills(&watcher->record) && !watcher->integration->reports_exit &&
	    !container_log_ends_with_init(&watcher->announce.log, watcher->record.init.pid))
		oom_watch_set_group_kill(&watcher->memory.watch);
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

/* v2 counts an event only as it calls the OOM killer, whose kill would come during the autopsy. */
static void halt_init_at_limit(struct watcher *watcher)
{
	const struct oom_watch *watch = &watcher->memory.watch;

	if (!watch->v2 || watch->log.sets_group || !oom_policy_kills(&watcher->record) ||
	    watcher->record.integration == INTEGRATION_JOB || watcher->integration->reports_exit)
		return;
	halt_init(watcher);
	watcher->memory.resume_ms = watcher->now_ms + HALT_AT_LIMIT_MS;
}

/* The OOM killer can find nobody to kill. */
static void resume_init_if_due(struct watcher *watcher)
{
	if (watcher->memory.resume_ms == 0)
		return;
	if (watcher->now_ms < watcher->memory.resume_ms) {
		watcher_wake_by(watcher, watcher->memory.resume_ms);
		return;
	}
	watcher->memory.resume_ms = 0;
	if (watcher->record.initiator != INITIATOR_POLICY)
		process_signal(&watcher->termination.processes.init, SIGCONT);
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

static pid_t victim_host_pid(const struct record *record)
{
	const struct process_use *listed = largest_victim(&record->autopsy.processes);

	return record->oom.victim_pid ?: (listed ? listed->host_pid : 0);
}

/* Init adopts every orphan of its PID namespace, so only an exec's parents lead out of that past init. */
static bool descends_from_exec(pid_t pid, const struct process *init)
{
	uint64_t inside = proc_namespace(init->proc_dir, "pid");

	for (unsigned depth = 0; inside && pid != init->pid && depth < ANCESTORS_MAX; depth++) {
		cleanup_close int dir = proc_open(pid);
		uint64_t namespace = proc_namespace(dir, "pid");
		struct task_status status;

		if (namespace != inside)
			return namespace && depth > 0;
		if (task_status_read(dir, ".", &status) < 0)
			break;
		pid = status.parent;
	}
	return false;
}

/* Its status is read only once it has let go of its memory; see oom/usage.h. */
static bool trace_victim(struct watcher *watcher)
{
	pid_t pid = watcher->memory.untraced_victim;
	cleanup_close int dir = proc_open(pid);
	struct process_use victim;
	int r = process_use_read(dir, pid, &victim);

	if (r == 0 && victim.rss_bytes > 0) {
		watcher_wake_by(watcher,
		                watcher->now_ms +
		                        backoff_ms(watcher->now_ms - watcher->memory.killed_ms, 100));
		return false;
	}
	watcher->memory.untraced_victim = 0;
	return r == 0 && descends_from_exec(pid, &watcher->termination.processes.init);
}

/* Where the victim's pid is unknown, an exec that dies of a SIGKILL that was not ours is taken for it. */
static bool killed_exec_is_victim(const struct watcher *watcher)
{
	pid_t exec = watcher->memory.killed_exec, victim = victim_host_pid(&watcher->record);

	return exec && (victim ? victim == exec
	                       : watcher->record.initiator == INITIATOR_NONE &&
	                                 !process_is_dying(&watcher->termination.processes.init));
}

static void check_victim_origin(struct watcher *watcher)
{
	if (!watcher_oom_is_recent(watcher) || watcher->record.oom.victim_from_exec)
		return;
	if (killed_exec_is_victim(watcher) || (watcher->memory.untraced_victim && trace_victim(watcher)))
		watcher->record.oom.victim_from_exec = watcher->unsaved = true;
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
			halt_init_at_limit(watcher);
			watcher_take_autopsy(watcher);
			watcher->announce.at_limit = true;
		}
		return;
	}
	if (!fresh.only_nested && oom_policy_kills(record))
		halt_init(watcher);
	watcher_take_oom_autopsy(watcher, fresh.kills);
	watcher->memory.killed_ms = watcher->now_ms;
	watcher->memory.untraced_victim = record->own_pid_namespace ? victim_host_pid(record) : 0;
	record->oom.killed_at_ms = wall_ms();
	record->oom.idle_since_ms = 0;
	record->oom.victim_from_exec = false;
	check_victim_origin(watcher);
	watcher->new_oom_kills += fresh.kills;
	watcher_note(watcher, STEP_OOM);
	if (watcher->memory.watch.log.group_killed) {
		watcher->termination.killed_init = true;
		watcher_note(watcher, STEP_KILL);
	}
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
	resume_init_if_due(watcher);
	check_victim_origin(watcher);
	watcher->memory.killed_exec = 0;
	check_hang(watcher);
	if (periodic)
		check_thrashing(watcher);
}

bool watcher_oom_is_recent(const struct watcher *watcher)
{
	return watcher->memory.killed_ms > 0 && watcher->now_ms - watcher->memory.killed_ms < RECENT_MS;
}
