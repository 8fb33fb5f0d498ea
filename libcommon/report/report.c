/* SPDX-License-Identifier: Apache-2.0 */
#include "report/report.h"

#include <sys/wait.h>

#include "gpu/errors.h"
#include "oom/messages.h"
#include "run/exit_cause.h"

void report_time_limit(struct text *text, const struct time_limit *limit)
{
	text_addf(text, "%s (%s)", FORMAT_DURATION(limit->length_ms),
	          CHOICE_NAME(TIME_LIMIT_NAMES, limit->source));
}

static void add_timeout(struct text *text, const struct record *record)
{
	const struct time_limit *limit = &record->time_limit;
	uint64_t stop_ms = time_limit_stop_ms(limit, record->settings.extra_grace_ms);

	if (limit->source == LIMIT_GPU_IDLE)
		text_add(text, "somebody was waiting, and it had left its GPUs idle for ");
	else if (stop_ms < limit->deadline_ms)
		text_addf(text, "it came within %s of its time limit of ",
		          FORMAT_DURATION(limit->deadline_ms - stop_ms));
	else
		text_add(text, "it reached its time limit of ");
	report_time_limit(text, limit);
}

static void add_exit(struct text *text, const struct record *record)
{
	int status = record->wait_status;

	if (status < 0)
		text_add(text, "exited with a code that quietus did not see");
	else if (WIFSIGNALED(status) && sigabbrev_np(WTERMSIG(status)))
		text_addf(text, "was ended by SIG%s", sigabbrev_np(WTERMSIG(status)));
	else
		text_addf(text, "exited with code %d", exit_code_of(status));
}

static void add_consequence(struct text *text, const struct record *record, bool ongoing)
{
	/* An OOM can be logged just before the signal is sent. */
	bool signal_due = record->state == STATE_RUNNING && record->cause == CAUSE_OOM;

	if (record->initiator != INITIATOR_POLICY)
		return;
	if (record_step(record, STEP_STOP) || (signal_due && record->settings.oom_policy == OOM_POLICY_STOP))
		text_addf(text, ", so quietus %s the %s", ongoing ? "is stopping" : "stopped",
		          record_noun(record));
	else if (record_step(record, STEP_KILL) || signal_due)
		text_addf(text, ", so quietus killed the whole %s", record_noun(record));
}

void report_cause(struct text *text, const struct record *record, enum cause cause, bool ongoing)
{
	if (cause == CAUSE_OOM) {
		report_out_of_memory(text, record);
	} else if (cause == CAUSE_THRASH) {
		report_thrashing(text, record, ongoing);
	} else {
		text_add(text, "Out of time: ");
		add_timeout(text, record);
	}
	add_consequence(text, record, ongoing);
}

static void add_early_exit(struct text *text, const struct record *record)
{
	if (record->initiator == INITIATOR_POLICY && record->cause == CAUSE_OOM &&
	    record->settings.oom_policy == OOM_POLICY_KILL && record->wait_status == 0)
		text_addf(text, "; its %s had already exited with code 0%s", record_init_noun(record),
		          record_step(record, STEP_FAIL_EXIT) ? ", which was reported as 137" : "");
}

static void add_engine_end(struct text *text, const struct record *record)
{
	if (!record_step(record, STEP_ENGINE_STOP)) {
		text_add(text, "Killed at the engine's request");
	} else if (record->state == STATE_EXITED && record_exit_code(record) != 128 + SIGKILL) {
		text_add(text, "Stopped at the engine's request: its init ");
		add_exit(text, record);
	} else {
		text_add(text, "Killed at the engine's request, after its stop signal had not ended it");
	}
}

static bool record_never_started(const struct record *record)
{
	return record->integration == INTEGRATION_JOB && record->state == STATE_EXITED &&
	       !record_step(record, STEP_START);
}

