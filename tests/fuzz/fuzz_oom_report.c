/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's OOM report, from its messages to the lines in a container's log. */
#include "fuzz.h"
#include "oom/autopsy.h"
#include "oom/kernel_report.h"
#include "report/log_lines.h"

static void check_lines(const struct record *record)
{
	char buffer[LOG_LINES_SIZE], *rest = buffer;
	struct text lines = TEXT(buffer);

	report_log_headline(&lines, record, STEP_OOM);
	report_log_details(&lines, record, STEP_OOM);
	require(!lines.truncated && has_suffix(buffer, "\n"));
	for (const char *line; (line = strsep(&rest, "\n")) && rest;)
		require(skip_prefix(line, "quietus: ") && is_printable(line));
}

static void check_autopsy(const struct oom_report *report, unsigned variant)
{
	static const struct largest_processes seen = {
		2, { { 2, 43, 9 * MIB, false, "hog", "hog 1" }, { 1, 42, MIB, false, "sh" } }
	};
	static struct record record;
	const struct largest_processes *largest = &record.autopsy.processes;
	unsigned victims = 0;

	record.autopsy = (struct autopsy){ .at_ms = 1, .limit_bytes = 32 * MIB };
	record.oom.kills = 1;
	autopsy_reconstruct(&record.autopsy,
	                    &(struct oom_evidence){ report, .same_pids = variant & 1, .kills = 1,
	                                            .seen = &seen, .init = 42, .init_ending = variant & 2 });
	require(largest->count <= LARGEST_MAX);
	for (unsigned i = 0; i < largest->count; i++) {
		require(is_terminated(largest->list[i].comm));
		require(i == 0 || largest->list[i].rss_bytes <= largest->list[i - 1].rss_bytes);
		victims += largest->list[i].killed;
	}
	require(victims <= 1 && (victims == 1 || !report->victim.pid));
	usage_history_add(&record.autopsy.history, report->stat.cache, report->stat.anon);
	usage_history_add(&record.autopsy.history, report->stat.shmem, report->stat.kernel);
	check_lines(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	struct oom_log log = { .path = "/docker/web", .init = 42 };
	char *text = terminated(&arena, data, size);

	for (const char *line; (line = strsep(&text, "\n"));)
		oom_log_parse(&log, terminated(&arena, line, strlen(line)));
	for (unsigned variant = 0; variant < 4; variant++)
		check_autopsy(&log.report, variant);
	return 0;
}
