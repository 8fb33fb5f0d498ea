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

void report_log_headline(struct text *lines, const struct record *record, enum step_kind kind)
{
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	switch (kind) {
	case STEP_OOM:
	case STEP_OOM_HANG:
		report_cause(&text, record, CAUSE_OOM, true);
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
	case STEP_GPU_IDLE:
		text_add(&text, "Idle: ");
		report_step(&text, record, kind);
		text_addf(&text, ". Unless it uses them, this %s will be stopped in %s (gpu_idle_limit)",
		          record_noun(record), FORMAT_DURATION(record->settings.gpu_idle_limit_ms / 2));
		break;
	case STEP_THRASH:
		report_cause(&text, record, CAUSE_THRASH, true);
		break;
	case STEP_TIMEOUT:
		report_cause(&text, record, CAUSE_TIMEOUT, true);
		break;
	case STEP_CANCEL:
		text_addf(&text,
		          "Cancelled: an administrator is stopping this %s, with `quietus kill` as root",
		          record_noun(record));
		break;
	case STEP_LEFTOVERS:
		text_addf(&text, "Stopping what the command left running: %s", record->leftovers);
		break;
	case STEP_LEFT_CGROUP:
		text_add(&text, "Killed: ");
		report_step(&text, record, kind);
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
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	report_runs_on(&text, record);
	add_line(lines, &text);
}

/* Command lines stay out: they can hold secrets, and logs are shipped off the host. */
static void add_autopsy(struct text *lines, struct text *text, const struct autopsy *autopsy)
{
	report_largest(text, &autopsy->processes, PROCESSES_SHOWN);
	add_line(lines, text);
	report_memory_summary(text, autopsy);
	add_line(lines, text);
}

void report_log_details(struct text *lines, const struct record *record, enum step_kind kind)
{
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	if (kind == STEP_START || kind == STEP_CANNOT_WARN || kind == STEP_CANCEL || kind == STEP_LEFTOVERS ||
	    kind == STEP_GPU_IDLE)
		return;
	if (kind == STEP_GPU_ERROR || kind == STEP_GPU_FAULT) {
		report_log_sentence(lines, report_gpu_advice(record));
		return;
	}
	if (kind != STEP_STUCK && kind != STEP_LEFT_CGROUP && kind != STEP_TIMEOUT &&
	    record->cause != CAUSE_TIMEOUT)
		add_autopsy(lines, &text, &record->autopsy);
	report_advice(&text, record);
	add_line(lines, &text);
}

void report_log_finding(struct text *lines, const struct finding *finding)
{
	char sentence[2 * FINDING_TEXT_SIZE + 2];

	FORMAT(sentence, "%s. %s", finding->message, finding->advice);
	report_log_sentence(lines, string_trim(sentence));
}

void report_log_limit(struct text *lines, const struct record *record)
{
	char buffer[LINE_SIZE];
	struct text text = TEXT(buffer);

	report_at_limit(&text, record);
	add_line(lines, &text);
}