static void add_end(struct text *text, const struct record *record)
{
	if (record->cause == CAUSE_OOM || record->cause == CAUSE_THRASH || record->cause == CAUSE_TIMEOUT) {
		report_cause(text, record, record->cause, false);
		add_early_exit(text, record);
	} else if (record->cause == CAUSE_LOST) {
		text_add(text,
		         record->initiator == INITIATOR_RECOVERY
		                 ? "Lost: its supervisor died first, so nothing saw how the container ended"
		                 : "Lost: quietus had no usable record of the container when it ended");
	} else if (record->initiator == INITIATOR_POLICY && record_step(record, STEP_LEFT_CGROUP)) {
		text_add(text, "Killed: ");
		report_step(text, record, STEP_LEFT_CGROUP);
	} else if (record->initiator == INITIATOR_OPERATOR) {
		text_addf(text, "%s by %s`quietus kill`",
		          record_step(record, STEP_KILL) ? "Killed" : "Stopped",
		          record_step(record, STEP_CANCEL) ? "an administrator's " : "");
	} else if (record->cause == CAUSE_KILLED && record->initiator == INITIATOR_ENGINE) {
		add_engine_end(text, record);
	} else if (record_never_started(record)) {
		text_add(text, "It did not run: it ");
		if (record->wait_status < 0)
			text_add(text, "was killed");
		else
			add_exit(text, record);
		text_add(text, " while it waited for GPUs");
	} else if (record->state != STATE_EXITED) {
		text_addf(text, "Its %s has begun to exit", record_init_noun(record));
	} else {
		text_addf(text, "Its %s ", record_init_noun(record));
		add_exit(text, record);
	}
}

static const struct survivor *chief_survivor(const struct record *record)
{
	const struct survivors *survivors = &record->survivors;

	/* A survivor without a remedy is only waiting for another. */
	for (unsigned i = 0; i < survivors->count; i++)
		if (survivors->list[i].remedy[0])
			return &survivors->list[i];
	return survivors->count > 0 ? &survivors->list[0] : NULL;
}

static void add_survivor(struct text *text, const struct record *record)
{
	const struct survivor *survivor = chief_survivor(record);

	if (survivor)
		text_addf(text, "'%s' (host pid %d) cannot die: %s", survivor->comm, survivor->pid,
		          survivor->reason);
	else
		text_add(text, "a process cannot die, and could not be examined");
}

void report_message(struct text *text, const struct record *record)
{
	if (record->state == STATE_RUNNING)
		text_add(text, "Running");
	else
		add_end(text, record);
	if (record->cause != CAUSE_OOM && (record->oom.kills > 0 || record_step(record, STEP_OOM_HANG)))
		report_outlived_oom(text, record);
	if (record->warnings.count > 0) {
		text_add(text, "; as a warning, quietus had ");
		report_warning(text, record);
	}
	if (report_gravest_gpu_step(record) != STEP_KINDS) {
		text_add(text, "; ");
		report_gpu_error(text, record, report_gravest_gpu_step(record));
	}
	if (record->state == STATE_STUCK) {
		text_add(text, ", but ");
		add_survivor(text, record);
	} else if (record->state == STATE_STOPPING) {
		text_add(text, "; it is on its way out");
	}
	text_add(text, ".");
}

