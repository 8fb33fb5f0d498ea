/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/sampler.h"

#include <signal.h>

#include "cgroup/members.h"
#include "oom/usage.h"
#include "sys/clock.h"

/* A kill may follow, so the watcher itself looks at no more processes than take a millisecond or two. */
#define SHORT_SCAN_MAX 64
#define SURVEY_MAX 8192
#define SURVEY_LIMIT_MS (2 * SECOND_MS)
/* A survey follows each change by this share of the limit, or of what a container without one uses. */
#define SURVEY_SHARES 16
/* Between surveys, the sizes of the listed processes are read again after a change by this share. */
#define REREAD_SHARES 128
#define UNLIMITED_SCALE_MIN (1024 * MIB)
/* What a process can take, and be killed for, while a reader of its command line is preempted. */
#define TIME_SLICE_BYTES (8 * MIB)
#define FIRST_SAMPLE_MS 100
#define SAMPLE_GAP_MIN_MS 50
/* A victim that is free to run has let go of its memory by then, even behind a serial console. */
#define VICTIM_EXIT_MS 50

static const struct largest_processes nothing_seen;

static const struct cgroup *cgroup_of(const struct memory_sampler *sampler)
{
	return &sampler->run->termination.processes.cgroup;
}

static uint64_t age_of(struct memory_sampler *sampler)
{
	sampler->began_ms = sampler->began_ms ?: sampler->run->now_ms;
	return sampler->run->now_ms - sampler->began_ms;
}

static uint64_t read_limit(const struct memory_sampler *sampler)
{
	const struct cgroup *cgroup = cgroup_of(sampler);

	return memory_dir_limit(cgroup->dirs[CGROUP_MEMORY], cgroup->v2[CGROUP_MEMORY]);
}

static void free_list(struct largest_processes **list)
{
	pages_free(*list, sizeof(**list));
	*list = NULL;
}

void sampler_close(struct memory_sampler *sampler)
{
	if (sampler->survey)
		close_fd(&sampler->helper.fd);
	free_list(&sampler->survey);
	free_list(&sampler->seen);
	pages_free(sampler->processes, sizeof(*sampler->processes));
	sampler->processes = NULL;
}

/* A dead process has no command line, so those are read while memory grows. */
static void survey(void *context)
{
	struct memory_sampler *sampler = context;
	struct largest_processes largest = {}, *shared = sampler->survey;

	largest_read(cgroup_of(sampler), SURVEY_MAX, &largest);
	*shared = largest;
	if (!sampler->skipped_commands)
		largest_read_commands(cgroup_of(sampler), shared);
}

static void start_survey(struct memory_sampler *sampler, bool skip_commands)
{
	if (sampler->survey)
		return;
	sampler->skipped_commands = skip_commands;
	sampler->surveyed_bytes = memory_use_held(&sampler->use);
	sampler->survey = pages_new_shared(sizeof(struct largest_processes));
	if (sampler->survey && watched_start_helper(sampler->run, &sampler->helper, SURVEY_LIMIT_MS, survey,
	                                            sampler, cgroup_of(sampler)->dirs[CGROUP_MEMBERS]) < 0)
		free_list(&sampler->survey);
	/* Never replace a helper that hangs, since the next would hang too. */
	sampler->helper.deadline_ms = NEVER;
}

/* So that the last victim is not also taken for the next one. */
static void forget_victim(struct memory_sampler *sampler)
{
	const struct process_use *victim = largest_victim(&sampler->run->record.autopsy.processes);

	if (victim && sampler->seen && (victim = largest_find(sampler->seen, victim->host_pid)))
		largest_remove(sampler->seen, victim);
}

