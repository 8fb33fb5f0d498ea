/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/monitor.h"

#include <signal.h>
#include <sys/epoll.h>

#include "oom/usage.h"
#include "sys/clock.h"

/* An exit this soon after an OOM kill is attributed to it. */
#define RECENT_MS (2 * SECOND_MS)
/* From reaching the limit, the kernel has chosen its victim by then. */
#define VICTIM_CHOICE_MS 250
#define ANCESTORS_MAX 32
/* Each change rewrites the record, so a shorter idle time is not noted. */
#define IDLE_NOTED_MS (2 * SECOND_MS)

/* Whether an OOM kill will now begin the kill of the whole container. */
static bool oom_policy_kills(const struct record *record)
{
	return record->settings.oom_policy == OOM_POLICY_KILL && mode_enforces(&record->settings) &&
	       record->initiator == INITIATOR_NONE;
}

/* The shim can correct an exit code itself, and its autopsy is better without the group kill. */
bool oom_monitor_prefers_group_kill(const struct oom_monitor *monitor)
{
	return oom_policy_kills(&monitor->run->record) && !monitor->run->integration->reports_exit;
}

/*
 * Keeps a script from going on to `exit 0` during the autopsy. A SIGKILL would end the PID namespace and the
 * log, and so the evidence. A job has neither to lose, and its shell would take a stop for Ctrl-Z.
 */
static void halt_init(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;
	struct termination *termination = &run->termination;

	if (run->record.integration != INTEGRATION_JOB) {
		process_signal(&termination->processes.init, SIGSTOP);
	} else if (!process_is_dying(&termination->processes.init)) {
		termination->killed_init = process_signal(&termination->processes.init, SIGKILL) == 0;
		/* Now, or the autopsy would take this SIGKILL for the kernel's. */
		watched_apply_policy(run, OOM_POLICY_KILL, CAUSE_OOM);
	}
}

/* v2 counts an event only as it calls the OOM killer, whose kill would come during the autopsy. */
static void halt_init_at_limit(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;
	const struct oom_watch *watch = &monitor->watch;

	if (!watch->v2 || watch->log.sets_group || !oom_policy_kills(&run->record) ||
	    run->record.integration == INTEGRATION_JOB || run->integration->reports_exit)
		return;
	halt_init(monitor);
	monitor->resume_ms = run->oom_kill_due_ms;
}

/* Undoes halt_init_at_limit(), since the OOM killer may find no victim. */
static void resume_init_if_due(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;

	if (monitor->resume_ms == 0)
		return;
	if (run->now_ms < monitor->resume_ms) {
		watched_wake_by(run, monitor->resume_ms);
		return;
	}
	monitor->resume_ms = 0;
	if (run->record.initiator != INITIATOR_POLICY)
		process_signal(&run->termination.processes.init, SIGCONT);
}

static void apply_oom_policy(struct oom_monitor *monitor, enum step_kind kind, struct oom_news *news)
{
	struct watched_run *run = monitor->run;
	struct record *record = &run->record;
	enum initiator before = record->initiator;

	news->out_of_memory = true;
	watched_apply_policy(run, record->settings.oom_policy, CAUSE_OOM);
	if (record->initiator != before && !run->init_ended)
		news->ending_step = kind;
}

static pid_t victim_host_pid(const struct record *record)
{
	const struct process_use *listed = largest_victim(&record->autopsy.processes);

	return record->oom.victim_pid ?: (listed ? listed->host_pid : 0);
}

/* Init adopts every orphan, so only an exec's chain of parents leaves the PID namespace without init. */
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

/* The victim's status is read only once it has freed its memory; see oom/usage.h. */
static bool trace_victim(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;
	pid_t pid = monitor->untraced_victim;

	if (process_has_memory(pid)) {
		watched_wake_by(run, run->now_ms + backoff_ms(run->now_ms - monitor->killed_ms, 100));
		return false;
	}
	monitor->untraced_victim = 0;
	return descends_from_exec(pid, &run->termination.processes.init);
}

