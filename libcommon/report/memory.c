/* SPDX-License-Identifier: Apache-2.0 */
#include "report/memory.h"

bool report_blames_shared_memory(const struct autopsy *autopsy)
{
	uint64_t shared = autopsy->memory.shmem_bytes;

	return shared > MAX(memory_use_total(&autopsy->memory) / 2, autopsy->limit_bytes / 4);
}

static void add_part(struct text *text, const char *name, uint64_t bytes)
{
	text_add(text, name);
	text_add_size(text, bytes);
}

void report_memory_use(struct text *text, const struct memory_use *use)
{
	add_part(text, "processes ", use->anon_bytes);
	add_part(text, ", shared memory and tmpfs ", use->shmem_bytes);
	add_part(text, ", page cache ", use->file_bytes);
	add_part(text, ", kernel ", use->kernel_bytes);
}

void report_process(struct text *text, const struct process_use *process)
{
	text_addf(text, "'%s'", process->comm);
	if (process->pid > 0)
		text_addf(text, " (pid %d)", process->pid);
	if (process->rss_bytes > 0)
		add_part(text, " ", process->rss_bytes);
}

void report_growth(struct text *text, const struct usage_history *history)
{
	struct growth growth = usage_history_growth(history);

	switch (growth.trend) {
	case TREND_NONE:
		return;
	case TREND_LEAK:
		add_part(text, "a steady leak, of ", growth.bytes);
		text_add(text, " in the last ");
		break;
	case TREND_SPIKE:
		add_part(text, "a spike, of ", growth.bytes);
		text_add(text, " within ");
		break;
	case TREND_PLATEAU:
		text_add(text, "no leak: it had been this high, off and on, for ");
		break;
	case TREND_UNEVEN:
		add_part(text, "uneven growth, of ", growth.bytes);
		text_add(text, " in the last ");
		break;
	}
	text_add_age(text, growth.ms);
}

static void add_if_known(struct json *object, const char *key, uint64_t number)
{
	if (number > 0)
		json_add_integer(object, key, (int64_t)number);
	else
		json_add(object, key, JSON_NULL);
}

static void add_process(struct json *object, const struct process_use *process)
{
	add_if_known(object, "pid", (uint64_t)MAX(process->pid, 0));
	add_if_known(object, "host_pid", (uint64_t)MAX(process->host_pid, 0));
	json_add_string(object, "comm", process->comm);
	json_add_string(object, "command", process->command[0] ? process->command : NULL);
	json_add_integer(object, "rss_bytes", (int64_t)process->rss_bytes);
	json_add_bool(object, "killed", process->killed);
}

static void add_history(struct json *object, const struct usage_history *history)
{
	enum trend trend = usage_history_growth(history).trend;
	struct json *list;
	char word[32];

	json_add_string(object, "trend", trend == TREND_NONE ? NULL : choice_name(TREND_NAMES, trend, word));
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
