/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/watcher.h"

#include <sys/epoll.h>

#include "sys/clock.h"
#include "watcher/announce.h"
#include "watcher/autopsy.h"
#include "watcher/finish.h"
#include "watcher/flush.h"
#include "watcher/gpu_errors.h"
#include "watcher/idle.h"
#include "watcher/memory.h"
#include "watcher/stuck.h"
#include "watcher/warning.h"

#define EXPECTED_KILL_LIMIT_MS (2 * SECOND_MS)
#define RELEASE_MEMORY_LIMIT_MS MINUTE_MS
#define POLL_WITHOUT_PIDFD_MS 100

struct run_lock watcher_close(struct watcher *watcher)
{
	struct run_lock lock = watcher->lock;

	if (watcher->memory.watch.cgroup)
		oom_watch_close(&watcher->memory.watch);
	watcher_close_warning(watcher);
	termination_close(&watcher->termination);
	watcher_forget_diagnosis(watcher);
	watcher_forget_samples(watcher);
	container_log_close(&watcher->announce.log, false);
	close_fd(&watcher->finish.helper.fd);
	close_fd(&watcher->idle.cpu_time);
	close_fd(&watcher->gpu_log);
	close_fd(&watcher->epoll);
	pages_free(watcher, sizeof(*watcher));
	return lock;
}

static int arm(struct watcher *watcher)
{
	struct termination *termination = &watcher->termination;
	struct oom_watch *oom = &watcher->memory.watch;
	const struct record *record = &watcher->record;
	int r = termination_open(termination, &watcher->host->store, record);

	if (r == 0)
		r = oom_watch_open(oom, &termination->processes.cgroup, record->init.pid, &record->oom);
	if (r == 0)
		r = watcher->epoll = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (r < 0)
		return r;
	/* Also for a stop that began before the limit, for another reason. */
	if (record->time_limit.host_deadline_ms && mode_enforces(&record->settings))
		termination->escalation.kill_by_ms =
			record->time_limit.host_deadline_ms + grace_at_host_limit_ms(&record->settings);
	return watcher_listen(watcher, watcher->lock.control, EPOLLIN) ?:
	       watcher_listen(watcher, termination->processes.init.pidfd, EPOLLIN) ?:
	       watcher_listen(watcher, termination->processes.cgroup.events, EPOLLPRI) ?:
	       watcher_listen(watcher, oom->v2 ? oom->counters : oom->notifier, oom->v2 ? EPOLLPRI : EPOLLIN);
}

/* Puts the escalation back where the record says that the last watcher left it. */
static void take_over(struct watcher *watcher)
{
	struct escalation *escalation = &watcher->termination.escalation;
	struct record *record = &watcher->record;

	watcher->resumed = true;
	if (record->state == STATE_EXITED)
		return;
	if (termination_is_alive(&watcher->termination))
		watcher_note(watcher, STEP_REARM);
	if (watcher->termination.init_dead && record->initiator == INITIATOR_NONE &&
	    record->state == STATE_RUNNING)
		record->initiator = INITIATOR_RECOVERY;
	if (record_step(record, STEP_STOP) && !record_step(record, STEP_KILL))
		escalation_stop(escalation, now_ms(), record->settings.stop_grace_ms);
	else if (record->state != STATE_RUNNING || record->initiator != INITIATOR_NONE)
		escalation_kill(escalation, now_ms());
	escalation->stuck = record->state == STATE_STUCK;
}

int watcher_open(struct host *host, const struct integration *integration, struct run_lock lock,
                 const struct record *record, bool takes_over, struct watcher **ret)
{
	static const struct integration none;
	struct watcher *watcher = pages_new(sizeof(*watcher));
	int r;

	if (!watcher)
		return -ENOMEM;
	watcher->host = host;
	watcher->integration = integration ?: &none;
	watcher->lock = lock;
	watcher->epoll = watcher->gpu_log = watcher->idle.cpu_time = -1;
	watcher->stuck.helper = watcher->finish.helper = HELPER_NONE;
	record_copy(&watcher->record, record);
	r = arm(watcher) ?: watcher_open_warning(watcher);
	if (r < 0) {
		watcher_close(watcher);
		return r;
	}
	watcher_open_idle(watcher);
	watcher_open_gpu_log(watcher);
	if (takes_over)
		take_over(watcher);
	else
		watcher_note(watcher, STEP_START);
	*ret = watcher;
	return 0;
}

