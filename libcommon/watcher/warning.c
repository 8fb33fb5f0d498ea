/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/warning.h"

#include <sys/epoll.h>

#include "cgroup/members.h"
#include "memory/headroom.h"
#include "memory/throttle.h"
#include "memory/usage.h"
#include "policy/warning.h"
#include "sys/clock.h"
#include "sys/priority.h"
#include "watcher/autopsy.h"

struct watcher_warning {
	struct headroom headroom;
	struct throttle throttle;
	struct warning_state state;
	uint64_t limit_bytes; /* that the notifier was made for */
	bool listening, hurried;
};

struct search {
	pid_t init;
	struct warning_candidate largest;
};

static int weigh(pid_t pid, void *context)
{
	struct search *search = context;

	search->largest = warning_choose(search->largest,
	                                 (struct warning_candidate){ pid, process_unreclaimable_bytes(pid) },
	                                 search->init);
	return 0;
}

static bool signal_largest(struct watcher *watcher, int signal)
{
	const struct cgroup *cgroup = &watcher->termination.processes.cgroup;
	struct warning_facts *facts = &watcher->record.warnings;
	struct search search = { watcher->record.init.pid };
	cleanup_process struct process process = PROCESS_NONE;

	cgroup_each_pid(cgroup, weigh, &search);
	if (process_open_pid(&process, search.largest.pid ?: search.init) < 0)
		return false;
	/* Its name first, since the signal may end it. */
	facts->pid = process.pid;
	proc_read_comm(process.pid, facts->comm);
	return cgroup_contains(cgroup, &process) && process_signal(&process, signal) == 0;
}

static bool deliver(struct watcher *watcher)
{
	const struct warning_settings *settings = &watcher->record.settings.warning;
	const struct run_processes *processes = &watcher->termination.processes;

	if (settings->target == WARNING_TO_LARGEST)
		return signal_largest(watcher, settings->signal);
	if (settings->target == WARNING_TO_ALL)
		return cgroup_signal(&processes->cgroup, settings->signal) > 0;
	return process_signal(&processes->init, settings->signal) == 0;
}

static void note_warning(struct watcher *watcher, const struct warning_observation *seen)
{
	struct warning_facts *facts = &watcher->record.warnings;

	facts->used_bytes = seen->used_bytes;
	facts->limit_bytes = seen->limit_bytes;
	watcher_take_autopsy(watcher);
	if (!mode_enforces(&watcher->record.settings)) {
		watcher_note(watcher, STEP_WOULD_WARN);
		return;
	}
	facts->count++;
	watcher_note(watcher, STEP_OOM_WARNING);
}

static void set_throttle(struct watcher *watcher, uint64_t bytes, uint64_t limit_bytes)
{
	struct throttle_setting *setting = &watcher->record.warnings.throttle;
	uint64_t before = setting->bytes;

	throttle_set(&watcher->warning->throttle, setting, bytes, limit_bytes);
	watcher->unsaved |= setting->bytes != before;
	/* A stall behind the throttle is not the container's thrashing. The policy soon ends one. */
	if (before > 0)
		watcher->memory.thrash.sampled_ms = 0;
}

/* A job that streams files raises the notifier a thousand times a second. */
static void set_listening(struct watcher *watcher, bool listen)
{
	struct watcher_warning *warning = watcher->warning;

	if (listen == warning->listening || warning->headroom.notifier < 0)
		return;
	if (listen)
		watcher_listen(watcher, warning->headroom.notifier, EPOLLIN);
	else
		epoll_ctl(watcher->epoll, EPOLL_CTL_DEL, warning->headroom.notifier, NULL);
	warning->listening = listen;
}

static void follow_limit(struct watcher *watcher, uint64_t limit_bytes, uint64_t threshold_bytes)
{
	struct watcher_warning *warning = watcher->warning;

	warning->limit_bytes = limit_bytes;
	set_listening(watcher, false);
	headroom_notify_from(&warning->headroom, threshold_bytes, limit_bytes);
	/* A threshold that was passed meanwhile does not fire. */
	warning->state.notified_ms = now_ms();
	watcher_wake_by(watcher, 0);
	if (threshold_bytes == 0) {
		watcher->record.warnings.unfit_limit_bytes = limit_bytes;
		watcher->unsaved = true;
		watcher_note(watcher, STEP_CANNOT_WARN);
	} else if (!warning->hurried && mode_enforces(&watcher->record.settings)) {
		/* v2 has the throttle, and there a real-time task can block enabling the cpu controller. */
		priority_raise(!warning->headroom.v2);
		warning->hurried = true;
	}
}

