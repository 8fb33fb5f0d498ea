/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/finish.h"

#include <signal.h>

#include "cgroup/control.h"
#include "cgroup/members.h"
#include "gpu/usage.h"
#include "run/history.h"
#include "run/liveness.h"
#include "sys/clock.h"
#include "watcher/flush.h"
#include "watcher/memory.h"
#include "watcher/stuck.h"

/* The engine reads a dead container's cgroup and then removes it. This is its time to do so. */
#define LINGER_MS (2 * SECOND_MS)
#define ARCHIVE_LIMIT_MS (20 * SECOND_MS)
/* The kernel can hold an empty cgroup for a moment after its last task has gone. */
#define BRIEFLY_BUSY_MS 200

void watcher_record_exit(struct watcher *watcher)
{
	struct termination *termination = &watcher->termination;
	struct record *record = &watcher->record;

	/* Only a reading taken after the last process has gone is sure to be the last. */
	watcher_check_memory(watcher, false);
	if (watcher->memory.undecided)
		return;
	watcher_note(watcher, STEP_EXIT);
	if (record->wait_status < 0)
		record->wait_status = MAX(process_wait_status(&termination->processes.init), -1);
	if (record->wait_status < 0 &&
	    (termination->killed_init || record->oom.victim_pid == record->init.pid))
		record->wait_status = SIGKILL;
	record->cause = exit_cause(record, watcher_oom_is_recent(watcher));
	if (watcher->engine_stop_ms && exit_answers_stop(record, watcher->now_ms - watcher->engine_stop_ms)) {
		record->initiator = INITIATOR_ENGINE;
		record->cause = CAUSE_KILLED;
	}
	/* Init was quicker than the kill, but the run must still not pass as a success. */
	if (watcher->integration->reports_exit && record->wait_status == 0 &&
	    record->initiator == INITIATOR_POLICY && record->cause == CAUSE_OOM &&
	    record->settings.oom_policy == OOM_POLICY_KILL)
		watcher_note(watcher, STEP_FAIL_EXIT);
	record->state = STATE_EXITED;
	watcher->events |= WATCHER_EXITED;
	if (record->gpus[0]) {
		gpu_release(&watcher->host->store, &record->run);
		watcher_note(watcher, STEP_RELEASE);
	}
	watcher_forget_diagnosis(watcher);
	oom_watch_close(&watcher->memory.watch);
	termination_close(termination);
}

static bool cgroup_is_ours(const struct watcher *watcher)
{
	const struct record *record = &watcher->record;

	return !boot_is_earlier(record->boot_id) &&
	       !cgroup_owner_changed(&watcher->host->store, &record->cgroup, &record->run);
}

/* A pause can land after the kill's last thaw, and runc will not delete a frozen cgroup, empty or not. */
static void thaw_empty_cgroup(const struct watcher *watcher)
{
	struct cgroup cgroup;

	if (!cgroup_is_ours(watcher) || cgroup_open(&cgroup, &watcher->record.cgroup) < 0)
		return;
	if (!cgroup_is_populated(&cgroup))
		cgroup_thaw(&cgroup);
	cgroup_close(&cgroup);
}

/* The live record goes last, so whoever finds it gone knows that everything else was done. */
static bool archive(struct watcher *watcher)
{
	struct store *store = &watcher->host->store;
	const struct record *record = &watcher->record;
	struct run_lock files = { .dir = dup(watcher->lock.dir), .control = -1 };
	bool done = true;

	for (uint64_t began = now_ms();
	     done && cgroup_is_ours(watcher) && cgroup_remove(&record->cgroup) < 0;) {
		done = now_ms() - began < BRIEFLY_BUSY_MS;
		sleep_ms(backoff_ms(now_ms() - began, 50));
	}
	/* Again, for a watcher that died between noting the exit and this. */
	if (record->gpus[0]) {
		gpu_release(store, &record->run);
		gpu_usage_store(store);
	}
	done = done && history_add(store, record) == 0;
	if (done) {
		cgroup_owner_clear(store, &record->cgroup, &record->run);
		run_lock_remove(&files, store, &record->run);
	}
	run_lock_release(&files);
	return done;
}

static void archive_and_trim(void *context)
{
	struct watcher *watcher = context;

	if (!archive(watcher) || watcher->resumed)
		return;
	close_other_fds(NULL, 0); /* which lets the watcher go */
	host_trim_history(watcher->host);
}

static void after_attempt(struct watcher *watcher)
{
	const struct record *record = &watcher->record;

	if (!live_exists(&watcher->host->store, &record->run)) {
		watcher->events |= WATCHER_FINISHED;
		watcher->finish.next_ms = NEVER;
		return;
	}
	if (cgroup_is_ours(watcher) && cgroup_exists(&record->cgroup)) {
		watcher_note(watcher, STEP_CGROUP_BUSY);
		watcher_flush(watcher);
	}
	watcher->finish.next_ms =
		watcher->now_ms + backoff_ms(watcher->now_ms - watcher->finish.since_ms, 2 * SECOND_MS);
}

void watcher_clean_up(struct watcher *watcher)
{
	struct helper *helper = &watcher->finish.helper;

	if (watcher->finish.since_ms == 0) {
		watcher->finish.since_ms = watcher->now_ms;
		watcher->finish.next_ms =
			watcher->integration->reports_delete ? NEVER : watcher->now_ms + LINGER_MS;
	}
	if (!watcher->finish.tried && (watcher->deleted || watcher->resumed))
		watcher->finish.next_ms = 0;
	if (!watcher->deleted)
		thaw_empty_cgroup(watcher);

	if (helper_collect(helper)) {
		after_attempt(watcher);
	} else if (!helper_is_running(helper) && watcher->now_ms >= watcher->finish.next_ms) {
		watcher->finish.tried = true;
		if (watcher_start_helper(watcher, helper, ARCHIVE_LIMIT_MS, archive_and_trim,
		                         watcher->lock.dir) < 0) {
			/* A process of its own holds nobody up. A shared loop waits until it can fork. */
			if (!watcher->integration->hosts_watcher)
				archive(watcher);
			after_attempt(watcher);
		}
	}
	watcher_wake_by(watcher, helper_is_running(helper) ? helper->deadline_ms : watcher->finish.next_ms);
}
