/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/watcher.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/parse.h"
#include "cgroup/control.h"
#include "cgroup/members.h"
#include "findings/monitor.h"
#include "gpu/errors.h"
#include "gpu/idle.h"
#include "gpu/usage.h"
#include "kill/escape.h"
#include "oom/monitor.h"
#include "report/announce.h"
#include "report/report.h"
#include "run/events.h"
#include "run/exit_cause.h"
#include "run/history.h"
#include "run/liveness.h"
#include "stuck/monitor.h"
#include "sys/clock.h"
#include "sys/kernel_log.h"

#define EXPECTED_KILL_LIMIT_MS (2 * SECOND_MS)
#define RELEASE_MEMORY_LIMIT_MS MINUTE_MS
#define POLL_WITHOUT_PIDFD_MS 100
/* How long the engine gets to read a dead container's cgroup and remove it. */
#define LINGER_MS (2 * SECOND_MS)
#define ARCHIVE_LIMIT_MS (20 * SECOND_MS)
/* The kernel can hold an empty cgroup for a moment after its last task has gone. */
#define BRIEFLY_BUSY_MS 200
#define CPU_STAT_KEY "usage_usec "

/* What the engine has done to the run, as far as requests tell. */
struct engine_actions {
	uint64_t kill_expected_ms; /* since when the runtime's SIGKILL has been awaited, or 0 */
	uint64_t stop_ms;          /* when it last sent the stop signal, or 0 */
	bool deleted;
};

/* The removal of the cgroup and the move to the history, after the exit. */
struct clean_up {
	struct helper helper;
	uint64_t since_ms, next_ms;
	bool tried;
};

/*
 * A container that has used no CPU time since the last check has not grown, thrashed or begun to exit. While
 * that lasts, one counter is read in place of the check.
 */
struct idle_meter {
	int cpu_time; /* the cgroup's counter */
	uint64_t cpu_time_used;
	uint64_t busy_ms;  /* when the counter was last seen to have moved */
	uint64_t until_ms; /* checks may be skipped before this; 0 if they may not */
};

struct watcher {
	struct host *host;
	struct run_lock lock;
	bool resumed; /* it took over from a watcher that died */
	uint64_t next_check_ms, stuck_since_ms;

	/* Gathered during a poll. */
	unsigned events;
	uint64_t new_oom_kills;

	struct engine_actions engine;
	struct idle_meter idle;
	struct clean_up finish;

	struct oom_monitor oom;
	struct escape_monitor escapes;
	struct stuck_monitor stuck;
	struct xid_monitor xids;
	struct gpu_idle_monitor gpu_idle;
	struct finding_monitor findings;
	struct announcer announcer;

	struct watched_run run; /* last, since it ends with the record */
};

static void open_idle_meter(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	const struct cgroup *cgroup = &run->termination.processes.cgroup;
	const struct cgroup_dir *v1 = cgroup_id_find(&run->record.cgroup, "cpuacct");
	cleanup_close int dir = v1 ? cgroup_dir_open(&run->record.cgroup, v1) : -1;

	watcher->idle.cpu_time = v1 ? file_open(dir, "cpuacct.usage", O_RDONLY)
	                            : file_open(cgroup->dirs[CGROUP_UNIFIED], "cpu.stat", O_RDONLY);
}

/* Reads the counter, and returns whether it is unchanged since the last reading. */
static bool cpu_time_stood_still(struct watcher *watcher)
{
	uint64_t before = watcher->idle.cpu_time_used, used;
	char text[sizeof(CPU_STAT_KEY "18446744073709551615")];
	const char *digits;

	file_reread(watcher->idle.cpu_time, text, sizeof(text));
	digits = skip_prefix(text, CPU_STAT_KEY) ?: text;
	used = watcher->idle.cpu_time_used = next_number(&digits, 10);
	if (used > 0 && used == before)
		return true;
	watcher->idle.busy_ms = watcher->run.now_ms;
	return false;
}