/* Where the victim's pid is unknown, an exec that dies of a SIGKILL that was not ours is taken for it. */
static bool killed_exec_is_victim(const struct oom_monitor *monitor)
{
	const struct watched_run *run = monitor->run;
	pid_t exec = monitor->killed_exec, victim = victim_host_pid(&run->record);

	return exec && (victim ? victim == exec
	                       : run->record.initiator == INITIATOR_NONE &&
	                                 !process_is_dying(&run->termination.processes.init));
}

static void check_victim_origin(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;

	if (!oom_monitor_kill_is_recent(monitor) || run->record.oom.victim_from_exec)
		return;
	if (killed_exec_is_victim(monitor) || (monitor->untraced_victim && trace_victim(monitor)))
		run->record.oom.victim_from_exec = run->unsaved = true;
}

static void check_kills(struct oom_monitor *monitor, struct oom_news *news)
{
	struct watched_run *run = monitor->run;
	struct record *record = &run->record;
	struct oom_events fresh = oom_watch_read(&monitor->watch, &record->oom, run->now_ms);

	monitor->undecided = fresh.undecided;
	run->unsaved |= fresh.at_limit;
	watched_wake_by(run, fresh.next_ms);
	if (fresh.kills == 0) {
		/* The kernel is choosing a victim, or only failing allocations, perhaps in a storm. */
		if (fresh.at_own_limit && !oom_monitor_kill_is_recent(monitor) &&
		    wall_age_ms(record->autopsy.at_ms) >= SECOND_MS) {
			run->oom_kill_due_ms = run->now_ms + VICTIM_CHOICE_MS;
			halt_init_at_limit(monitor);
			sampler_take_autopsy(&monitor->sampler);
			news->at_limit = true;
		}
		return;
	}
	if (!fresh.only_nested && oom_policy_kills(record))
		halt_init(monitor);
	sampler_take_oom_autopsy(&monitor->sampler, fresh.kills);
	/* Two kills close together are likely to be followed by a third, and a victim can be slow to exit. */
	run->oom_kill_due_ms =
		oom_monitor_kill_is_recent(monitor) || process_has_memory(victim_host_pid(record))
			? run->now_ms + VICTIM_CHOICE_MS
			: 0;
	monitor->killed_ms = run->now_ms;
	monitor->untraced_victim = record->own_pid_namespace ? victim_host_pid(record) : 0;
	record->oom.killed_at_ms = wall_ms();
	record->oom.idle_since_ms = 0;
	record->oom.victim_from_exec = false;
	check_victim_origin(monitor);
	news->kills = fresh.kills;
	watched_note(run, STEP_OOM);
	if (monitor->watch.log.group_killed) {
		run->termination.killed_init = true;
		watched_note(run, STEP_KILL);
	}
	if (!fresh.only_nested)
		apply_oom_policy(monitor, STEP_OOM, news);
}

static void check_hang(struct oom_monitor *monitor, struct oom_news *news)
{
	struct watched_run *run = monitor->run;
	struct record *record = &run->record;
	uint64_t due_ms;

	if (!monitor->watch.hanging || watched_has_noted(run, STEP_OOM_HANG)) {
		monitor->hanging_ms = 0;
		return;
	}
	monitor->hanging_ms = monitor->hanging_ms ?: run->now_ms;
	due_ms = monitor->hanging_ms + record->settings.stuck_timeout_ms;
	if (run->now_ms < due_ms) {
		watched_wake_by(run, due_ms);
		return;
	}
	oom_watch_note_hang(&monitor->watch, &record->oom);
	sampler_take_autopsy(&monitor->sampler);
	watched_note(run, STEP_OOM_HANG);
	apply_oom_policy(monitor, STEP_OOM_HANG, news);
}

/* A run's own thrash_timeout and grace together may take as long as the host's. */
static void limit_thrashing(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;
	const struct run_settings *settings = &run->record.settings;
	struct escalation *escalation = &run->termination.escalation;
	uint64_t left_ms = settings->host_thrash_timeout_ms - settings->thrash_timeout_ms;

	if (settings->host_thrash_timeout_ms > 0)
		escalation->kill_by_ms =
			MIN(escalation->kill_by_ms, run->now_ms + left_ms + grace_at_host_limit_ms(settings));
}

