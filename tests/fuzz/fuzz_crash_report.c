/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's lines about faults and seccomp kills, from its records to the line in a container's log. */
#include "findings/kind.h"
#include "fuzz.h"
#include "report/log_lines.h"
#include "sys/kernel_log.h"

extern const struct finding_kind crash_finding, seccomp_finding;

static void check_line(const struct death *death)
{
	static struct record record = { .init.pid = 44, .own_pid_namespace = true };
	struct look look = { .record = &record, .findings = &record.findings, .death = death };
	char buffer[LOG_LINES_SIZE];
	struct text line = TEXT(buffer);

	record.findings.count = 0;
	look.kind = &crash_finding;
	look.kind->look(&look);
	look.kind = &seccomp_finding;
	look.kind->look(&look);
	require(record.findings.count == 1);
	report_log_finding(&line, &record.findings.list[0]);
	require(!line.truncated && has_suffix(buffer, "\n"));
	buffer[line.length - 1] = '\0';
	require(is_printable(buffer));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	char *text = terminated(&arena, data, size);

	for (char *record; (record = strsep(&text, "\n"));) {
		const char *message = kernel_log_message(record, NULL);
		struct death death = { DEATH_LOGGED };

		if (!message ||
		    !crash_report_parse(terminated(&arena, message, strlen(message)), &death.report))
			continue;
		require(death.report.pid > 0 && is_terminated(death.report.comm));
		require(is_terminated(death.report.file));
		check_line(&death);
	}
	return 0;
}
