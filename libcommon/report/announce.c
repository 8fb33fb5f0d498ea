/* SPDX-License-Identifier: Apache-2.0 */
#include "report/announce.h"

#include <sys/stat.h>

#include "findings/monitor.h"
#include "report/log_lines.h"
#include "report/report.h"
#include "run/events.h"
#include "sys/clock.h"
#include "sys/shared_pipe.h"

/* This many lines of the rate limit are reserved for the report of the container's end. */
#define LINES_FOR_THE_END 6
#define WRITE_LIMIT_MS (10 * SECOND_MS)
#define MESSAGE_WAIT_MS 500

struct log_write {
	const struct container_log *log;
	const char *lines;
};

static void write_in_child(void *context)
{
	const struct log_write *job = context;

	container_log_write(job->log, job->lines);
}

static bool is_ending(const struct announcer *announcer)
{
	const struct watched_run *run = announcer->run;
	const struct record *record = &run->record;

	return run->init_ended || record->state != STATE_RUNNING || record->initiator == INITIATOR_POLICY;
}

static bool runs_on(const struct announcer *announcer)
{
	return !is_ending(announcer) && !process_is_dying(&announcer->run->termination.processes.init);
}

/* Lines must stay in order, and be in the pipe before its reader exits or the shim closes it. */
static void wait_for_pipe_writer(struct announcer *announcer, struct helper *writer)
{
	struct container_log *log = &announcer->log;

	/* The OOM kill is about to come, and must be noticed at once. */
	if (announcer->at_limit)
		return;
	/* A kill may be due, and must not wait for the pipe's lock. */
	if (announcer->run->record.state < STATE_STUCK || log->locked) {
		helper_yield(writer);
		return;
	}
	writer->deadline_ms = now_ms() + SHARED_PIPE_WAIT_MS;
	log->locked = !helper_wait(writer);
}

static bool write_lines(struct announcer *announcer, const char *lines)
{
	struct container_log *log = &announcer->log;
	struct helper helper = HELPER_NONE;

	if (!container_log_admit(log, lines, is_ending(announcer) ? 0 : LINES_FOR_THE_END,
	                         announcer->run->now_ms))
		return false;
	/* A write to a file or a pipe can block whatever its flags. */
	if (log->type == S_IFREG || log->type == S_IFIFO)
		helper_start(&helper, WRITE_LIMIT_MS, write_in_child, &(struct log_write){ log, lines },
		             &log->fd, 1);
	else
		container_log_write(log, lines);
	if (log->type == S_IFIFO && helper_is_running(&helper))
		wait_for_pipe_writer(announcer, &helper);
	close_fd(&helper.fd);
	return true;
}

static bool told_lately(const struct announcer *announcer)
{
	return announcer->detailed_ms > 0 && announcer->run->now_ms - announcer->detailed_ms < MINUTE_MS;
}

/* A repeat gets only its headline. A second Xid is reported only when it changes the advice. */
static bool is_repeat(const struct announcer *announcer, enum step_kind kind)
{
	return told_lately(announcer) && kind == announcer->detailed_step && kind != STEP_GPU_ERROR &&
	       !is_ending(announcer);
}

static void write_report(struct announcer *announcer, enum step_kind kind)
{
	struct watched_run *run = announcer->run;
	char buffer[LOG_LINES_SIZE];
	struct text lines = TEXT(buffer);
	size_t headline;

	report_log_headline(&lines, &run->record, kind);
	headline = lines.length;
	if (headline == 0)
		return;
	if (kind == STEP_OOM && runs_on(announcer))
		report_log_runs_on(&lines, &run->record);
	report_log_details(&lines, &run->record, kind);
	announcer->untold &= ~step_bit(kind);
	if (!is_repeat(announcer, kind) && write_lines(announcer, buffer)) {
		announcer->detailed_step = kind;
		announcer->detailed_ms = run->now_ms;
		return;
	}
	buffer[headline] = '\0';
	if (!write_lines(announcer, buffer))
		announcer->untold |= step_bit(kind);
}