static void collect_survey(struct memory_sampler *sampler)
{
	struct autopsy *autopsy = &sampler->run->record.autopsy;

	if (!sampler->survey || !helper_collect(&sampler->helper))
		return;
	if (sampler->survey->count > 0) {
		/* The survey may have seen the victim while it was exiting. */
		largest_recall_commands(sampler->survey, sampler->seen ?: &nothing_seen);
		free_list(&sampler->seen);
		sampler->seen = sampler->survey;
		sampler->survey = NULL;
		sampler->processes = sampler->processes ?: pages_new(sizeof(struct process_histories));
		if (sampler->processes)
			process_histories_update(sampler->processes, age_of(sampler), sampler->seen);
		if (autopsy->at_ms > 0 && wall_age_ms(autopsy->at_ms) < SURVEY_LIMIT_MS) {
			largest_recall_commands(&autopsy->processes, sampler->seen);
			sampler->run->unsaved = true;
		}
		forget_victim(sampler);
	}
	free_list(&sampler->survey);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static uint64_t all_but_cache(const struct memory_use *use)
{
	return use->anon_bytes + use->shmem_bytes + use->kernel_bytes;
}

/* Near the limit, command lines are read only once the use has settled; see oom/usage.h. */
static bool kill_may_be_near(const struct memory_sampler *sampler, uint64_t limit, uint64_t held_before)
{
	uint64_t held = all_but_cache(&sampler->use);

	return limit > 0 && held + TIME_SLICE_BYTES > limit &&
	       (distance(held, held_before) >= MIB ||
	        wall_age_ms(sampler->run->record.autopsy.at_ms) < SURVEY_LIMIT_MS);
}

static void sample_processes(struct memory_sampler *sampler, uint64_t limit, bool kill_is_near)
{
	struct process_histories *histories = sampler->processes;
	uint64_t held = memory_use_held(&sampler->use), scale = limit ?: MAX(held, UNLIMITED_SCALE_MIN);
	struct process_use process;

	if (distance(held, sampler->surveyed_bytes) >= MAX(scale / SURVEY_SHARES, 4 * MIB) ||
	    (sampler->skipped_commands && !kill_is_near))
		start_survey(sampler, kill_is_near);
	if (!histories)
		return;
	if (distance(held, sampler->reread_bytes) >= MAX(scale / REREAD_SHARES, MIB)) {
		sampler->reread_bytes = held;
		for (unsigned i = 0; i < histories->count; i++)
			if (process_use_read_again(&histories->list[i].latest, &process) &&
			    process.rss_bytes > 0)
				histories->list[i].latest = process;
	}
	process_histories_add(histories, age_of(sampler));
}

/* Between checks, only a container with a limit is sampled: soon after its start, and until it settles. */
static uint64_t next_gap_ms(struct memory_sampler *sampler, uint64_t limit, uint64_t held_before)
{
	uint64_t held = all_but_cache(&sampler->use), gap_ms = MAX(age_of(sampler) / 2, FIRST_SAMPLE_MS);
	uint64_t since_ms = sampler->run->now_ms - sampler->sampled_ms;

	if (limit == 0)
		return NEVER;
	if (sampler->skipped_commands)
		gap_ms = MIN(gap_ms, SECOND_MS);
	if (held > held_before + MIB && held < limit)
		gap_ms = MIN(gap_ms, (limit - held) / KIB * since_ms / ((held - held_before) / KIB) / 2);
	return gap_ms < sampler->run->record.settings.check_interval_ms ? MAX(gap_ms, SAMPLE_GAP_MIN_MS)
	                                                                : NEVER;
}

void sampler_read_peak(struct memory_sampler *sampler)
{
	const struct cgroup *cgroup = cgroup_of(sampler);
	struct oom_facts *oom = &sampler->run->record.oom;
	/* v2 keeps a peak only from Linux 5.19. */
	uint64_t read = memory_dir_peak(cgroup->dirs[CGROUP_MEMORY], cgroup->v2[CGROUP_MEMORY]);

	oom->peak_bytes = MAX(oom->peak_bytes, read ?: sampler->charged_bytes);
	if (!sampler->run->termination.init_dead)
		return;
	/* Without the shim, the runtime may have removed the cgroup already. */
	sampler->has_last_peak |= read > 0;
	oom->peak_is_lower_bound = !sampler->has_last_peak && oom->limit != OOM_LIMIT_CONTAINER;
}

static void sample(struct memory_sampler *sampler)
{
	uint64_t charged = cgroup_memory_used(cgroup_of(sampler)), limit = sampler->watch->own_limit_bytes;
	uint64_t before = all_but_cache(&sampler->use), gap_ms;

	/* An idle container costs one small read. At the limit, memory grows as the page cache shrinks. */
	if (charged > 0 && (charged != sampler->charged_bytes || (limit > 0 && charged > limit / 2))) {
		sampler->use = memory_use_read(cgroup_of(sampler));
		limit = sampler->watch->own_limit_bytes = read_limit(sampler);
	}
	memory_histories_add(&sampler->histories, age_of(sampler), &sampler->use);
	sample_processes(sampler, limit, kill_may_be_near(sampler, limit, before));
	gap_ms = next_gap_ms(sampler, limit, before);
	sampler->next_ms = gap_ms == NEVER ? NEVER : sampler->run->now_ms + gap_ms;
	sampler->sampled_ms = sampler->run->now_ms;
	if (charged == sampler->charged_bytes)
		return;
	sampler->charged_bytes = charged;
	/* Not only at the exit, when the cgroup may have been removed. */
	sampler_read_peak(sampler);
}

void sampler_poll(struct memory_sampler *sampler, bool periodic)
{
	struct watched_run *run = sampler->run;

	collect_survey(sampler);
	if (run->init_ended || run->termination.escalation.phase >= ESCALATION_KILLING)
		return;
	/* The first poll comes before the workload, when all that there is to see is the runtime. */
	if (age_of(sampler) == 0)
		sampler->next_ms = sampler->watch->own_limit_bytes ? run->now_ms + FIRST_SAMPLE_MS : NEVER;
	else if (watched_expects_oom_kill(run))
		sampler->next_ms = run->oom_kill_due_ms;
	else if (periodic || run->now_ms >= sampler->next_ms)
		sample(sampler);
	watched_wake_by(run, sampler->next_ms);
}

static void read_present(struct memory_sampler *sampler)
{
	const struct process *init = &sampler->run->termination.processes.init;
	struct autopsy *autopsy = &sampler->run->record.autopsy;
	struct process_use process;

	collect_survey(sampler);
	*autopsy = (struct autopsy){
		.at_ms = wall_ms(),
		.limit_bytes = read_limit(sampler) ?: sampler->watch->own_limit_bytes,
		.memory = memory_use_read(cgroup_of(sampler)),
	};
	/* The cgroup stops listing a process as soon as it begins to exit. */
	if (process_use_read(init->proc_dir, init->pid, &process) == 0 &&
	    process_use_check_killed(init->proc_dir, &process) == 0)
		largest_add(&autopsy->processes, &process);
	/* With many processes, the short scan could miss those that are known to be large. */
	for (unsigned i = 0; sampler->seen && i < sampler->seen->count; i++) {
		const struct process_use *before = &sampler->seen->list[i];

		if (before->host_pid != init->pid && process_use_read_again(before, &process) &&
		    (process.rss_bytes > 0 || process.killed))
			largest_add(&autopsy->processes, &process);
	}
	largest_read(cgroup_of(sampler), SHORT_SCAN_MAX, &autopsy->processes);
	largest_recall_commands(&autopsy->processes, sampler->seen ?: &nothing_seen);
}

static void add_history(struct memory_sampler *sampler)
{
	autopsy_add_growth(&sampler->run->record.autopsy, age_of(sampler), &sampler->histories,
	                   sampler->processes);
	sampler->run->unsaved = true;
	/* The next poll, which comes after any kill, looks for the command lines that are missing. */
	sampler->surveyed_bytes = sampler->next_ms = 0;
}

void sampler_take_autopsy(struct memory_sampler *sampler)
{
	struct largest_processes *largest = &sampler->run->record.autopsy.processes;

	read_present(sampler);
	for (unsigned i = 0; i < largest->count; i++)
		largest->list[i].killed = false;
	add_history(sampler);
}

static void remember(struct largest_processes *seen, const struct process_use *process)
{
	const struct process_use *older = largest_find(seen, process->host_pid);

	if (older && older->rss_bytes >= process->rss_bytes)
		return;
	if (older)
		largest_remove(seen, older);
	largest_add(seen, process);
}

/* What was seen while the victim lived: by the surveys, and by an autopsy of the last second. */
static void recall(struct memory_sampler *sampler, struct largest_processes *seen, struct memory_use *use)
{
	const struct autopsy *last = &sampler->run->record.autopsy;

	/* A survey that was still running may have come after the kill, so it only adds to the one before. */
	*seen = *(sampler->seen ?: &nothing_seen);
	collect_survey(sampler);
	for (unsigned i = 0; sampler->seen && i < sampler->seen->count; i++)
		remember(seen, &sampler->seen->list[i]);
	*use = sampler->use;
	if (last->at_ms == 0 || wall_age_ms(last->at_ms) > SECOND_MS || largest_victim(&last->processes))
		return;
	if (memory_use_held(&last->memory) > memory_use_held(use))
		*use = last->memory;
	for (unsigned i = 0; i < last->processes.count; i++)
		remember(seen, &last->processes.list[i]);
}

static bool victim_has_let_go(const struct memory_sampler *sampler)
{
	const struct record *record = &sampler->run->record;
	const struct largest_processes *present = &record->autopsy.processes;

	/* Init's death ends the others anyway, and its log's reader may leave with it. */
	if (record->oom.victim_pid)
		return record->oom.victim_pid == record->init.pid ||
		       !process_has_memory(record->oom.victim_pid);
	for (unsigned i = 0; i < present->count; i++)
		if (!process_has_memory(present->list[i].host_pid))
			return true;
	return present->count == 0 ||
	       (record->oom.limit == OOM_LIMIT_CONTAINER &&
	        cgroup_memory_used(cgroup_of(sampler)) + MIB < record->oom.limit_bytes);
}

/* Until then, as little as possible may be read of it; see oom/usage.h. */
static bool await_victim(struct memory_sampler *sampler)
{
	for (uint64_t began = now_ms(); !victim_has_let_go(sampler); sleep_ms(1))
		if (now_ms() - began >= VICTIM_EXIT_MS)
			return false;
	return true;
}

/*
 * Where the log gives no pid, a pending SIGKILL shows the victim. Once a lone victim has let go, a process
 * that still has memory can only be the next one, so its status is not read.
 */
static void find_killed(struct largest_processes *present, struct largest_processes *seen, bool others_live)
{
	for (unsigned i = present->count; i-- > 0;) {
		struct process_use *process = &present->list[i];
		cleanup_close int dir = proc_open(process->host_pid);

		if (others_live && process_has_memory(process->host_pid))
			continue;
		if (process_use_check_killed(dir, process) < 0) {
			remember(seen, process);
			largest_remove(present, process);
		}
	}
}

void sampler_take_oom_autopsy(struct memory_sampler *sampler, uint64_t kills)
{
	struct record *record = &sampler->run->record;
	struct oom_log *log = &sampler->watch->log;
	const struct process_use *init, *victim;
	struct largest_processes seen;
	bool has_let_go;
	struct oom_evidence evidence = {
		.report = &log->report,
		.same_pids = log->init != 0,
		.kills = kills,
		.seen = &seen,
		.init = record->init.pid,
		.at_own_limit = record->oom.limit == OOM_LIMIT_CONTAINER,
		.parent_limit_bytes = record->oom.limit == OOM_LIMIT_PARENT ? record->oom.limit_bytes : 0,
	};

	recall(sampler, &seen, &evidence.sampled);
	/* A victim that the log does not name has to be seen before it is gone. */
	if (!record->oom.victim_pid)
		read_present(sampler);
	has_let_go = await_victim(sampler);
	if (record->oom.victim_pid)
		read_present(sampler);
	evidence.init_ending = process_is_dying(&sampler->run->termination.processes.init);
	if (!autopsy_knows_victim(&record->autopsy, &evidence))
		find_killed(&record->autopsy.processes, &seen, has_let_go && !evidence.init_ending);
	init = largest_find(&record->autopsy.processes, record->init.pid);
	evidence.init_killed = record->initiator == INITIATOR_NONE && !log->group_killed &&
	                       (record->wait_status == SIGKILL || (init && init->killed));
	autopsy_reconstruct(&record->autopsy, &evidence);
	log->report = (struct oom_report){};
	add_history(sampler);

	victim = largest_victim(&record->autopsy.processes);
	if (victim && !record->oom.victim[0])
		COPY(record->oom.victim, victim->comm);
	forget_victim(sampler);
}