/* Whether the next check can be skipped if the counter still has not moved. */
static bool can_idle(const struct watcher *watcher)
{
	const struct watched_run *run = &watcher->run;
	struct task_status init;

	if (run->record.state != STATE_RUNNING || run->unsaved || oom_monitor_needs_polls(&watcher->oom))
		return false;
	/* In any other state, SIGKILL could be left pending without making init run. */
	return task_status_read(run->termination.processes.init.proc_dir, ".", &init) == 0 &&
	       init.state == 'S';
}

static bool is_still_idle(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;

	/* Left unread, a neighbour's OOM kill could later be taken for the container's. */
	if (!cpu_time_stood_still(watcher) || kernel_log_has_news(watcher->oom.watch.log.fd))
		return false;
	/* The v1 freezer stops a sleeper without waking it, and only the shim tells of a pause. */
	return run->integration->hosts_watcher || run->termination.processes.cgroup.v2[CGROUP_FREEZER] ||
	       !process_is_dying(&run->termination.processes.init);
}

static int arm(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	struct termination *termination = &run->termination;
	const struct record *record = &run->record;
	int r = termination_open(termination, run->store, record);

	if (r < 0)
		return r;
	/* Also for a stop that began before the limit, for another reason. */
	if (record->time_limit.host_deadline_ms && mode_enforces(&record->settings))
		termination->escalation.kill_by_ms =
			record->time_limit.host_deadline_ms + grace_at_host_limit_ms(&record->settings);
	run->epoll = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (run->epoll < 0)
		return run->epoll;
	r = watched_listen(run, watcher->lock.control, EPOLLIN);
	if (r == 0)
		r = watched_listen(run, termination->processes.init.pidfd, EPOLLIN);
	if (r == 0)
		r = watched_listen(run, termination->processes.cgroup.events, EPOLLPRI);
	return r < 0 ? r : oom_monitor_open(&watcher->oom, run);
}

/* Puts the escalation back where the record says that the last watcher left it. */
static void take_over(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	struct escalation *escalation = &run->termination.escalation;
	struct record *record = &run->record;

	watcher->resumed = true;
	if (record->state == STATE_EXITED)
		return;
	if (termination_is_alive(&run->termination))
		watched_note(run, STEP_REARM);
	if (run->termination.init_dead && record->initiator == INITIATOR_NONE &&
	    record->state == STATE_RUNNING)
		record->initiator = INITIATOR_RECOVERY;
	if (record_step(record, STEP_STOP) && !record_step(record, STEP_KILL))
		escalation_stop(escalation, now_ms(), record->settings.stop_grace_ms);
	else if (record->state != STATE_RUNNING || record->initiator != INITIATOR_NONE)
		escalation_kill(escalation, now_ms());
	escalation->stuck = record->state == STATE_STUCK;
}

/* The shim's loop has neither the settings nor a launcher, but is free to read the one and fork the other. */
static struct gpu_context open_gpu_context(struct gpu_idle_monitor *monitor)
{
	struct host *host = container_of(monitor, struct watcher, gpu_idle)->host;

	if (!host->confined) {
		host_open(host);
		host_open_launchers(host, HOST_NEEDS_IDLE_NVML);
	}
	return (struct gpu_context){ &host->store, &host->settings.gpu, &host->idle_nvml };
}

int watcher_open(struct host *host, const struct integration *integration, struct run_lock lock,
                 const struct record *record, bool takes_over, struct watcher **ret)
{
	static const struct integration none;
	struct watcher *watcher = pages_new(sizeof(*watcher));
	struct watched_run *run;
	int r;

	if (!watcher)
		return -ENOMEM;
	run = &watcher->run;
	run->store = &host->store;
	run->integration = integration ?: &none;
	run->epoll = watcher->xids.log = watcher->idle.cpu_time = -1;
	record_copy(&run->record, record);
	watcher->host = host;
	watcher->lock = lock;
	watcher->finish.helper = HELPER_NONE;
	watcher->gpu_idle = GPU_IDLE_MONITOR(run, open_gpu_context);
	watcher->announcer = (struct announcer){ .run = run, .oom = &watcher->oom };
	escape_monitor_open(&watcher->escapes, run);
	stuck_monitor_open(&watcher->stuck, run);
	r = arm(watcher);
	if (r < 0) {
		watcher_close(watcher);
		return r;
	}
	open_idle_meter(watcher);
	xid_monitor_open(&watcher->xids, run);
	finding_monitor_open(&watcher->findings, run);
	if (takes_over)
		take_over(watcher);
	else
		watched_note(run, STEP_START);
	*ret = watcher;
	return 0;
}