/* Writes a step's lines, if it has any and the rate limit allows. */
static void log_step(struct announcer *announcer, enum step_kind kind)
{
	if (announcer->log.type && (kind != STEP_START || announcer->run->record.gpu_errors.warning[0]))
		write_report(announcer, kind);
}

/* Those that the rate limit holds back are tried again at the next poll. */
static void log_findings(struct announcer *announcer)
{
	struct watched_run *run = announcer->run;
	const struct findings *findings = &run->record.findings;
	char buffer[LOG_LINES_SIZE];

	for (unsigned i = 0; i < findings->count; i++) {
		struct text lines = TEXT(buffer);

		if (!(run->unlogged_findings >> i & 1))
			continue;
		report_log_finding(&lines, &findings->list[i]);
		if (write_lines(announcer, buffer))
			run->unlogged_findings &= ~(UINT32_C(1) << i);
	}
}

/* Wider than container_log_ends_with_init(), since any engine may stop reading once it hears of the exit. */
static bool reader_may_leave_with_init(const struct announcer *announcer)
{
	mode_t type = announcer->log.type;

	return type && type != S_IFREG && !announcer->run->integration->reports_exit;
}

void announcer_take_oom_news(struct announcer *announcer, const struct oom_news *news)
{
	announcer->at_limit |= news->at_limit;
	if (news->ending_step == STEP_KINDS || !reader_may_leave_with_init(announcer))
		return;
	write_report(announcer, news->ending_step);
	announcer->told_early |= step_bit(news->ending_step);
}

/* For a container at its limit, since init may be the victim. */
static void write_first_line(struct announcer *announcer)
{
	char buffer[LOG_LINES_SIZE];
	struct text lines = TEXT(buffer);

	if (!reader_may_leave_with_init(announcer) || told_lately(announcer))
		return;
	report_log_limit(&lines, &announcer->run->record);
	if (write_lines(announcer, buffer)) {
		announcer->detailed_step = STEP_KINDS;
		announcer->detailed_ms = announcer->run->now_ms;
	}
}

static void fill_termination_log(void *context)
{
	struct record *record = context;
	char message[REPORT_SIZE], buffer[LOG_LINES_SIZE];
	struct text text = TEXT(message), lines = TEXT(buffer);

	/* This is the helper's own copy, and the message will be read after the end. */
	if (record->state == STATE_STOPPING)
		record->state = STATE_EXITED;
	report_message(&text, record);
	report_log_sentence(&lines, message);
	report_log_details(&lines, record, record->state == STATE_STUCK ? STEP_STUCK : STEP_EXIT);
	termination_log_fill(&record->termination_log, buffer);
}

/* Only once the workload can write no more, and only where the kubelet's own reason says too little. */
static bool deserves_termination_message(const struct announcer *announcer, uint64_t steps)
{
	const struct record *record = &announcer->run->record;
	bool by_quietus = record->cause == CAUSE_OOM || record->initiator == INITIATOR_POLICY;
	/* Without the shim, the engine tells the kubelet as soon as init has ended. */
	uint64_t ends =
		step_bit(STEP_EXIT) | (announcer->run->integration->reports_exit ? 0 : step_bit(STEP_KILL));

	return record->termination_log.inode &&
	       ((steps & step_bit(STEP_ABANDON)) || ((steps & ends) && by_quietus));
}

static void write_termination_message(struct announcer *announcer)
{
	struct watched_run *run = announcer->run;
	struct helper helper = HELPER_NONE;

	helper_start(&helper, WRITE_LIMIT_MS, fill_termination_log, &run->record, NULL, 0);
	/* The engine waits for poststop, which waits for the exit to be saved, which comes after this. */
	if (helper_is_running(&helper) && !run->integration->hosts_watcher &&
	    run->record.state == STATE_EXITED) {
		helper.deadline_ms = now_ms() + MESSAGE_WAIT_MS;
		helper_wait(&helper);
	}
	close_fd(&helper.fd);
}

