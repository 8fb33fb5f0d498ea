/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/autopsy.h"

#include "base/text.h"

void largest_recall_commands(struct largest_processes *largest, const struct largest_processes *seen)
{
	for (unsigned i = 0; i < largest->count; i++) {
		struct process_use *process = &largest->list[i];
		const struct process_use *before = largest_find(seen, process->host_pid);

		/* Under another name, it has probably become another program. */
		if (before && !process->command[0] && streq(before->comm, process->comm))
			COPY(process->command, before->command);
	}
}

/* Every process that quietus has read from /proc, now or earlier. */
struct known {
	unsigned count;
	struct known_process {
		struct process_use use;
		bool ending; /* or gone */
		bool signalled, listed;
	} list[2 * LARGEST_MAX];
};

static void gather(struct known *known, const struct largest_processes *now,
                   const struct oom_evidence *evidence)
{
	const struct largest_processes *seen = evidence->seen;

	for (unsigned i = 0; i < now->count; i++) {
		const struct process_use *before = largest_find(seen, now->list[i].host_pid);
		struct known_process *process = &known->list[known->count++];

		*process = (struct known_process){ now->list[i], .ending = now->list[i].killed };
		/* When init exits the kernel kills its whole namespace, so a SIGKILL then shows no victim. */
		process->signalled = process->ending && !evidence->init_ending;
		if (before && process->ending)
			process->use.rss_bytes = MAX(process->use.rss_bytes, before->rss_bytes);
	}
	for (unsigned i = 0; i < seen->count; i++)
		if (!largest_find(now, seen->list[i].host_pid))
			known->list[known->count++] = (struct known_process){ seen->list[i], .ending = true };
	for (unsigned i = 0; i < known->count; i++) {
		known->list[i].use.killed = false;
		known->list[i].signalled |=
			evidence->init_killed && known->list[i].use.host_pid == evidence->init;
	}
}

static uint64_t rss_of(const struct logged_task *task)
{
	return (uint64_t)task->rss_pages * (uint64_t)getpagesize();
}

static uint64_t distance(const struct known_process *process, const struct logged_task *task)
{
	return MAX(process->use.rss_bytes, rss_of(task)) - MIN(process->use.rss_bytes, rss_of(task));
}

static bool resembles(const struct known_process *process, const struct logged_task *task, bool killed)
{
	if (process->listed || !streq(process->use.comm, task->name))
		return false;
	if (!killed)
		return distance(process, task) <= rss_of(task) / 8;
	return process->signalled || (process->ending && process->use.rss_bytes >= rss_of(task) / 4);
}

/* Where pids cannot be compared, match by name and nearest size. */
static struct known_process *identify(struct known *known, const struct logged_task *task, bool killed,
                                      const struct oom_evidence *evidence)
{
	struct known_process *found = NULL;

	for (struct known_process *process = known->list; process < known->list + known->count; process++)
		if (evidence->same_pids ? process->use.host_pid == task->pid
		                        : resembles(process, task, killed))
			if (!found || process->signalled > found->signalled ||
			    (process->signalled == found->signalled &&
			     distance(process, task) < distance(found, task)))
				found = process;
	return found;
}

static void list_task(struct largest_processes *largest, struct known *known, const struct logged_task *task,
                      bool killed, const struct oom_evidence *evidence)
{
	struct known_process *match = identify(known, task, killed, evidence);
	struct process_use process = { .host_pid = evidence->same_pids ? task->pid : 0 };

	if (match) {
		match->listed = true;
		process = match->use;
	}
	if (!streq(process.comm, task->name))
		process.command[0] = '\0';
	COPY(process.comm, task->name);
	process.rss_bytes = rss_of(task);
	process.killed = killed;
	largest_add(largest, &process);
}

/* The kernel logs every kill, so ours is among those whose summary line the rate limit dropped. */
static const struct logged_task *logged_victim(struct known *known, const struct oom_evidence *evidence)
{
	const struct oom_report *report = evidence->report;
	bool signalled = false;

	if (report->victim.pid)
		return &report->victim;
	for (unsigned i = 0; i < MIN(report->unplaced_count, LOGGED_KILLS_MAX); i++) {
		const struct logged_task *task =
			&report->unplaced[(report->unplaced_count - 1 - i) % LOGGED_KILLS_MAX];

		if (identify(known, task, true, evidence))
			return task;
	}
	for (unsigned i = 0; i < known->count; i++)
		signalled |= known->list[i].signalled;
	if (signalled || report->unplaced_count == 0 || report->unplaced_count > evidence->kills)
		return NULL;
	return &report->unplaced[(report->unplaced_count - 1) % LOGGED_KILLS_MAX];
}

