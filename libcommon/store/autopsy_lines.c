/* SPDX-License-Identifier: Apache-2.0 */
#include "store/autopsy_lines.h"

static const struct field autopsy_fields[] = {
	FIELD("at_ms", FIELD_U64, struct autopsy, at_ms),
	FIELD("limit_bytes", FIELD_U64, struct autopsy, limit_bytes),
	FIELD("anon_bytes", FIELD_U64, struct autopsy, memory.anon_bytes),
	FIELD("shmem_bytes", FIELD_U64, struct autopsy, memory.shmem_bytes),
	FIELD("file_bytes", FIELD_U64, struct autopsy, memory.file_bytes),
	FIELD("kernel_bytes", FIELD_U64, struct autopsy, memory.kernel_bytes),
	FIELD("step_ms", FIELD_U64, struct autopsy, history.step_ms),
	FIELD("swap_bytes", FIELD_OPTIONAL_U64, struct autopsy, memory.swap_bytes),
	FIELD("anon_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.anon_bytes),
	FIELD("shmem_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.shmem_bytes),
	FIELD("kernel_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.kernel_bytes),
	FIELD("swap_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.swap_bytes),
	FIELD("processes", FIELD_OPTIONAL_U64, struct autopsy, processes.total),
	FIELD("processes_before", FIELD_OPTIONAL_U64, struct autopsy, total_before),
	{},
};

static const struct field process_fields[] = {
	FIELD("pid", FIELD_I32, struct process_use, pid),
	FIELD("host_pid", FIELD_I32, struct process_use, host_pid),
	FIELD("rss_bytes", FIELD_U64, struct process_use, rss_bytes),
	FIELD("killed", FIELD_BOOL, struct process_use, killed),
	FIELD("comm", FIELD_STRING, struct process_use, comm),
	FIELD("command", FIELD_STRING, struct process_use, command),
	FIELD("grown_bytes", FIELD_OPTIONAL_U64, struct process_use, grown_bytes),
	FIELD("grown_ms", FIELD_OPTIONAL_U64, struct process_use, grown_ms),
	{},
};

static const struct field usage_fields[] = {
	{ "kib", 0, sizeof(int32_t), FIELD_I32 },
	{},
};

void autopsy_lines_print(struct text *text, const struct autopsy *autopsy,
                         const struct unknown_fields *unknown)
{
	if (autopsy->at_ms == 0)
		return;
	fields_print_kept(text, "autopsy", 0, autopsy_fields, autopsy, unknown);
	for (unsigned i = 0; i < autopsy->processes.count; i++)
		fields_print_kept(text, "process", i, process_fields, &autopsy->processes.list[i], unknown);
	for (unsigned i = 0; i < autopsy->history.count; i++)
		fields_print_kept(text, "usage", i, usage_fields, &autopsy->history.kib[i], unknown);
}

int autopsy_line_parse(const char *tag, char *pairs, struct autopsy *autopsy, struct unknown_fields *unknown)
{
	struct largest_processes *processes = &autopsy->processes;
	struct usage_history *history = &autopsy->history;
	unsigned index;

	/* A record must not count as damaged for an autopsy of another form. */
	if (streq(tag, "autopsy") && skip_prefix(pairs, "at_ms="))
		return fields_parse_keeping(pairs, tag, 0, autopsy_fields, autopsy, unknown)
		               ?: (autopsy->at_ms > 0 ? 0 : -EBADMSG);
	if (autopsy->at_ms > 0 && streq(tag, "process") && processes->count < LARGEST_MAX) {
		index = processes->count++;
		return fields_parse_keeping(pairs, tag, index, process_fields, &processes->list[index],
		                            unknown);
	}
	if (autopsy->at_ms > 0 && streq(tag, "usage") && history->count < HISTORY_MAX) {
		index = history->count++;
		return fields_parse_keeping(pairs, tag, index, usage_fields, &history->kib[index], unknown);
	}
	return -ENOMSG;
}
