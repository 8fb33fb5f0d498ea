/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/autopsy.h"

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

/* Every process that quietus has met itself, now or earlier. */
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
		/* An ending init takes its whole namespace along, so then no other SIGKILL means anything. */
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

/* Where pids cannot be compared, the name and the nearest size must do. */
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

/* Every kill has its line, so ours is among those that the rate limit has left without a summary. */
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
	/* While init lives, one that has gone may have gone long before. */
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
	/* With init go the container's mounts, and so its files in tmpfs. */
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