void watcher_take_log(struct watcher *watcher, int fd)
{
	container_log_open(&watcher->announce.log, fd);
	if (!watcher->record.settings.announce)
		container_log_close(&watcher->announce.log, false);
	if (watcher->memory.watch.own_limit_bytes > 0)
		container_log_hold(&watcher->announce.log, false);
	watcher_arm_group_kill(watcher);
}

bool watcher_holds_exit(const struct watcher *watcher)
{
	return watcher->record.state != STATE_EXITED && mode_enforces(&watcher->record.settings);
}

void watcher_init_reaped(struct watcher *watcher, int wait_status)
{
	watcher->record.wait_status = wait_status;
	watcher->wake_ms = watcher->idle.until_ms = 0;
}

void watcher_exec_killed(struct watcher *watcher, pid_t pid)
{
	watcher->memory.killed_exec = pid;
}

static void set_initiator(struct watcher *watcher, enum initiator initiator, enum cause cause)
{
	struct record *record = &watcher->record;

	/* Clearing up after an init that ended by itself does not change why it ended. */
	if (mode_allows_kill(record) && (record->initiator != INITIATOR_NONE || watcher->init_ended))
		return;
	if (record->initiator != INITIATOR_NONE && initiator != INITIATOR_OPERATOR)
		return;
	record->initiator = initiator;
	record->cause = cause;
	watcher->unsaved = true;
	watcher_prepare_log(watcher);
}

void watcher_request(struct watcher *watcher, struct request request)
{
	struct escalation *escalation = &watcher->termination.escalation;
	uint64_t now = now_ms();

	watcher->wake_ms = watcher->next_check_ms = watcher->idle.until_ms = 0;
	watcher->deleted |= request.kind == REQUEST_DELETED || request.kind == REQUEST_LOST;
	watcher->unsaved |= request.kind == REQUEST_REWRITE;
	if (request.kind == REQUEST_UNSTICK)
		watcher_note(watcher, STEP_UNSTICK);
	if (request.kind == REQUEST_OUTPUT_UNREAD)
		watcher_note(watcher, STEP_OUTPUT_UNREAD);
	if (watcher->record.state == STATE_EXITED)
		return;
	switch (request.kind) {
	case REQUEST_STOP:
		set_initiator(watcher, INITIATOR_OPERATOR, CAUSE_KILLED);
		escalation_stop(escalation, now, request.grace_ms);
		break;
	case REQUEST_KILL:
		watcher->engine_killed = true;
		set_initiator(watcher, INITIATOR_ENGINE, CAUSE_KILLED);
		escalation_kill(escalation, now);
		break;
	case REQUEST_EXPECT_KILL:
		/* Killing first would have the runtime fail with "container not running". */
		set_initiator(watcher, INITIATOR_ENGINE, CAUSE_KILLED);
		watcher->kill_expected_ms = watcher->kill_expected_ms ?: now;
		break;
	case REQUEST_SIGNAL:
		/* Only noted: whether a kill follows is the engine's to decide. */
		if (!watcher->init_ended && is_stop_signal(&watcher->record, (int)request.signal)) {
			watcher_note(watcher, STEP_ENGINE_STOP);
			watcher->engine_stop_ms = now;
		}
		break;
	case REQUEST_LOST:
		set_initiator(watcher, INITIATOR_RECOVERY, CAUSE_LOST);
		escalation_kill(escalation, now);
		break;
	case REQUEST_ORPHAN:
		watcher_note(watcher, STEP_ORPHAN);
		break;
	default:
		break;
	}
}

static void await_expected_kill(struct watcher *watcher)
{
	struct termination *termination = &watcher->termination;
	uint64_t waited_ms = watcher->now_ms - MIN(watcher->now_ms, watcher->kill_expected_ms);

	if (watcher->kill_expected_ms == 0)
		return;
	if (waited_ms < EXPECTED_KILL_LIMIT_MS && !process_is_dying(&termination->processes.init)) {
		termination->killed_init = true;
		watcher_wake_by(watcher, watcher->now_ms + backoff_ms(waited_ms, 50));
		return;
	}
	watcher->kill_expected_ms = 0;
	escalation_kill(&termination->escalation, watcher->now_ms);
}