void watcher_take_log(struct watcher *watcher, int fd)
{
	announcer_take_log(&watcher->announcer, fd);
	/* A group kill would end such a log before the OOM could be written to it. */
	if (oom_monitor_prefers_group_kill(&watcher->oom) &&
	    !container_log_ends_with_init(&watcher->announcer.log, watcher->run.record.init.pid))
		oom_watch_set_group_kill(&watcher->oom.watch);
}

struct run_lock watcher_close(struct watcher *watcher)
{
	struct run_lock lock = watcher->lock;

	oom_monitor_close(&watcher->oom);
	stuck_monitor_close(&watcher->stuck);
	xid_monitor_close(&watcher->xids);
	gpu_idle_monitor_close(&watcher->gpu_idle);
	finding_monitor_close(&watcher->findings);
	announcer_close(&watcher->announcer);
	termination_close(&watcher->run.termination);
	close_fd(&watcher->finish.helper.fd);
	close_fd(&watcher->idle.cpu_time);
	close_fd(&watcher->run.epoll);
	pages_free(watcher, sizeof(*watcher));
	return lock;
}

void watcher_init_reaped(struct watcher *watcher, int wait_status)
{
	watcher->run.record.wait_status = wait_status;
	watcher->run.wake_ms = watcher->idle.until_ms = 0;
}

void watcher_exec_killed(struct watcher *watcher, pid_t pid)
{
	watcher->oom.killed_exec = pid;
}

static void set_initiator(struct watcher *watcher, enum initiator initiator, enum cause cause)
{
	struct watched_run *run = &watcher->run;
	struct record *record = &run->record;

	/* Clearing up after an init that ended by itself does not change why it ended. */
	if (mode_allows_kill(record) && (record->initiator != INITIATOR_NONE || run->init_ended))
		return;
	if (record->initiator != INITIATOR_NONE && initiator != INITIATOR_OPERATOR)
		return;
	record->initiator = initiator;
	record->cause = cause;
	run->unsaved = true;
	announcer_prepare_log(&watcher->announcer);
}

void watcher_request(struct watcher *watcher, struct request request)
{
	struct watched_run *run = &watcher->run;
	struct escalation *escalation = &run->termination.escalation;
	uint64_t now = now_ms();

	run->wake_ms = watcher->next_check_ms = watcher->idle.until_ms = 0;
	watcher->engine.deleted |= request.kind == REQUEST_DELETED || request.kind == REQUEST_LOST;
	run->unsaved |= request.kind == REQUEST_REWRITE;
	if (request.kind == REQUEST_UNSTICK)
		watched_note(run, STEP_UNSTICK);
	if (request.kind == REQUEST_OUTPUT_UNREAD)
		watched_note(run, STEP_OUTPUT_UNREAD);
	if (run->record.state == STATE_EXITED)
		return;
	switch (request.kind) {
	case REQUEST_STOP:
		set_initiator(watcher, INITIATOR_OPERATOR, CAUSE_KILLED);
		escalation_stop(escalation, now, request.grace_ms);
		break;
	case REQUEST_KILL:
		run->engine_killed = true;
		set_initiator(watcher, INITIATOR_ENGINE, CAUSE_KILLED);
		escalation_kill(escalation, now);
		break;
	case REQUEST_EXPECT_KILL:
		/* Killing first would have the runtime fail with "container not running". */
		set_initiator(watcher, INITIATOR_ENGINE, CAUSE_KILLED);
		watcher->engine.kill_expected_ms = watcher->engine.kill_expected_ms ?: now;
		break;
	case REQUEST_SIGNAL:
		run->engine_signals |= signal_bit((int)request.signal);
		/* Only noted: whether a kill follows is the engine's to decide. */
		if (!run->init_ended && is_stop_signal(&run->record, (int)request.signal)) {
			watched_note(run, STEP_ENGINE_STOP);
			watcher->engine.stop_ms = now;
		}
		break;
	case REQUEST_LOST:
		set_initiator(watcher, INITIATOR_RECOVERY, CAUSE_LOST);
		escalation_kill(escalation, now);
		break;
	case REQUEST_CANCEL:
		watched_note(run, STEP_CANCEL);
		break;
	case REQUEST_ORPHAN:
		watched_note(run, STEP_ORPHAN);
		break;
	default:
		break;
	}
}