static void check(struct watcher *watcher, bool may_send)
{
	struct watcher_warning *warning = watcher->warning;
	struct record *record = &watcher->record;
	struct warning_observation seen = {
		.notified = headroom_take_events(&warning->headroom),
		.has_notifier = warning->headroom.notifier >= 0,
		.throttled = record->warnings.throttle.bytes > 0,
	};
	struct warning_plan plan;

	if (headroom_read(&warning->headroom, &seen.limit_bytes, &seen.used_bytes) < 0)
		return;
	if (warning->headroom.v2)
		seen.stall_us = cgroup_memory_stall_us(&watcher->termination.processes.cgroup);
	plan = warning_step(may_send ? &warning->state : &(struct warning_state){}, &record->settings.warning,
	                    &seen, now_ms());
	plan.send &= may_send;
	/* If its process has just gone, the next check tries again. */
	if (plan.send && mode_enforces(&record->settings) && !deliver(watcher))
		plan.send = warning->state.outstanding = false;
	if (plan.send)
		note_warning(watcher, &seen);
	set_throttle(watcher, plan.throttle_bytes, seen.limit_bytes);

	watcher->unsaved |= record->warnings.outstanding != warning->state.outstanding;
	record->warnings.outstanding = warning->state.outstanding;
	if (seen.limit_bytes != warning->limit_bytes)
		follow_limit(watcher, seen.limit_bytes, plan.threshold_bytes);
	set_listening(watcher, plan.listen);
	watcher_wake_by(watcher, plan.next_ms);
}

static void start_guard(struct watcher *watcher)
{
	struct throttle *throttle = &watcher->warning->throttle;

	if (throttle_guard(throttle) > 0)
		watcher_listen(watcher, throttle->guard.fd, EPOLLIN);
}

int watcher_open_warning(struct watcher *watcher)
{
	const struct cgroup *cgroup = &watcher->termination.processes.cgroup;
	const struct record *record = &watcher->record;
	struct watcher_warning *warning;
	int r;

	if (record->settings.warning.signal == 0 || record->state == STATE_EXITED)
		return 0;
	if (cgroup->dirs[CGROUP_MEMORY] < 0) {
		if (termination_is_alive(&watcher->termination))
			watcher_note(watcher, STEP_CANNOT_WARN);
		return 0;
	}
	warning = watcher->warning = pages_new(sizeof(*warning));
	if (!warning)
		return -ENOMEM;
	warning->throttle = THROTTLE_NONE;
	warning->state.outstanding = record->warnings.outstanding;
	warning->limit_bytes = UINT64_MAX;
	r = headroom_open(&warning->headroom, cgroup);
	if (r < 0)
		return cgroup_error_means_gone(r) ? 0 : r;
	if (warning->headroom.v2 && mode_enforces(&record->settings))
		warning->throttle.dir = warning->headroom.dir;
	start_guard(watcher);
	/* The first poll sends, once it is known that the container is not on its way out. */
	check(watcher, false);
	return watcher_listen(watcher, warning->headroom.changes, EPOLLIN);
}

/* A container that is being ended must run freely, and gets no other signal. */
static void stand_down(struct watcher *watcher)
{
	set_throttle(watcher, 0, 0);
	throttle_close(&watcher->warning->throttle);
	set_listening(watcher, false);
}

void watcher_check_warning(struct watcher *watcher, bool periodic)
{
	if (!watcher->warning)
		return;
	if (watcher->init_ended || watcher->termination.escalation.phase != ESCALATION_IDLE) {
		stand_down(watcher);
		return;
	}
	if (periodic)
		start_guard(watcher);
	check(watcher, true);
}

void watcher_close_warning(struct watcher *watcher)
{
	struct watcher_warning *warning = watcher->warning;

	if (!warning)
		return;
	throttle_close(&warning->throttle);
	headroom_close(&warning->headroom);
	if (warning->hurried)
		priority_restore();
	pages_free(warning, sizeof(*warning));
	watcher->warning = NULL;
}

pid_t watcher_guard_pid(const struct watcher *watcher)
{
	return watcher->warning && helper_is_running(&watcher->warning->throttle.guard)
	               ? watcher->warning->throttle.guard.pid
	               : 0;
}