/* Whether the engine may now be waiting for end-of-file on the stream, so that we must close it. */
static bool is_over(const struct announcer *announcer)
{
	const struct watched_run *run = announcer->run;
	const struct record *record = &run->record;

	if (record->state == STATE_EXITED || record->state == STATE_STUCK)
		return true;
	return run->init_ended && !announcer->oom->undecided &&
	       run->termination.escalation.phase != ESCALATION_LEFTOVERS &&
	       !(run->integration->reports_exit && mode_enforces(&record->settings));
}

/* The log is not always held, because a watcher under SIGSTOP would then keep the stream from ending. */
void announcer_prepare_log(struct announcer *announcer)
{
	const struct record *record = &announcer->run->record;

	if (oom_monitor_expects_oom(announcer->oom) || record->initiator != INITIATOR_NONE ||
	    record->findings.count > 0)
		container_log_hold(&announcer->log, true);
}

void announcer_take_log(struct announcer *announcer, int fd)
{
	container_log_open(&announcer->log, fd);
	if (!announcer->run->record.settings.announce)
		container_log_close(&announcer->log, false);
	/* A job's leftovers are named after its command has ended, and may have closed the stream. */
	if (announcer->oom->watch.own_limit_bytes > 0 || announcer->run->record.settings.stops_all)
		container_log_hold(&announcer->log, false);
}

void announcer_close(struct announcer *announcer)
{
	container_log_close(&announcer->log, false);
}

static void tell_container(struct announcer *announcer, uint64_t steps)
{
	uint64_t due = announcer->untold;

	announcer_prepare_log(announcer);
	if (announcer->at_limit && !(steps & step_bit(STEP_OOM)))
		write_first_line(announcer);
	announcer->at_limit = false;
	/* Drop a delayed warning, so that the OOM gets the lines reserved for the end. */
	if (is_ending(announcer))
		due &= ~step_bit(STEP_OOM_WARNING);
	due |= steps & ~announcer->told_early;
	announcer->told_early = 0;
	for (enum step_kind kind = 0; due && kind < STEP_KINDS; kind++)
		if (due & step_bit(kind))
			log_step(announcer, kind);
	if (announcer->log.type && announcer->run->unlogged_findings)
		log_findings(announcer);
	if (deserves_termination_message(announcer, steps))
		write_termination_message(announcer);
	if (is_over(announcer))
		container_log_close(&announcer->log, announcer->run->record.state != STATE_EXITED);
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
	case STEP_GPU_IDLE:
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

static void emit_event(const struct watched_run *run, enum step_kind kind)
{
	const struct record *record = &run->record;
	char buffer[REPORT_SIZE];
	struct text message = TEXT(buffer);

	if (kind == STEP_EXIT)
		report_message(&message, record);
	else
		report_step(&message, record, kind);
	event_emit_for(run->store, priority_of(kind), record, CHOICE_NAME(STEP_NAMES, kind), buffer);
}

static void emit_findings(const struct watched_run *run)
{
	const struct record *record = &run->record;

	for (unsigned i = 0; run->new_findings >> i; i++) {
		const struct finding *finding = &record->findings.list[i];

		if (!(run->new_findings >> i & 1))
			continue;
		finding_count(run->store, finding);
		event_emit_for(run->store, LOG_WARNING, record, finding->kind, finding->message);
	}
}

void announcer_flush(struct announcer *announcer, uint64_t steps)
{
	/* The container's log first, because its reader may be about to exit. */
	tell_container(announcer, steps);
	emit_findings(announcer->run);
	for (enum step_kind kind = 0; steps && kind < STEP_KINDS; kind++)
		if (steps & step_bit(kind))
			emit_event(announcer->run, kind);
}