static void await_expected_kill(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	struct termination *termination = &run->termination;
	uint64_t waited_ms = run->now_ms - MIN(run->now_ms, watcher->engine.kill_expected_ms);

	if (watcher->engine.kill_expected_ms == 0)
		return;
	if (waited_ms < EXPECTED_KILL_LIMIT_MS && !process_is_dying(&termination->processes.init)) {
		termination->killed_init = true;
		watched_wake_by(run, run->now_ms + backoff_ms(waited_ms, 50));
		return;
	}
	watcher->engine.kill_expected_ms = 0;
	escalation_kill(&termination->escalation, run->now_ms);
}

static void check_time_limit(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	const struct record *record = &run->record;
	uint64_t stop_ms = time_limit_stop_ms(&record->time_limit, record->settings.extra_grace_ms);
	struct escalation *escalation = &run->termination.escalation;

	if (run->init_ended || record->state != STATE_RUNNING || watched_has_noted(run, STEP_TIMEOUT))
		return;
	if (run->now_ms < stop_ms) {
		watched_wake_by(run, stop_ms);
		return;
	}
	/* Even if this check is late, the run gets the host's whole grace period. */
	escalation->kill_by_ms =
		MAX(escalation->kill_by_ms, run->now_ms + grace_at_host_limit_ms(&record->settings));
	watched_note(run, STEP_TIMEOUT);
	watched_apply_policy(run, OOM_POLICY_STOP, CAUSE_TIMEOUT);
	/* Before the signal, since the log's reader may exit with init. */
	announcer_prepare_log(&watcher->announcer);
}

static void check_memory(struct watcher *watcher, bool periodic)
{
	struct oom_news news = oom_monitor_poll(&watcher->oom, periodic);

	watcher->new_oom_kills += news.kills;
	if (news.out_of_memory)
		watcher->events |= WATCHER_OOM;
	announcer_take_oom_news(&watcher->announcer, &news);
}

static void run_stuck_program(struct watcher *watcher)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_close int input = memfd_create("why", MFD_CLOEXEC);
	struct host *host = watcher->host;

	host_open_launchers(host, HOST_NEEDS_STUCK_PROGRAM);
	/* After a failure the next poll tries again. */
	if (input >= 0 && json_write(report_json(&arena, &watcher->run.record), NULL, input) == 0 &&
	    lseek(input, 0, SEEK_SET) == 0 && launcher_run(&host->stuck_program, input, -1) == 0)
		watched_note(&watcher->run, STEP_STUCK_PROGRAM);
	if (!host->confined)
		launcher_close(&host->stuck_program);
}

static void check_stuck(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	const struct watcher_settings *settings = &watcher->host->settings.watcher;
	uint64_t due_ms;

	if (stuck_monitor_poll(&watcher->stuck, settings->unstick == UNSTICK_OWN))
		watcher->events |= WATCHER_ABANDONED;
	if (run->record.state != STATE_STUCK)
		return;
	watcher->stuck_since_ms = watcher->stuck_since_ms ?: run->now_ms;
	due_ms = watcher->stuck_since_ms + settings->stuck_program_delay_ms;
	if (!settings->stuck_program[0] || watched_has_noted(run, STEP_STUCK_PROGRAM))
		return;
	/* The program reads the record, so it waits until this poll's steps are in it. */
	if (run->now_ms < due_ms || run->new_steps)
		watched_wake_by(run, due_ms);
	else
		run_stuck_program(watcher);
}