void report_step(struct text *text, const struct record *record, enum step_kind kind)
{
	static const char phrases[STEP_KINDS][72] = {
		[STEP_START] = "began to watch it",
		[STEP_THRASH] = "found it stalled on memory for longer than thrash_timeout",
		[STEP_WOULD_KILL] = "would have killed it, but only observes",
		[STEP_WOULD_STOP] = "would have stopped it, but only observes",
		[STEP_ENGINE_STOP] = "saw the engine send its stop signal",
		[STEP_CANCEL] = "told its owner that an administrator had cancelled it",
		[STEP_LEFTOVERS] = "found that its command had left running: ",
		[STEP_STOP] = "sent its stop signal",
		[STEP_CORE_DUMP] = "waited for a core dump",
		[STEP_KILL] = "sent SIGKILL to every process",
		[STEP_FREEZE] = "froze it for a sweep",
		[STEP_FREEZE_TIMEOUT] = "gave up on the freezer, and went on without it",
		[STEP_THAW] = "thawed its cgroups",
		[STEP_LIFT_CPU_QUOTA] = "lifted its CPU quota",
		[STEP_ENABLE_OOM_KILLER] = "enabled its OOM killer again",
		[STEP_RELEASE_MEMORY] = "asked the kernel to free its memory early",
		[STEP_UNSTICK] = "aborted a dead mount that it was waiting on",
		[STEP_OUTPUT_UNREAD] = "found the engine neither reading its output nor deleting it",
		[STEP_QUARANTINE] = "quarantined its GPUs: ",
		[STEP_STUCK_PROGRAM] = "ran stuck_program",
		[STEP_ABANDON] = "told the engine that it had exited, and kept watching",
		[STEP_ORPHAN] = "counted it as an orphan that recovery could not finish",
		[STEP_REARM] = "took over from a supervisor that had died",
		[STEP_MOVE_BACK] = "moved a process back that had left the job's cgroup",
		[STEP_LEFT_CGROUP] = "its command moved to another cgroup, out of the job's limits",
		[STEP_FAIL_EXIT] = "gave the engine the exit code 137, since oom_policy is kill",
		[STEP_EXIT] = "saw the last process go; init ",
		[STEP_RELEASE] = "released its GPUs: ",
		[STEP_CGROUP_BUSY] = "could not remove its empty cgroup, and keeps trying",
	};

	text_add(text, phrases[kind]);
	if (kind == STEP_OOM || kind == STEP_OOM_HANG)
		report_oom(text, record);
	else if (kind == STEP_OOM_WARNING || kind == STEP_WOULD_WARN)
		report_warning(text, record);
	else if (kind == STEP_CANNOT_WARN)
		report_cannot_warn(text, record);
	else if (kind == STEP_GPU_ERROR || kind == STEP_GPU_FAULT)
		report_gpu_error(text, record, kind);
	else if (kind == STEP_GPU_IDLE)
		text_addf(text, "somebody is waiting for its GPUs, and they have been idle for %s",
		          FORMAT_DURATION(record->settings.gpu_idle_limit_ms / 2));
	else if (kind == STEP_TIMEOUT)
		add_timeout(text, record);
	else if (kind == STEP_LEFTOVERS)
		text_add(text, record->leftovers);
	else if (kind == STEP_STUCK)
		add_survivor(text, record);
	else if (kind == STEP_EXIT)
		add_exit(text, record);
	else if (kind == STEP_QUARANTINE || kind == STEP_RELEASE)
		text_add(text, record->gpus);
}

void report_advice(struct text *text, const struct record *record)
{
	const struct survivor *survivor = chief_survivor(record);

	report_outlived_oom_advice(text, record);
	if (survivor && record->state != STATE_EXITED)
		text_addf(text, "%s%squietus finishes the clean-up by itself once the process can die.",
		          survivor->remedy, survivor->remedy[0] ? " " : "");
	else if (record_step(record, STEP_OUTPUT_UNREAD))
		text_add(text,
		         "If `docker kill` hangs or the container is still shown as running, that is the "
		         "engine's own hang: it waits for an attached or exec client that does not read. "
		         "End that client.");
	else if (record_step(record, STEP_LEFT_CGROUP))
		text_add(text,
		         "Snaps and systemd-run --scope do that. Start it from a shell, and quietus moves it "
		         "back: quietus run -- sh -c 'COMMAND; exit'.");
	else if (record->cause == CAUSE_LOST)
		text_add(text,
		         "Look in the host's log for a crash, a reboot, or what killed the watcher or shim.");
	else if (record->cause == CAUSE_TIMEOUT && record->time_limit.source == LIMIT_GPU_IDLE)
		text_add(text, "Queue again when there is work for the GPUs.");
	else if (record->cause == CAUSE_TIMEOUT)
		text_add(text, time_limit_is_hosts(&record->time_limit)
		                       ? "That limit is the host's. Save the work on the stop signal, and "
		                         "queue again."
		                       : "Give it a longer limit, or save the work on the stop signal.");
	else if (!report_oom_advice(text, record) && report_gravest_gpu_step(record) != STEP_KINDS)
		text_add(text, report_gpu_advice(record));
}
