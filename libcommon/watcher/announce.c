/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/announce.h"

#include <sys/stat.h>

#include "report/container_log.h"
#include "report/log_lines.h"
#include "report/report.h"
#include "sys/clock.h"
#include "sys/shared_pipe.h"

/* While the container goes on, this much of the rate limit is kept for the report of its end. */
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

static bool is_ending(const struct watcher *watcher)
{
	const struct record *record = &watcher->record;

	return watcher->init_ended || record->state != STATE_RUNNING || record->initiator == INITIATOR_POLICY;
}

static bool runs_on(const struct watcher *watcher)
{
	return !is_ending(watcher) && !process_is_dying(&watcher->termination.processes.init);
}

/* Lines must stay in order, and be in the pipe before its reader leaves or the shim cuts it. */
static void wait_for_pipe_writer(struct watcher *watcher, struct helper *writer)
{
	struct container_log *log = &watcher->announce.log;

	/* The OOM kill is about to come, and must be noticed at once. */
	if (watcher->announce.at_limit)
		return;
	/* A kill may be due, and must not wait for the pipe's lock. */
	if (watcher->record.state < STATE_STUCK || log->locked) {
		helper_yield(writer);
		return;
	}
	writer->deadline_ms = now_ms() + SHARED_PIPE_WAIT_MS;
	log->locked = !helper_wait(writer);
}

static bool write_lines(struct watcher *watcher, const char *lines)
{
	struct container_log *log = &watcher->announce.log;
	struct helper helper = HELPER_NONE;

	if (!container_log_admit(log, lines, is_ending(watcher) ? 0 : LINES_FOR_THE_END, watcher->now_ms))
		return false;
	/* A write to a file or a pipe can block whatever its flags. */
	if (log->type == S_IFREG || log->type == S_IFIFO)
		helper_start(&helper, WRITE_LIMIT_MS, write_in_child, &(struct log_write){ log, lines },
		             &log->fd, 1);
	else
		container_log_write(log, lines);
	if (log->type == S_IFIFO && helper_is_running(&helper))
		wait_for_pipe_writer(watcher, &helper);
	close_fd(&helper.fd);
	return true;
}

static bool told_lately(const struct watcher *watcher)
{
	return watcher->announce.detailed_ms > 0 &&
	       watcher->now_ms - watcher->announce.detailed_ms < MINUTE_MS;
}

__attribute__((noinline)) static void write_report(struct watcher *watcher, enum step_kind kind)
{
	bool repeats = told_lately(watcher) && kind == watcher->announce.detailed_step && !is_ending(watcher);
	char buffer[LOG_LINES_SIZE];
	struct text lines = TEXT(buffer);
	size_t headline;

	report_log_headline(&lines, &watcher->record, kind);
	headline = lines.length;
	if (headline == 0)
		return;
	if (kind == STEP_OOM && runs_on(watcher))
		report_log_runs_on(&lines, &watcher->record);
	report_log_details(&lines, &watcher->record, kind);
	watcher->announce.untold &= ~step_bit(kind);
	if (!repeats && write_lines(watcher, buffer)) {
		watcher->announce.detailed_step = kind;
		watcher->announce.detailed_ms = watcher->now_ms;
		return;
	}
	buffer[headline] = '\0';
	if (!write_lines(watcher, buffer))
		watcher->announce.untold |= step_bit(kind);
}

/* Writes a step's lines, if it has any and the rate limit allows. It does not block. */
static void watcher_announce(struct watcher *watcher, enum step_kind kind)
{
	if (watcher->announce.log.type && (kind != STEP_START || watcher->record.gpu_errors.warning[0]))
		write_report(watcher, kind);
}

/* Wider than container_log_ends_with_init(), since any engine may stop reading once it hears of the exit. */
static bool reader_may_leave_with_init(const struct watcher *watcher)
{
	mode_t type = watcher->announce.log.type;

	return type && type != S_IFREG && !watcher->integration->reports_exit;
}

