/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/autopsy.h"

#include <signal.h>

#include "oom/autopsy.h"
#include "oom/usage.h"
#include "sys/clock.h"

/* A kill may follow, so the watcher itself looks at no more processes than take a millisecond or two. */
#define QUICK_LOOK_MAX 64
#define SURVEY_MAX 8192
#define SURVEY_LIMIT_MS (2 * SECOND_MS)
/* A survey follows each change by this share of the limit, or of what a container without one uses. */
#define SURVEY_SHARES 16
/* Between surveys, the sizes of the listed processes are read again after a change by this share. */
#define REREAD_SHARES 128
#define UNLIMITED_SCALE_MIN (1024 * MIB)
#define FIRST_SAMPLE_MS 100
#define SAMPLE_GAP_MIN_MS 50
/* A victim that is free to run has let go of its memory by then. */
#define VICTIM_EXIT_MS 1

static const struct largest_processes nothing_seen;

static const struct cgroup *cgroup_of(const struct watcher *watcher)
{
	return &watcher->termination.processes.cgroup;
}

static uint64_t age_of(struct watcher *watcher)
{
	watcher->usage.began_ms = watcher->usage.began_ms ?: watcher->now_ms;
	return watcher->now_ms - watcher->usage.began_ms;
}

static uint64_t read_limit(const struct watcher *watcher)
{
	const struct cgroup *cgroup = cgroup_of(watcher);

	return memory_dir_limit(cgroup->dirs[CGROUP_MEMORY], cgroup->v2[CGROUP_MEMORY]);
}

static void free_list(struct largest_processes **list)
{
	pages_free(*list, sizeof(**list));
	*list = NULL;
}

void watcher_forget_samples(struct watcher *watcher)
{
	if (watcher->usage.survey)
		close_fd(&watcher->usage.helper.fd);
	free_list(&watcher->usage.survey);
	free_list(&watcher->usage.seen);
	pages_free(watcher->usage.processes, sizeof(*watcher->usage.processes));
	watcher->usage.processes = NULL;
}

/* A dead process has no command line, so those are read while memory grows. */
static void survey(void *context)
{
	struct watcher *watcher = context;
	struct largest_processes largest = {}, *shared = watcher->usage.survey;

	largest_read(cgroup_of(watcher), SURVEY_MAX, &largest);
	*shared = largest;
	largest_read_commands(cgroup_of(watcher), shared);
}

static void start_survey(struct watcher *watcher)
{
	if (watcher->usage.survey)
		return;
	watcher->usage.surveyed_bytes = memory_use_held(&watcher->usage.use);
	watcher->usage.survey = pages_new_shared(sizeof(struct largest_processes));
	if (watcher->usage.survey &&
	    watcher_start_helper(watcher, &watcher->usage.helper, SURVEY_LIMIT_MS, survey,
	                         cgroup_of(watcher)->dirs[CGROUP_MEMBERS]) < 0)
		free_list(&watcher->usage.survey);
	/* One that is stuck is not given up on, since more of them would only pile up. */
	watcher->usage.helper.deadline_ms = NEVER;
}

/* It must not be taken for the next victim too. */
static void forget_victim(struct watcher *watcher)
{
	const struct process_use *victim = largest_victim(&watcher->record.autopsy.processes);

	if (victim && watcher->usage.seen && (victim = largest_find(watcher->usage.seen, victim->host_pid)))
		largest_remove(watcher->usage.seen, victim);
}

