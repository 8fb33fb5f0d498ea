/* SPDX-License-Identifier: Apache-2.0 */
#include "report/memory.h"

bool report_blames_shared_memory(const struct autopsy *autopsy)
{
	uint64_t shared = autopsy->memory.shmem_bytes;

	return shared > MAX(memory_use_total(&autopsy->memory) / 2, autopsy->limit_bytes / 4);
}

void report_memory_use(struct text *text, const struct memory_use *use)
{
	text_addf(text, "processes %s, shared memory and tmpfs %s, page cache %s, kernel %s",
	          FORMAT_SIZE(use->anon_bytes), FORMAT_SIZE(use->shmem_bytes), FORMAT_SIZE(use->file_bytes),
	          FORMAT_SIZE(use->kernel_bytes));
}

void report_process(struct text *text, const struct process_use *process)
{
	text_addf(text, "'%s'", process->comm);
	if (process->pid > 0)
		text_addf(text, " (pid %d)", process->pid);
	if (process->rss_bytes > 0)
		text_addf(text, " %s", FORMAT_SIZE(process->rss_bytes));
}

void report_growth(struct text *text, const struct usage_history *history)
{
	struct growth growth = usage_history_growth(history);
	const char *size = FORMAT_SIZE(growth.bytes), *age = FORMAT_AGE(growth.ms);

	if (growth.trend == TREND_LEAK)
		text_addf(text, "a steady leak, of %s in the last %s", size, age);
	else if (growth.trend == TREND_SPIKE)
		text_addf(text, "a spike, of %s within %s", size, age);
	else if (growth.trend == TREND_PLATEAU)
		text_addf(text, "no leak: it had been this high, off and on, for %s", age);
	else if (growth.trend == TREND_UNEVEN)
		text_addf(text, "uneven growth, of %s in the last %s", size, age);
}

static void add_process(struct json *object, const struct process_use *process)
{
	json_add_integer_if(object, "pid", process->pid, process->pid > 0);
	json_add_integer_if(object, "host_pid", process->host_pid, process->host_pid > 0);
	json_add_string(object, "comm", process->comm);
	json_add_nonempty(object, "command", process->command);
	json_add_integer(object, "rss_bytes", (int64_t)process->rss_bytes);
	json_add_bool(object, "killed", process->killed);
}

static void add_history(struct json *object, const struct usage_history *history)
{
	enum trend trend = usage_history_growth(history).trend;
	struct json *list;

	json_add_string(object, "trend", trend == TREND_NONE ? NULL : CHOICE_NAME(TREND_NAMES, trend));
	json_add_integer(object, "step_ms", (int64_t)history->step_ms);
	list = json_add(object, "bytes", JSON_ARRAY);
	for (unsigned i = 0; i < history->count; i++)
		json_add_integer(list, NULL, history->kib[i] * (int64_t)KIB);
}

void report_add_autopsy(struct json *object, const struct autopsy *autopsy)
{
	struct json *list = json_add(object, "processes", JSON_ARRAY), *memory;

	for (unsigned i = 0; i < autopsy->processes.count; i++)
		add_process(json_add(list, NULL, JSON_OBJECT), &autopsy->processes.list[i]);
	if (autopsy->at_ms == 0) {
		json_add(object, "memory", JSON_NULL);
		json_add(object, "history", JSON_NULL);
		return;
	}
	memory = json_add(object, "memory", JSON_OBJECT);
	json_add_integer(memory, "anon_bytes", (int64_t)autopsy->memory.anon_bytes);
	json_add_integer(memory, "shmem_bytes", (int64_t)autopsy->memory.shmem_bytes);
	json_add_integer(memory, "file_bytes", (int64_t)autopsy->memory.file_bytes);
	json_add_integer(memory, "kernel_bytes", (int64_t)autopsy->memory.kernel_bytes);
	add_history(json_add(object, "history", JSON_OBJECT), &autopsy->history);
}
