/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/growth.h"

void memory_histories_add(struct memory_histories *histories, uint64_t age_ms, const struct memory_use *use)
{
	usage_history_add(&histories->held, age_ms, memory_use_held(use));
	usage_history_add(&histories->shmem, age_ms, use->shmem_bytes);
	usage_history_add(&histories->swap, age_ms, use->swap_bytes);
	usage_history_add(&histories->kernel, age_ms, use->kernel_bytes);
}

/* A process that reads a mapped file gets larger, but the kernel can reclaim those pages. */
static uint64_t anon_of(const struct process_use *process)
{
	return process->rss_bytes - MIN(process->rss_bytes, process->shared_bytes);
}

static struct process_history *find_history(struct process_histories *histories,
                                            const struct process_use *process)
{
	for (unsigned i = 0; i < histories->count; i++)
		if (is_same_program(&histories->list[i].latest, process))
			return &histories->list[i];
	return NULL;
}

static struct process_history *make_room(struct process_histories *histories,
                                         const struct largest_processes *survey)
{
	struct process_history *history = histories->list;

	if (histories->count < LARGEST_MAX)
		return &histories->list[histories->count++];
	for (; history < histories->list + LARGEST_MAX - 1; history++) {
		const struct process_use *listed = largest_find(survey, history->latest.host_pid);

		if (!listed || !is_same_program(listed, &history->latest))
			break;
	}
	return history;
}

void process_histories_update(struct process_histories *histories, uint64_t age_ms,
                              const struct largest_processes *survey)
{
	for (const struct process_use *process = survey->list; process < survey->list + survey->count;
	     process++) {
		struct process_history *history = find_history(histories, process);

		if (process->rss_bytes == 0)
			continue;
		/* Growth counts from the first reading, since a forked child starts at its parent's size. */
		if (history)
			history->latest = *process;
		else
			*make_room(histories, survey) =
				(struct process_history){ *process, anon_of(process), age_ms };
	}
	histories->total = survey->total;
	process_histories_add(histories, age_ms);
}

void process_histories_add(struct process_histories *histories, uint64_t age_ms)
{
	for (unsigned i = 0; i < histories->count; i++)
		usage_history_add(&histories->list[i].anon, age_ms, anon_of(&histories->list[i].latest));
	usage_history_add(&histories->totals, age_ms, histories->total * KIB);
}

static int64_t bytes_before(const struct usage_history *history, const struct growth *growth)
{
	return growth->from_step < 0 ? 0 : history->kib[growth->from_step] * (int64_t)KIB;
}

static int64_t change_in(const struct usage_history *history, const struct growth *growth)
{
	return history->kib[history->count - 1] * (int64_t)KIB - bytes_before(history, growth);
}

/* Dentries can fill the limit and then give way to the workload, so count only what the kernel kept. */
static struct usage_history kernel_memory_kept(const struct usage_history *kernel, uint64_t end_bytes)
{
	struct usage_history kept = *kernel;
	int32_t least = (int32_t)MIN(end_bytes / KIB, INT32_MAX);

	for (unsigned i = kept.count; i-- > 0;)
		least = kept.kib[i] = MIN(least, kept.kib[i]);
	return kept;
}

static void add_process_growth(struct process_use *process, const struct process_history *history,
                               const struct growth *growth, uint64_t age_ms)
{
	uint64_t before = (uint64_t)bytes_before(&history->anon, growth);
	/* The kernel's log gives a victim's size, but not how much of it was shared. */
	uint64_t shared = MAX(process->shared_bytes, history->latest.shared_bytes);
	uint64_t after = MAX(anon_of(&history->latest), process->rss_bytes - MIN(process->rss_bytes, shared));

	process->grown_ms = before > 0 ? growth->ms : age_ms - history->first_age_ms;
	process->grown_bytes = after - MIN(after, before ?: history->first_bytes);
}

static void add_processes(struct autopsy *autopsy, struct process_histories *histories,
                          const struct growth *growth, uint64_t age_ms)
{
	struct largest_processes *largest = &autopsy->processes;

	process_histories_add(histories, age_ms);
	for (struct process_use *process = largest->list; process < largest->list + largest->count;
	     process++) {
		const struct process_history *history = find_history(histories, process);

		if (history)
			add_process_growth(process, history, growth, age_ms);
	}
	autopsy->total_before = (uint64_t)bytes_before(&histories->totals, growth) / KIB;
	/* A full list may come from a look that was cut short. */
	largest->total = largest->count < LARGEST_MAX
	                         ? largest->count
	                         : MAX(MAX(largest->total, LARGEST_MAX), histories->total);
}

void autopsy_add_growth(struct autopsy *autopsy, uint64_t age_ms, struct memory_histories *memory,
                        struct process_histories *processes)
{
	struct usage_history *history = &autopsy->history, kernel;
	struct growth growth;
	int64_t shmem, swap;

	memory_histories_add(memory, age_ms, &autopsy->memory);
	kernel = kernel_memory_kept(&memory->kernel, autopsy->memory.kernel_bytes);
	*history = memory->held;
	for (unsigned i = 0; i < history->count; i++)
		history->kib[i] = (int32_t)MIN((int64_t)history->kib[i] + kernel.kib[i], INT32_MAX);

	growth = usage_history_growth(history);
	shmem = change_in(&memory->shmem, &growth);
	swap = change_in(&memory->swap, &growth);
	autopsy->grown = (struct memory_use){
		.anon_bytes = (uint64_t)MAX(change_in(&memory->held, &growth) - shmem - swap, 0),
		.shmem_bytes = (uint64_t)MAX(shmem, 0),
		.kernel_bytes = (uint64_t)change_in(&kernel, &growth),
		.swap_bytes = (uint64_t)MAX(swap, 0),
	};
	/* These may be left from an autopsy a moment ago. */
	for (unsigned i = 0; i < autopsy->processes.count; i++)
		autopsy->processes.list[i].grown_bytes = autopsy->processes.list[i].grown_ms = 0;
	if (processes)
		add_processes(autopsy, processes, &growth, age_ms);
}