static void check_time_limit(struct watcher *watcher)
{
	const struct record *record = &watcher->record;
	uint64_t stop_ms = time_limit_stop_ms(&record->time_limit, record->settings.extra_grace_ms);
	struct escalation *escalation = &watcher->termination.escalation;

	if (watcher->init_ended || record->state != STATE_RUNNING || watcher_has_noted(watcher, STEP_TIMEOUT))
		return;
	if (watcher->now_ms < stop_ms) {
		watcher_wake_by(watcher, stop_ms);
		return;
	}
	/* A watcher that comes late must not cost the run the host's grace. */
	escalation->kill_by_ms =
		MAX(escalation->kill_by_ms, watcher->now_ms + grace_at_host_limit_ms(&record->settings));
	watcher_note(watcher, STEP_TIMEOUT);
	watcher_apply_policy(watcher, OOM_POLICY_STOP, CAUSE_TIMEOUT);
	/* Before the signal, since the log's reader may leave with init. */
	watcher_prepare_log(watcher);
}

static void release_memory(void *watcher)
{
	termination_release_memory(&((struct watcher *)watcher)->termination, false);
}

static void check(struct watcher *watcher, bool periodic)
{
	struct termination *termination = &watcher->termination;
	struct record *record = &watcher->record;
	struct helper helper = HELPER_NONE;
	uint64_t steps;

	/* First, because init's parent is about to reap it and take the status along. */
	if (!watcher->init_ended && process_is_dead(&termination->processes.init)) {
		watcher->init_ended = true;
		if (record->wait_status < 0)
			record->wait_status = MAX(process_wait_status(&termination->processes.init), -1);
	}
	watcher_check_warning(watcher, periodic);
	watcher_check_memory(watcher, periodic);
	check_time_limit(watcher);
	await_expected_kill(watcher);
	steps = termination_step(termination, watcher->now_ms, periodic);
	/* Being stuck is noted once the survivors are examined, and the exit once its cause is known. */
	watcher->new_steps |= steps & ~(step_bit(STEP_STUCK) | step_bit(STEP_EXIT));
	if (termination->escalation.phase == ESCALATION_GONE) {
		watcher_record_exit(watcher);
		return;
	}
	if (steps & step_bit(STEP_RELEASE_MEMORY))
		watcher_start_helper(watcher, &helper, RELEASE_MEMORY_LIMIT_MS, release_memory,
		                     termination->processes.cgroup.dirs[CGROUP_MEMBERS]);
	close_fd(&helper.fd);
	if (record->state == STATE_RUNNING && termination->escalation.phase != ESCALATION_IDLE) {
		record->state = STATE_STOPPING;
		watcher->unsaved = true;
	}
	watcher_check_stuck(watcher);
	watcher_sample_memory(watcher, periodic);
	watcher_wake_by(watcher, termination->escalation.next_ms);
	if (termination->processes.init.pidfd < 0 && !watcher->init_ended)
		watcher_wake_by(watcher, watcher->now_ms + POLL_WITHOUT_PIDFD_MS);
}

/* All watchers check at the same instants, so that an idle host wakes once for all of them. */
static void schedule_check(struct watcher *watcher)
{
	uint64_t interval_ms = MAX(watcher->record.settings.check_interval_ms, 1);

	watcher->next_check_ms = (watcher->now_ms / interval_ms + 1) * interval_ms;
}

bool watcher_skip_poll(struct watcher *watcher)
{
	watcher->now_ms = now_ms();
	if (watcher->now_ms >= watcher->idle.until_ms || !watcher_is_still_idle(watcher))
		return false;
	schedule_check(watcher);
	watcher->wake_ms = MIN(watcher->next_check_ms, watcher->idle.until_ms);
	return true;
}

unsigned watcher_poll(struct watcher *watcher)
{
	struct epoll_event events[8];
	struct request request;
	bool periodic, stood_still;

	if (epoll_wait(watcher->epoll, events, ARRAY_SIZE(events), 0) != 0)
		while (run_lock_receive(&watcher->lock, &request))
			watcher_request(watcher, request);
	watcher->events = 0;
	watcher->now_ms = now_ms();
	periodic = watcher->now_ms >= watcher->next_check_ms;
	if (periodic)
		schedule_check(watcher);
	stood_still = periodic && watcher_cpu_time_stood_still(watcher);
	watcher->wake_ms = NEVER;
	if (watcher->record.state != STATE_EXITED)
		check(watcher, periodic);
	if (periodic)
		watcher_note_idle_after_oom(watcher);
	watcher_check_gpu_log(watcher);
	watcher_flush(watcher);
	if (watcher->record.state == STATE_EXITED)
		watcher_clean_up(watcher);
	watcher->idle.until_ms = stood_still && watcher_can_idle(watcher) ? watcher->wake_ms : 0;
	watcher_wake_by(watcher, watcher->next_check_ms);
	return watcher->events;
}