/* A step enters a record once, so each of these counts once for a run. */
static void count_step(const struct watcher *watcher, enum step_kind kind)
{
	struct store *store = &watcher->host->store;

	if (kind == STEP_STUCK ||
	    (kind == STEP_CGROUP_BUSY && !record_step(&watcher->run.record, STEP_STUCK)))
		counter_add(store, COUNTER_FAILED_DESTROYS, 1);
	else if (kind == STEP_ORPHAN)
		counter_add(store, COUNTER_FAILED_ORPHANS, 1);
	else if (kind == STEP_FREEZE_TIMEOUT)
		counter_add(store, COUNTER_FREEZER_TIMEOUTS, 1);
	else if (kind == STEP_LIFT_CPU_QUOTA)
		counter_add(store, COUNTER_CPU_QUOTA_LIFTS, 1);
}

/* Puts what a poll gathered into the record, the counters, the logs and the events. */
static void flush(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;

	/* These are announced even if the record has them already, or is full. */
	uint64_t announced = run->new_steps & (step_bit(STEP_START) | step_bit(STEP_OOM) |
	                                       step_bit(STEP_OOM_WARNING) | step_bit(STEP_CANNOT_WARN) |
	                                       step_bit(STEP_GPU_ERROR) | step_bit(STEP_GPU_IDLE));

	if (watcher->new_oom_kills > 0 || (announced & step_bit(STEP_START)))
		counter_add(run->store, COUNTER_OOM_KILLS, watcher->new_oom_kills);
	if (announced & step_bit(STEP_OOM_WARNING))
		counter_add(run->store, COUNTER_OOM_WARNINGS, 1);
	for (enum step_kind kind = 0; run->new_steps && kind < STEP_KINDS; kind++)
		if ((run->new_steps & step_bit(kind)) && record_add_step(&run->record, kind)) {
			count_step(watcher, kind);
			announced |= step_bit(kind);
		}
	announcer_flush(&watcher->announcer, announced);
	run->unsaved |= (announced & ~step_bit(STEP_START)) != 0;
	run->new_steps = run->new_findings = 0;
	watcher->new_oom_kills = 0;
	/* If this fails, every later poll tries again; but never while a helper is removing the file. */
	if (run->unsaved && !helper_is_running(&watcher->finish.helper))
		run->unsaved = run_lock_save(&watcher->lock, &run->record) < 0;
}

static void record_exit(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	struct termination *termination = &run->termination;
	struct record *record = &run->record;

	/* Read again, since an OOM kill may have ended the last process after the earlier reading. */
	check_memory(watcher, false);
	if (watcher->oom.undecided)
		return;
	watched_note(run, STEP_EXIT);
	if (record->wait_status < 0)
		record->wait_status = MAX(process_wait_status(&termination->processes.init), -1);
	if (record->wait_status < 0 &&
	    (termination->killed_init || record->oom.victim_pid == record->init.pid))
		record->wait_status = SIGKILL;
	record->cause = exit_cause(record, oom_monitor_kill_is_recent(&watcher->oom));
	if (watcher->engine.stop_ms && exit_answers_stop(record, run->now_ms - watcher->engine.stop_ms)) {
		record->initiator = INITIATOR_ENGINE;
		record->cause = CAUSE_KILLED;
	}
	/* Init exited before the kill, but the run must still not pass as a success. */
	if (run->integration->reports_exit && record->wait_status == 0 &&
	    record->initiator == INITIATOR_POLICY && record->cause == CAUSE_OOM &&
	    record->settings.oom_policy == OOM_POLICY_KILL)
		watched_note(run, STEP_FAIL_EXIT);
	record->state = STATE_EXITED;
	watcher->events |= WATCHER_EXITED;
	if (record->gpus[0]) {
		gpu_release(run->store, &record->run);
		watched_note(run, STEP_RELEASE);
	}
	finding_monitor_poll(&watcher->findings, false);
	stuck_monitor_close(&watcher->stuck);
	oom_watch_close(&watcher->oom.watch);
	termination_close(termination);
}

static bool cgroup_is_ours(const struct watcher *watcher)
{
	const struct record *record = &watcher->run.record;

	return !boot_is_earlier(record->boot_id) &&
	       !cgroup_owner_changed(watcher->run.store, &record->cgroup, &record->run);
}