static void collect_survey(struct watcher *watcher)
{
	struct autopsy *autopsy = &watcher->record.autopsy;

	if (!watcher->usage.survey || !helper_collect(&watcher->usage.helper))
		return;
	if (watcher->usage.survey->count > 0) {
		/* The survey may have met the victim while it was exiting. */
		largest_recall_commands(watcher->usage.survey, watcher->usage.seen ?: &nothing_seen);
		free_list(&watcher->usage.seen);
		watcher->usage.seen = watcher->usage.survey;
		watcher->usage.survey = NULL;
		watcher->usage.processes =
			watcher->usage.processes ?: pages_new(sizeof(struct process_histories));
		if (watcher->usage.processes)
			process_histories_update(watcher->usage.processes, age_of(watcher),
			                         watcher->usage.seen);
		if (autopsy->at_ms > 0 && wall_age_ms(autopsy->at_ms) < SURVEY_LIMIT_MS) {
			largest_recall_commands(&autopsy->processes, watcher->usage.seen);
			watcher->unsaved = true;
		}
		forget_victim(watcher);
	}
	free_list(&watcher->usage.survey);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static void sample_processes(struct watcher *watcher, uint64_t limit)
{
	struct process_histories *histories = watcher->usage.processes;
	uint64_t held = memory_use_held(&watcher->usage.use), scale = limit ?: MAX(held, UNLIMITED_SCALE_MIN);
	struct process_use process;

	if (distance(held, watcher->usage.surveyed_bytes) >= MAX(scale / SURVEY_SHARES, 4 * MIB))
		start_survey(watcher);
	if (!histories)
		return;
	if (distance(held, watcher->usage.reread_bytes) >= MAX(scale / REREAD_SHARES, MIB)) {
		watcher->usage.reread_bytes = held;
		for (unsigned i = 0; i < histories->count; i++)
			if (process_use_read_again(&histories->list[i].latest, &process) &&
			    process.rss_bytes > 0)
				histories->list[i].latest = process;
	}
	process_histories_add(histories, age_of(watcher));
}

static uint64_t all_but_cache(const struct memory_use *use)
{
	return use->anon_bytes + use->shmem_bytes + use->kernel_bytes;
}

/* Between checks, only a container with a limit is sampled: while it is young, or heading for that limit. */
static uint64_t next_gap_ms(struct watcher *watcher, uint64_t limit, uint64_t held_before)
{
	uint64_t held = all_but_cache(&watcher->usage.use),
		 gap_ms = MAX(age_of(watcher) / 2, FIRST_SAMPLE_MS);
	uint64_t since_ms = watcher->now_ms - watcher->usage.sampled_ms;

	if (limit == 0)
		return NEVER;
	if (held > held_before + MIB && held < limit)
		gap_ms = MIN(gap_ms, (limit - held) / KIB * since_ms / ((held - held_before) / KIB) / 2);
	return gap_ms < watcher->record.settings.check_interval_ms ? MAX(gap_ms, SAMPLE_GAP_MIN_MS) : NEVER;
}

static void sample(struct watcher *watcher)
{
	uint64_t charged = cgroup_memory_used(cgroup_of(watcher)),
		 limit = watcher->memory.watch.own_limit_bytes;
	uint64_t before = all_but_cache(&watcher->usage.use), gap_ms;

	/* An idle container costs one small read. At the limit, memory grows as the page cache shrinks. */
	if (charged > 0 && (charged != watcher->usage.charged_bytes || (limit > 0 && charged > limit / 2))) {
		watcher->usage.use = memory_use_read(cgroup_of(watcher));
		limit = watcher->memory.watch.own_limit_bytes = read_limit(watcher);
	}
	memory_histories_add(&watcher->usage.histories, age_of(watcher), &watcher->usage.use);
	sample_processes(watcher, limit);
	gap_ms = next_gap_ms(watcher, limit, before);
	watcher->usage.next_ms = gap_ms == NEVER ? NEVER : watcher->now_ms + gap_ms;
	watcher->usage.sampled_ms = watcher->now_ms;
	watcher->usage.charged_bytes = charged;
}

void watcher_sample_memory(struct watcher *watcher, bool periodic)
{
	collect_survey(watcher);
	if (watcher->init_ended || watcher->termination.escalation.phase >= ESCALATION_KILLING)
		return;
	/* The first poll comes before the workload, when all that there is to see is the runtime. */
	if (age_of(watcher) == 0)
		watcher->usage.next_ms =
			watcher->memory.watch.own_limit_bytes ? watcher->now_ms + FIRST_SAMPLE_MS : NEVER;
	else if (periodic || watcher->now_ms >= watcher->usage.next_ms)
		sample(watcher);
	watcher_wake_by(watcher, watcher->usage.next_ms);
}

static void read_present(struct watcher *watcher)
{
	const struct process *init = &watcher->termination.processes.init;
	struct autopsy *autopsy = &watcher->record.autopsy;
	struct process_use process;

	collect_survey(watcher);
	*autopsy = (struct autopsy){
		.at_ms = wall_ms(),
		.limit_bytes = read_limit(watcher) ?: watcher->memory.watch.own_limit_bytes,
		.memory = memory_use_read(cgroup_of(watcher)),
	};
	/* The cgroup stops listing a process as soon as it begins to exit. */
	if (process_use_read(init->proc_dir, init->pid, &process) == 0 &&
	    process_use_check_killed(init->proc_dir, &process) == 0)
		largest_add(&autopsy->processes, &process);
	/* In a crowd, the quick look could miss those that are known to be large. */
	for (unsigned i = 0; watcher->usage.seen && i < watcher->usage.seen->count; i++) {
		const struct process_use *before = &watcher->usage.seen->list[i];

		if (before->host_pid != init->pid && process_use_read_again(before, &process) &&
		    (process.rss_bytes > 0 || process.killed))
			largest_add(&autopsy->processes, &process);
	}
	largest_read(cgroup_of(watcher), QUICK_LOOK_MAX, &autopsy->processes);
	largest_recall_commands(&autopsy->processes, watcher->usage.seen ?: &nothing_seen);
}

static void add_history(struct watcher *watcher)
{
	autopsy_add_growth(&watcher->record.autopsy, age_of(watcher), &watcher->usage.histories,
	                   watcher->usage.processes);
	watcher->unsaved = true;
	/* The next poll, which comes after any kill, looks for the command lines that are missing. */
	watcher->usage.surveyed_bytes = watcher->usage.next_ms = 0;
}

void watcher_take_autopsy(struct watcher *watcher)
{
	struct largest_processes *largest = &watcher->record.autopsy.processes;

	read_present(watcher);
	for (unsigned i = 0; i < largest->count; i++)
		largest->list[i].killed = false;
	add_history(watcher);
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

/* An autopsy of the last moments may have met the victim alive. */
static void recall(const struct watcher *watcher, struct largest_processes *seen, struct memory_use *use)
{
	const struct autopsy *last = &watcher->record.autopsy;

	*seen = *(watcher->usage.seen ?: &nothing_seen);
	*use = watcher->usage.use;
	if (last->at_ms == 0 || wall_age_ms(last->at_ms) > SECOND_MS || largest_victim(&last->processes))
		return;
	if (memory_use_held(&last->memory) > memory_use_held(use))
		*use = last->memory;
	for (unsigned i = 0; i < last->processes.count; i++)
		remember(seen, &last->processes.list[i]);
}

/* Where the log gives no pid, a pending SIGKILL shows the victim. See oom/usage.h for the pause. */
static void find_killed(struct largest_processes *present, struct largest_processes *seen)
{
	sleep_ms(VICTIM_EXIT_MS);
	for (unsigned i = present->count; i-- > 0;) {
		struct process_use *process = &present->list[i];
		cleanup_close int dir = proc_open(process->host_pid);

		if (process_use_check_killed(dir, process) < 0) {
			remember(seen, process);
			largest_remove(present, process);
		}
	}
}

void watcher_take_oom_autopsy(struct watcher *watcher, uint64_t kills)
{
	struct record *record = &watcher->record;
	struct oom_log *log = &watcher->memory.watch.log;
	const struct process_use *init, *victim;
	struct largest_processes seen;
	struct oom_evidence evidence = {
		.report = &log->report,
		.same_pids = log->init != 0,
		.kills = kills,
		.seen = &seen,
		.init = record->init.pid,
		.at_own_limit = record->oom.limit == OOM_LIMIT_CONTAINER,
		.parent_limit_bytes = record->oom.limit == OOM_LIMIT_PARENT ? record->oom.limit_bytes : 0,
	};

	collect_survey(watcher);
	recall(watcher, &seen, &evidence.sampled);
	read_present(watcher);
	if (!autopsy_knows_victim(&record->autopsy, &evidence))
		find_killed(&record->autopsy.processes, &seen);
	init = largest_find(&record->autopsy.processes, record->init.pid);
	evidence.init_ending = process_is_dying(&watcher->termination.processes.init);
	evidence.init_killed = record->initiator == INITIATOR_NONE && !log->group_killed &&
	                       (record->wait_status == SIGKILL || (init && init->killed));
	autopsy_reconstruct(&record->autopsy, &evidence);
	log->report = (struct oom_report){};
	add_history(watcher);

	victim = largest_victim(&record->autopsy.processes);
	if (victim && !record->oom.victim[0])
		COPY(record->oom.victim, victim->comm);
	forget_victim(watcher);
}
