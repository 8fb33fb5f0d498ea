/* SPDX-License-Identifier: Apache-2.0 */
#include "run/oom_facts.h"

#define FIRST_STEP_MS 100
/* In a shorter life, any growth is sudden. */
#define TREND_STEPS_MIN 10

static void halve(struct usage_history *history)
{
	for (unsigned i = 0; i < history->count; i++)
		history->kib[i / 2] = i % 2 ? MAX(history->kib[i / 2], history->kib[i]) : history->kib[i];
	history->count = (history->count + 1) / 2;
	history->step_ms *= 2;
}

void usage_history_add(struct usage_history *history, uint64_t age_ms, uint64_t bytes)
{
	int32_t kib = (int32_t)MIN(bytes / KIB, INT32_MAX);
	uint64_t step;

	history->step_ms = history->step_ms ?: FIRST_STEP_MS;
	while ((step = age_ms / history->step_ms) >= HISTORY_MAX)
		halve(history);
	for (; history->count <= step; history->count++)
		history->kib[history->count] =
			history->count == step || history->count == 0 ? 0 : history->kib[history->count - 1];
	history->kib[step] = MAX(history->kib[step], kib);
}

static struct growth growth_since(const struct usage_history *history, unsigned step, enum trend trend)
{
	unsigned last = history->count - 1;
	int64_t kib = (int64_t)history->kib[last] - history->kib[step];

	return (struct growth){ trend, (uint64_t)MAX(kib, 0) * KIB, (last - step) * history->step_ms,
		                (int)step };
}

struct growth usage_history_growth(const struct usage_history *history)
{
	unsigned last = history->count - 1, quarter = last / 4, lately = last - MAX(last / 8, 1);
	uint64_t end, rise;

	if (history->count == 0 || history->kib[last] <= 0)
		return (struct growth){ TREND_NONE };
	end = (uint64_t)history->kib[last] * KIB;
	if (history->count < TREND_STEPS_MIN)
		return (struct growth){ TREND_SPIKE, end, history->count * history->step_ms, -1 };
	/* The first quarter is left out: every program grows as it starts. */
	rise = growth_since(history, quarter, TREND_NONE).bytes;
	if (growth_since(history, lately, TREND_NONE).bytes >= MAX(rise / 2, end / 8)) {
		while (lately + 1 < last && history->kib[lately + 1] <= history->kib[lately])
			lately++;
		return growth_since(history, lately, TREND_SPIKE);
	}
	if (rise < end / 16)
		return growth_since(history, quarter, TREND_PLATEAU);
	for (unsigned i = 1; i < 4; i++)
		if ((int64_t)history->kib[last * (i + 1) / 4] - history->kib[last * i / 4] <
		    (int64_t)(rise / KIB / 10))
			return growth_since(history, quarter, TREND_UNEVEN);
	return growth_since(history, quarter, TREND_STEADY);
}

void largest_remove(struct largest_processes *largest, const struct process_use *entry)
{
	size_t index = (size_t)(entry - largest->list);

	memmove(&largest->list[index], entry + 1, (--largest->count - index) * sizeof(*entry));
}

void largest_add(struct largest_processes *largest, const struct process_use *process)
{
	unsigned place;

	if (largest->count == LARGEST_MAX) {
		const struct process_use *least = &largest->list[LARGEST_MAX - 1];

		while (least->killed && least > largest->list)
			least--;
		if (!process->killed && process->rss_bytes <= least->rss_bytes)
			return;
		largest_remove(largest, least);
	}
	for (place = largest->count++; place > 0 && largest->list[place - 1].rss_bytes < process->rss_bytes;
	     place--)
		largest->list[place] = largest->list[place - 1];
	largest->list[place] = *process;
}

const struct process_use *largest_find(const struct largest_processes *largest, pid_t host_pid)
{
	for (unsigned i = 0; host_pid > 0 && i < largest->count; i++)
		if (largest->list[i].host_pid == host_pid)
			return &largest->list[i];
	return NULL;
}

const struct process_use *largest_victim(const struct largest_processes *largest)
{
	for (unsigned i = 0; i < largest->count; i++)
		if (largest->list[i].killed)
			return &largest->list[i];
	return NULL;
}