/* Without the log: one that has SIGKILL pending, or else one that held most of the memory and is gone. */
static struct known_process *observed_victim(struct known *known, const struct oom_evidence *evidence)
{
	struct known_process *found = NULL;

	for (struct known_process *process = known->list; process < known->list + known->count; process++)
		if (process->signalled && (!found || process->use.rss_bytes > found->use.rss_bytes))
			found = process;
	for (struct known_process *process = known->list; !found && process < known->list + known->count;
	     process++)
		if (process->ending && process->use.host_pid != evidence->init &&
		    process->use.rss_bytes > MAX(evidence->sampled.anon_bytes / 2, 4 * MIB))
			found = process;
	return found;
}

static void list_processes(struct largest_processes *largest, const struct oom_evidence *evidence)
{
	const struct oom_report *report = evidence->report;
	const struct logged_task *logged;
	struct known_process *observed;
	struct known known = {};

	gather(&known, largest, evidence);
	largest->count = 0;
	logged = logged_victim(&known, evidence);
	if (logged) {
		list_task(largest, &known, logged, true, evidence);
	} else if ((observed = observed_victim(&known, evidence))) {
		observed->listed = observed->use.killed = true;
		largest_add(largest, &observed->use);
	}
	if (logged && report->stage == REPORT_OURS && report->task_count > 0) {
		for (unsigned i = 0; i < report->task_count; i++)
			if (report->tasks[i].pid != logged->pid)
				list_task(largest, &known, &report->tasks[i], false, evidence);
		return;
	}
	/* While init lives, a missing process may have exited long before the kill. */
	for (const struct known_process *process = known.list; process < known.list + known.count; process++)
		if (!process->listed && process->use.rss_bytes > 0 &&
		    (!process->ending || evidence->init_ending))
			largest_add(largest, &process->use);
}

static void divide_memory(struct autopsy *autopsy, const struct oom_evidence *evidence)
{
	struct memory_use *use = &autopsy->memory, logged = memory_stat_divide(&evidence->report->stat);
	const struct process_use *victim = largest_victim(&autopsy->processes);
	uint64_t limit = MIN(autopsy->limit_bytes ?: UINT64_MAX, evidence->parent_limit_bytes ?: UINT64_MAX);
	uint64_t victim_bytes = victim ? victim->rss_bytes : 0, missing, kernel;

	use->swap_bytes = MAX(use->swap_bytes, evidence->sampled.swap_bytes);
	if (evidence->report->stage == REPORT_OURS && memory_use_held(&logged) > 0) {
		/* Before Linux 6.5, the report on v1 has no line for swap. */
		logged.swap_bytes = logged.swap_bytes ?: use->swap_bytes;
		*use = logged;
		return;
	}
	/* Init's exit removes the container's mounts, which frees its files in tmpfs. */
	if (evidence->init_ending)
		use->shmem_bytes = MAX(use->shmem_bytes, evidence->sampled.shmem_bytes);
	missing = limit - MIN(limit, memory_use_total(use));
	/* The victim has freed its kernel memory too, as far as that fits beside its own size. */
	kernel = evidence->sampled.kernel_bytes - MIN(evidence->sampled.kernel_bytes, use->kernel_bytes);
	kernel = MIN(kernel, missing - MIN(missing, victim_bytes));
	use->kernel_bytes += kernel;
	missing -= kernel;
	/* The cgroup was full, so what it lacks now was the victim's. */
	if (evidence->at_own_limit && limit < UINT64_MAX && !evidence->init_ending)
		use->anon_bytes += missing;
	else if (use->anon_bytes < victim_bytes)
		use->anon_bytes += MIN(victim_bytes, missing);
	use->anon_bytes = MAX(use->anon_bytes, evidence->init_ending ? evidence->sampled.anon_bytes : 0);
}

bool autopsy_knows_victim(const struct autopsy *autopsy, const struct oom_evidence *evidence)
{
	const struct oom_report *report = evidence->report;
	bool logged = report->victim.pid != 0;

	for (unsigned i = 0; i < MIN(report->unplaced_count, LOGGED_KILLS_MAX); i++)
		logged |= largest_find(&autopsy->processes, report->unplaced[i].pid) != NULL;
	return (logged && evidence->same_pids) || largest_victim(&autopsy->processes);
}

void autopsy_reconstruct(struct autopsy *autopsy, const struct oom_evidence *evidence)
{
	list_processes(&autopsy->processes, evidence);
	divide_memory(autopsy, evidence);
}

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
		/*
		 * Growth counts from the first reading, since a forked child starts at its parent's size. So
		 * the pages that it copies, as in a Redis save, are put down to no process.
		 */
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
	/* A full list may come from a scan that was cut short. */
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