void watcher_announce_early(struct watcher *watcher, enum step_kind kind)
{
	if (!reader_may_leave_with_init(watcher))
		return;
	write_report(watcher, kind);
	watcher->announce.told_early |= step_bit(kind);
}

/* For a container at its limit, since init may be the victim. */
__attribute__((noinline)) static void write_first_line(struct watcher *watcher)
{
	char buffer[LOG_LINES_SIZE];
	struct text lines = TEXT(buffer);

	if (!reader_may_leave_with_init(watcher) || told_lately(watcher))
		return;
	report_log_limit(&lines, &watcher->record);
	if (write_lines(watcher, buffer)) {
		watcher->announce.detailed_step = STEP_UNKNOWN;
		watcher->announce.detailed_ms = watcher->now_ms;
	}
}

static void fill_termination_log(void *context)
{
	struct record *record = &((struct watcher *)context)->record;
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
static bool deserves_termination_message(const struct watcher *watcher, uint64_t steps)
{
	const struct record *record = &watcher->record;
	bool by_quietus = record->cause == CAUSE_OOM || record->initiator == INITIATOR_POLICY;
	/* Without the shim, the engine tells the kubelet as soon as init has ended. */
	uint64_t ends = step_bit(STEP_EXIT) | (watcher->integration->reports_exit ? 0 : step_bit(STEP_KILL));

	return record->termination_log.inode &&
	       ((steps & step_bit(STEP_ABANDON)) || ((steps & ends) && by_quietus));
}

static void write_termination_message(struct watcher *watcher)
{
	struct helper helper = HELPER_NONE;

	helper_start(&helper, WRITE_LIMIT_MS, fill_termination_log, watcher, NULL, 0);
	/* The engine waits for poststop, and that for the record of the exit, which is saved after this. */
	if (helper_is_running(&helper) && !watcher->integration->hosts_watcher &&
	    watcher->record.state == STATE_EXITED) {
		helper.deadline_ms = now_ms() + MESSAGE_WAIT_MS;
		helper_wait(&helper);
	}
	close_fd(&helper.fd);
}

/* Whether the engine has been told of the end, or is to be told no more, and so may wait for the stream. */
static bool is_over(const struct watcher *watcher)
{
	const struct record *record = &watcher->record;

	if (record->state == STATE_EXITED || record->state == STATE_STUCK)
		return true;
	return watcher->init_ended && !watcher->memory.undecided &&
	       !(watcher->integration->reports_exit && mode_enforces(&record->settings));
}

/* Not always, because a watcher that somebody has stopped would then keep the stream from ending. */
void watcher_prepare_log(struct watcher *watcher)
{
	bool is_large = watcher->usage.seen;

	if (watcher->memory.watch.own_limit_bytes > 0 || is_large || watcher->record.oom.events > 0 ||
	    watcher->record.initiator != INITIATOR_NONE)
		container_log_hold(&watcher->announce.log, true);
}

void watcher_announce_steps(struct watcher *watcher, uint64_t steps)
{
	uint64_t due = watcher->announce.untold;

	watcher_prepare_log(watcher);
	if (watcher->announce.at_limit && !(steps & step_bit(STEP_OOM)))
		write_first_line(watcher);
	watcher->announce.at_limit = false;
	/* Of those that wait, the OOM must have the room that is kept for the end. */
	if (is_ending(watcher))
		due &= ~step_bit(STEP_OOM_WARNING);
	due |= steps & ~watcher->announce.told_early;
	watcher->announce.told_early = 0;
	for (enum step_kind kind = 0; due && kind < STEP_KINDS; kind++)
		if (due & step_bit(kind))
			watcher_announce(watcher, kind);
	if (deserves_termination_message(watcher, steps))
		write_termination_message(watcher);
	if (is_over(watcher))
		container_log_close(&watcher->announce.log, watcher->record.state != STATE_EXITED);
}