/* A pause can land after the kill's last thaw, and runc will not delete a frozen cgroup, empty or not. */
static void thaw_empty_cgroup(const struct watcher *watcher)
{
	struct cgroup cgroup;

	if (!cgroup_is_ours(watcher) || cgroup_open(&cgroup, &watcher->run.record.cgroup) < 0)
		return;
	if (!cgroup_is_populated(&cgroup))
		cgroup_thaw(&cgroup);
	cgroup_close(&cgroup);
}

/* The live record goes last, so whoever finds it gone knows that everything else was done. */
static bool archive(struct watcher *watcher)
{
	struct store *store = &watcher->host->store;
	const struct record *record = &watcher->run.record;
	struct run_lock files = { .dir = dup(watcher->lock.dir), .control = -1 };
	bool done = true;

	for (uint64_t began = now_ms();
	     done && cgroup_is_ours(watcher) && cgroup_remove(&record->cgroup) < 0;) {
		done = now_ms() - began < BRIEFLY_BUSY_MS;
		sleep_ms(backoff_ms(now_ms() - began, 50));
	}
	/* Release again, in case an earlier watcher died after recording the exit. */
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
	close_other_fds(NULL, 0); /* the watcher takes this for the helper's end */
	host_trim_history(watcher->host);
}

static void after_attempt(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	const struct record *record = &run->record;

	if (!live_exists(run->store, &record->run)) {
		watcher->events |= WATCHER_FINISHED;
		watcher->finish.next_ms = NEVER;
		return;
	}
	if (cgroup_is_ours(watcher) && cgroup_exists(&record->cgroup)) {
		watched_note(run, STEP_CGROUP_BUSY);
		flush(watcher);
	}
	watcher->finish.next_ms =
		run->now_ms + backoff_ms(run->now_ms - watcher->finish.since_ms, 2 * SECOND_MS);
}

static void clean_up(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	struct helper *helper = &watcher->finish.helper;

	if (watcher->finish.since_ms == 0) {
		watcher->finish.since_ms = run->now_ms;
		watcher->finish.next_ms = run->integration->reports_delete ? NEVER : run->now_ms + LINGER_MS;
	}
	if (!watcher->finish.tried && (watcher->engine.deleted || watcher->resumed))
		watcher->finish.next_ms = 0;
	if (!watcher->engine.deleted)
		thaw_empty_cgroup(watcher);

	if (helper_collect(helper)) {
		after_attempt(watcher);
	} else if (!helper_is_running(helper) && run->now_ms >= watcher->finish.next_ms) {
		watcher->finish.tried = true;
		if (watched_start_helper(run, helper, ARCHIVE_LIMIT_MS, archive_and_trim, watcher,
		                         watcher->lock.dir) < 0) {
			/* A detached watcher may block. The shim's loop must wait until it can fork. */
			if (!run->integration->hosts_watcher)
				archive(watcher);
			after_attempt(watcher);
		}
	}
	watched_wake_by(run, helper_is_running(helper) ? helper->deadline_ms : watcher->finish.next_ms);
}

static void release_memory(void *termination)
{
	termination_release_memory(termination, false);
}

static void check(struct watcher *watcher, bool periodic)
{
	struct watched_run *run = &watcher->run;
	struct termination *termination = &run->termination;
	struct record *record = &run->record;
	struct helper helper = HELPER_NONE;
	uint64_t steps;

	/* First, because init's parent is about to reap it, after which its status is gone. */
	if (!run->init_ended && process_is_dead(&termination->processes.init)) {
		run->init_ended = true;
		if (record->wait_status < 0)
			record->wait_status = MAX(process_wait_status(&termination->processes.init), -1);
	}
	check_memory(watcher, periodic);
	check_time_limit(watcher);
	await_expected_kill(watcher);
	escape_monitor_poll(&watcher->escapes, periodic);
	steps = termination_step(termination, run->now_ms, periodic);
	if (steps & step_bit(STEP_LEFTOVERS))
		COPY(record->leftovers, termination->leftovers);
	/* Being stuck is noted once the survivors are examined, and the exit once its cause is known. */
	run->new_steps |= steps & ~(step_bit(STEP_STUCK) | step_bit(STEP_EXIT));
	if (termination->escalation.phase == ESCALATION_GONE) {
		record_exit(watcher);
		return;
	}
	if (steps & step_bit(STEP_RELEASE_MEMORY))
		watched_start_helper(run, &helper, RELEASE_MEMORY_LIMIT_MS, release_memory, termination,
		                     termination->processes.cgroup.dirs[CGROUP_MEMBERS]);
	close_fd(&helper.fd);
	if (record->state == STATE_RUNNING && termination->escalation.phase != ESCALATION_IDLE) {
		record->state = STATE_STOPPING;
		run->unsaved = true;
	}
	check_stuck(watcher);
	oom_monitor_sample(&watcher->oom, periodic);
	finding_monitor_poll(&watcher->findings, periodic);
	watched_wake_by(run, termination->escalation.next_ms);
	if (termination->processes.init.pidfd < 0 && !run->init_ended)
		watched_wake_by(run, run->now_ms + POLL_WITHOUT_PIDFD_MS);
}