static void check_thrashing(struct oom_monitor *monitor)
{
	struct watched_run *run = monitor->run;
	const struct run_settings *settings = &run->record.settings;
	struct thrash_meter *meter = &monitor->thrash;
	enum initiator before = run->record.initiator;

	/* A requested check can come too soon after the last one to measure a stall. */
	if (settings->thrash_timeout_ms == 0 ||
	    run->now_ms - meter->sampled_ms < settings->check_interval_ms / 2 ||
	    watched_has_noted(run, STEP_THRASH))
		return;
	if (!thrash_meter_sample(meter, run->now_ms,
	                         cgroup_memory_stall_us(&run->termination.processes.cgroup),
	                         settings->thrash_timeout_ms))
		return;
	sampler_take_autopsy(&monitor->sampler);
	watched_note(run, STEP_THRASH);
	watched_apply_policy(run, OOM_POLICY_STOP, CAUSE_THRASH);
	if (run->record.initiator != before)
		limit_thrashing(monitor);
}

struct oom_news oom_monitor_poll(struct oom_monitor *monitor, bool periodic)
{
	struct oom_news news = { .ending_step = STEP_KINDS };

	if (monitor->warning) {
		/* A stall that our own throttle caused is not thrashing. */
		if (monitor->run->record.warnings.throttle.bytes > 0)
			monitor->thrash.sampled_ms = 0;
		oom_warning_poll(monitor->warning, periodic);
	}
	check_kills(monitor, &news);
	if (monitor->run->termination.init_dead)
		sampler_read_peak(&monitor->sampler);
	resume_init_if_due(monitor);
	check_victim_origin(monitor);
	monitor->killed_exec = 0;
	check_hang(monitor, &news);
	if (periodic)
		check_thrashing(monitor);
	return news;
}

void oom_monitor_sample(struct oom_monitor *monitor, bool periodic)
{
	sampler_poll(&monitor->sampler, periodic);
}

int oom_monitor_open(struct oom_monitor *monitor, struct watched_run *run)
{
	struct oom_watch *watch = &monitor->watch;
	int r;

	monitor->run = monitor->sampler.run = run;
	monitor->sampler.watch = watch;
	r = oom_watch_open(watch, &run->termination.processes.cgroup, run->record.init.pid, &run->record.oom);
	if (r < 0)
		return r;
	r = watch->v2 ? watched_listen(run, watch->counters, EPOLLPRI)
	              : watched_listen(run, watch->notifier, EPOLLIN);
	if (r < 0)
		return r;
	return oom_warning_open(run, &monitor->sampler, &monitor->warning);
}

void oom_monitor_close(struct oom_monitor *monitor)
{
	if (monitor->watch.cgroup)
		oom_watch_close(&monitor->watch);
	oom_warning_close(monitor->warning);
	sampler_close(&monitor->sampler);
}

bool oom_monitor_kill_is_recent(const struct oom_monitor *monitor)
{
	return monitor->killed_ms > 0 && monitor->run->now_ms - monitor->killed_ms < RECENT_MS;
}

bool oom_monitor_expects_oom(const struct oom_monitor *monitor)
{
	return monitor->watch.own_limit_bytes > 0 || monitor->sampler.seen ||
	       monitor->run->record.oom.events > 0;
}

void oom_monitor_note_idle(struct oom_monitor *monitor, uint64_t busy_ms)
{
	struct watched_run *run = monitor->run;
	struct oom_facts *oom = &run->record.oom;
	uint64_t since_ms = MAX(busy_ms, monitor->killed_ms);

	if (oom->kills == 0 || run->record.state != STATE_RUNNING || run->now_ms - since_ms < IDLE_NOTED_MS)
		since_ms = 0;
	run->unsaved |= oom->idle_since_ms != since_ms;
	oom->idle_since_ms = since_ms;
}

bool oom_monitor_needs_polls(const struct oom_monitor *monitor)
{
	const struct record *record = &monitor->run->record;

	/* A limit can be reached, and a stall go on, while no process of the container runs. */
	if (monitor->warning || record->settings.thrash_timeout_ms > 0)
		return true;
	/* The idle time after a kill has yet to be noted. */
	return record->oom.kills > 0 && record->oom.idle_since_ms == 0;
}
