/* SPDX-License-Identifier: Apache-2.0 */
#include "report/log_lines.h"

#include "gpu/errors.h"
#include "oom/messages.h"
#include "report/report.h"

/* A report has at most four lines, and the short one of report_log_runs_on(). */
#define LINE_SIZE ((LOG_LINES_SIZE - 128) / 4 - 16)
#define PROCESSES_SHOWN 3

void report_log_sentence(struct text *lines, const char *sentence)
{
	char buffer[LINE_SIZE];
	struct text printable = TEXT(buffer);

	text_add_printable(&printable, sentence);
	text_addf(lines, "quietus: %s%s\n", buffer, has_suffix(buffer, ".") ? "" : ".");
}

/* Moves a sentence, if there is one, into a line of its own. */
static void add_line(struct text *lines, struct text *sentence)
{
	if (sentence->length == 0)
		return;
	text_mark_cut(sentence);
	report_log_sentence(lines, sentence->data);
	*sentence = text_over(sentence->data, sentence->size);
}

static void add_consequence(struct text *text, const struct record *record)
{
	/* An OOM can be told just before the signal. */
	bool signal_due = record->state == STATE_RUNNING && record->cause == CAUSE_OOM;

	if (record->initiator != INITIATOR_POLICY)
		return;
	if (record_step(record, STEP_STOP) || (signal_due && record->settings.oom_policy == OOM_POLICY_STOP))
		text_addf(text, ", so quietus is stopping the %s", record_noun(record));
	else if (record_step(record, STEP_KILL) || signal_due)
		text_addf(text, ", so quietus killed the whole %s", record_noun(record));
}

void report_log_headline(struct text *lines, const struct record *record, enum step_kind kind)
{
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	switch (kind) {
	case STEP_OOM:
	case STEP_OOM_HANG:
		text_add(&text, "Out of memory: ");
		report_oom(&text, record);
		add_consequence(&text, record);
		break;
	case STEP_OOM_WARNING:
		text_add(&text, "Low on memory: ");
		report_step(&text, record, kind);
		break;
	case STEP_CANNOT_WARN:
		report_step(&text, record, kind);
		break;
	case STEP_START:
		text_add(&text, record->gpu_errors.warning);
		break;
	case STEP_GPU_ERROR:
	case STEP_GPU_FAULT:
		text_add(&text, kind == STEP_GPU_FAULT ? "GPU fault: " : "GPU error: ");
		report_step(&text, record, kind);
		break;
	case STEP_THRASH:
		text_addf(&text, "Thrashing: the container was stalled on memory for %s",
		          FORMAT_DURATION(record->settings.thrash_timeout_ms));
		if (record->autopsy.limit_bytes > 0)
			text_addf(&text, " under its limit of %s", FORMAT_SIZE(record->autopsy.limit_bytes));
		add_consequence(&text, record);
		break;
	case STEP_TIMEOUT:
		text_add(&text, "Out of time: ");
		report_step(&text, record, kind);
		add_consequence(&text, record);
		break;
	case STEP_STUCK:
		text_add(&text, "Stuck: ");
		report_step(&text, record, kind);
		break;
	default:
		break;
	}
	add_line(lines, &text);
}

void report_log_runs_on(struct text *lines, const struct record *record)
{
	if (record->settings.oom_policy == OOM_POLICY_REPORT && record->oom.limit != OOM_LIMIT_NESTED)
		text_addf(
			lines,
			"quietus: The %s runs on. To have an OOM kill end it, set QUIETUS_OOM_POLICY=kill.\n",
			record_noun(record));
}

static void add_largest(struct text *text, const struct largest_processes *largest, unsigned most)
{
	for (unsigned i = 0; i < MIN(largest->count, most); i++) {
		text_add(text, i == 0 ? "Largest: " : ", ");
		report_process(text, &largest->list[i]);
	}
}

/* Command lines stay out: they can hold secrets, and logs travel. */
static void add_autopsy(struct text *lines, struct text *text, const struct autopsy *autopsy)
{
	add_largest(text, &autopsy->processes, PROCESSES_SHOWN);
	add_line(lines, text);
	if (memory_use_held(&autopsy->memory) == 0)
		return;
	text_add(text, "Memory: ");
	report_memory_use(text, &autopsy->memory);
	if (usage_history_growth(&autopsy->history).trend != TREND_NONE) {
		text_add(text, ". Use ");
		report_growth(text, autopsy);
	}
	add_line(lines, text);
}

void report_log_details(struct text *lines, const struct record *record, enum step_kind kind)
{
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	if (kind == STEP_START || kind == STEP_CANNOT_WARN)
		return;
	if (kind == STEP_GPU_ERROR || kind == STEP_GPU_FAULT) {
		report_log_sentence(lines, report_gpu_advice(record));
		return;
	}
	if (kind != STEP_STUCK && kind != STEP_TIMEOUT && record->cause != CAUSE_TIMEOUT)
		add_autopsy(lines, &text, &record->autopsy);
	report_advice(&text, record);
	add_line(lines, &text);
}

void report_log_limit(struct text *lines, const struct record *record)
{
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	text_addf(&text, "Out of memory: the container has reached its memory limit of %s%s",
	          FORMAT_SIZE(record->autopsy.limit_bytes), record->autopsy.processes.count > 0 ? ". " : "");
	add_largest(&text, &record->autopsy.processes, 1);
	add_line(lines, &text);
}
