/* SPDX-License-Identifier: Apache-2.0 */
#include "output/autopsy.h"

#include "report/memory.h"

#define PLOT_ROWS 4
#define EIGHTHS 8

typedef void (*row_fn)(const char *label, const char *text);

static void print_processes(const struct largest_processes *largest, row_fn print_row)
{
	for (unsigned i = 0; i < largest->count; i++) {
		const struct process_use *process = &largest->list[i];
		char buffer[512];
		struct text line = TEXT(buffer);

		text_addf(&line, "%9s  '%s'", process->rss_bytes > 0 ? FORMAT_SIZE(process->rss_bytes) : "?",
		          process->comm);
		if (process->pid > 0)
			text_addf(&line, ", pid %d", process->pid);
		if (process->host_pid > 0 && process->host_pid != process->pid)
			text_addf(&line, process->pid > 0 ? " (%d on the host)" : ", host pid %d",
			          process->host_pid);
		if (process->killed)
			text_add(&line, ", killed");
		if (process->command[0])
			text_addf(&line, ": %s", process->command);
		print_row(i == 0 ? "Largest" : "", buffer);
	}
}

static void add_bars(struct text *line, const struct usage_history *history, uint64_t top_kib, unsigned row)
{
	static const char bars[EIGHTHS + 1][4] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };

	for (unsigned i = 0; i < history->count; i++) {
		uint64_t height = howmany((uint64_t)MAX(history->kib[i], 0) * PLOT_ROWS * EIGHTHS, top_kib);
		uint64_t below = (uint64_t)row * EIGHTHS;

		text_add(line, bars[MIN(height - MIN(height, below), EIGHTHS)]);
	}
}

static void print_plot(const struct autopsy *autopsy, row_fn print_row)
{
	const struct usage_history *history = &autopsy->history;
	uint64_t top_kib = autopsy->limit_bytes / KIB;
	char buffer[512];

	for (unsigned i = 0; i < history->count; i++)
		top_kib = MAX(top_kib, (uint64_t)MAX(history->kib[i], 1));
	for (unsigned row = PLOT_ROWS; row-- > 0;) {
		struct text line = TEXT(buffer);

		text_addf(&line, "%9s │",
		          row == PLOT_ROWS - 1 ? FORMAT_SIZE(top_kib * KIB)
		          : row == 0           ? "0"
		                               : "");
		add_bars(&line, history, top_kib, row);
		if (row == 0)
			text_addf(&line, " over %s", FORMAT_AGE(history->count * history->step_ms));
		print_row("", buffer);
	}
}

void print_autopsy(const struct autopsy *autopsy, row_fn print_row)
{
	char buffer[512];
	struct text line = TEXT(buffer);

	print_processes(&autopsy->processes, print_row);
	if (memory_use_held(&autopsy->memory) == 0)
		return;
	report_memory_use(&line, &autopsy->memory);
	print_row("Held by", buffer);
	line = TEXT(buffer);
	report_growth(&line, autopsy);
	if (line.length > 0)
		print_row("Growth", buffer);
	if (line.length > 0 && autopsy->history.count > 2)
		print_plot(autopsy, print_row);
}
