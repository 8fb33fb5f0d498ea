/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/oom_report.h"

#include "base/parse.h"
#include "base/text.h"

/* After the pid come uid, tgid, total_vm and rss. What follows those differs between kernels. */
#define RSS_COLUMN 3

static uint32_t as_pages(uint64_t pages)
{
	return pages < UINT32_MAX ? (uint32_t)pages : UINT32_MAX;
}

/* "[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name" */
static void parse_heading(struct oom_report *report, const char *titles)
{
	char title[32];

	report->stage = REPORT_TABLE;
	report->task_count = report->columns = 0;
	while (next_word(&titles, " ", title, sizeof(title)) && !streq(title, "name"))
		report->columns++;
}

static void keep_if_large(struct oom_report *report, const struct logged_task *task)
{
	struct logged_task *least = report->tasks;

	if (report->task_count < ARRAY_SIZE(report->tasks)) {
		report->tasks[report->task_count++] = *task;
		return;
	}
	for (size_t i = 1; i < ARRAY_SIZE(report->tasks); i++)
		if (report->tasks[i].rss_pages < least->rss_pages)
			least = &report->tasks[i];
	if (task->rss_pages > least->rss_pages)
		*least = *task;
}

/* "[  21854]     0 21854     8720     8256   106496        0          -997 NAME". The task chooses NAME. */
static void parse_row(struct oom_report *report, const char *cursor)
{
	struct logged_task task = {};
	uint64_t number;

	cursor += strspn(cursor, "[ ");
	if (parse_digits(&cursor, 10, &number) < 0 || number == 0 || number > INT_MAX || *cursor++ != ']')
		return;
	task.pid = (int32_t)number;
	for (unsigned column = 0; column < report->columns; column++) {
		cursor += strspn(cursor, " -");
		if (parse_digits(&cursor, 10, &number) < 0)
			return;
		if (column == RSS_COLUMN)
			task.rss_pages = as_pages(number);
	}
	if (*cursor != ' ')
		return;
	COPY(task.name, cursor + 1);
	keep_if_large(report, &task);
}

static void begin(struct oom_report *report)
{
	report->stage = REPORT_FIGURES;
	report->stat = (struct memory_stat){};
	report->task_count = 0;
}

void oom_report_parse(struct oom_report *report, const char *message)
{
	const char *rest;
	uint64_t kib;

	if (report->stage == REPORT_OURS)
		return;
	if (skip_prefix(message, "memory: usage "))
		begin(report);
	else if (report->stage == REPORT_NONE)
		return;
	else if ((rest = skip_prefix(message, "[  pid  ]") ?: skip_prefix(message, "[ pid ]")))
		parse_heading(report, rest);
	else if (report->stage == REPORT_TABLE && message[0] == '[')
		parse_row(report, message);
	else if ((rest = skip_prefix(message, "kmem: usage ")) && parse_digits(&rest, 10, &kib) == 0)
		report->stat.kernel = as_pages(kib) * KIB;
	else if ((rest = skip_prefix(message, "swap: usage ")) && parse_digits(&rest, 10, &kib) == 0)
		report->stat.swap = as_pages(kib) * KIB;
	else if (report->stage == REPORT_FIGURES)
		memory_stat_parse(&report->stat, message);
}

void oom_report_end(struct oom_report *report, bool ours)
{
	if (report->stage != REPORT_OURS)
		report->stage = ours && report->stage != REPORT_NONE ? REPORT_OURS : REPORT_NONE;
}

void oom_report_add_kill(struct oom_report *report, pid_t pid, const char *name, const char *sizes, bool ours)
{
	struct logged_task *task =
		ours ? &report->victim : &report->unplaced[report->unplaced_count++ % LOGGED_KILLS_MAX];
	uint64_t pages = 0, kib;

	while ((sizes = strstr(sizes, "-rss:"))) {
		sizes += strlen("-rss:");
		if (parse_digits(&sizes, 10, &kib) == 0)
			pages += as_pages(kib / ((size_t)getpagesize() / KIB));
	}
	*task = (struct logged_task){ pid, as_pages(pages) };
	COPY(task->name, name);
}