/* All watchers check at the same instants, so that an idle host wakes once for all of them. */
static void schedule_check(struct watcher *watcher)
{
	uint64_t interval_ms = MAX(watcher->run.record.settings.check_interval_ms, 1);

	watcher->next_check_ms = (watcher->run.now_ms / interval_ms + 1) * interval_ms;
}

bool watcher_skip_poll(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;

	run->now_ms = now_ms();
	if (run->now_ms >= watcher->idle.until_ms || !is_still_idle(watcher))
		return false;
	schedule_check(watcher);
	run->wake_ms = MIN(watcher->next_check_ms, watcher->idle.until_ms);
	return true;
}

unsigned watcher_poll(struct watcher *watcher)
{
	struct watched_run *run = &watcher->run;
	struct epoll_event events[8];
	struct request request;
	bool periodic, stood_still;

	if (epoll_wait(run->epoll, events, ARRAY_SIZE(events), 0) != 0)
		while (run_lock_receive(&watcher->lock, &request))
			watcher_request(watcher, request);
	watcher->events = 0;
	run->now_ms = now_ms();
	periodic = run->now_ms >= watcher->next_check_ms;
	if (periodic)
		schedule_check(watcher);
	stood_still = periodic && cpu_time_stood_still(watcher);
	run->wake_ms = NEVER;
	if (run->record.state != STATE_EXITED)
		check(watcher, periodic);
	else if (!watcher->finish.tried)
		finding_monitor_poll(&watcher->findings, periodic);
	if (periodic)
		oom_monitor_note_idle(&watcher->oom, watcher->idle.busy_ms);
	xid_monitor_poll(&watcher->xids);
	gpu_idle_monitor_poll(&watcher->gpu_idle, &watcher->host->idle_nvml);
	flush(watcher);
	if (run->record.state == STATE_EXITED && !watcher->findings.awaits_helper)
		clean_up(watcher);
	watcher->idle.until_ms = stood_still && can_idle(watcher) ? run->wake_ms : 0;
	/* A skipped check needs none of the stack that this one used. */
	if (watcher->idle.until_ms)
		memory_trim();
	watched_wake_by(run, watcher->next_check_ms);
	return watcher->events;
}

int watcher_fd(const struct watcher *watcher)
{
	return watcher->run.epoll;
}

uint64_t watcher_wake_ms(const struct watcher *watcher)
{
	return watcher->run.wake_ms;
}

const struct record *watcher_record(const struct watcher *watcher)
{
	return &watcher->run.record;
}

bool watcher_holds_exit(const struct watcher *watcher)
{
	return watcher->run.record.state != STATE_EXITED && mode_enforces(&watcher->run.record.settings);
}

bool watcher_init_is_ending(const struct watcher *watcher)
{
	return watcher->run.engine_killed || process_is_dying(&watcher->run.termination.processes.init);
}

bool watcher_is_archiving(const struct watcher *watcher)
{
	return helper_is_running(&watcher->finish.helper);
}

bool watcher_warns_of_oom(const struct watcher *watcher)
{
	return watcher->oom.warning;
}

pid_t watcher_guard_pid(const struct watcher *watcher)
{
	return watcher->oom.warning ? oom_warning_guard_pid(watcher->oom.warning) : 0;
}
