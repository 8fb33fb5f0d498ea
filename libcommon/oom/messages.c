/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/messages.h"

#include <inttypes.h>

#include "run/exit_cause.h"

/* Whether shared memory held so much that a larger limit would only delay the OOM. */
static bool blames_shared_memory(const struct autopsy *autopsy)
{
	uint64_t shared = autopsy->memory.shmem_bytes;

	return shared > MAX(memory_use_total(&autopsy->memory) / 2, autopsy->limit_bytes / 4);
}

static void add_limit(struct text *text, const struct record *record)
{
	const struct oom_facts *oom = &record->oom;

	if (oom->limit == OOM_LIMIT_CONTAINER)
		text_addf(text, " at the %s's memory limit", record_noun(record));
	else if (oom->limit == OOM_LIMIT_NESTED)
		text_addf(text, " at a limit that the %s set inside itself", record_noun(record));
	else if (oom->limit == OOM_LIMIT_PARENT)
		text_add(text, " at a parent cgroup's memory limit");
	else if (oom->limit == OOM_LIMIT_HOST)
		text_add(text, " when the host ran out of memory");
	if (oom->limit_bytes > 0)
		text_addf(text, "%s of %s", oom->limit == OOM_LIMIT_NESTED ? "," : "",
		          FORMAT_SIZE(oom->limit_bytes));
}

/* A bare "pid" is the container's own number, as in the list of the largest processes. */
static void add_victim_pid(struct text *text, const struct record *record)
{
	const struct process_use *listed = largest_victim(&record->autopsy.processes);
	const struct oom_facts *oom = &record->oom;

	if (listed && listed->pid > 0 &&
	    (oom->victim_pid > 0 ? listed->host_pid == oom->victim_pid : streq(listed->comm, oom->victim)))
		text_addf(text, " (pid %d)", listed->pid);
	else if (oom->victim_pid > 0)
		text_addf(text, " (host pid %d)", oom->victim_pid);
}

void report_oom(struct text *text, const struct record *record)
{
	const struct oom_facts *oom = &record->oom;

	if (oom->kills == 0) {
		text_add(text, "its processes hung");
		add_limit(text, record);
		text_add(text, " with the OOM killer disabled");
		return;
	}
	text_add(text, "the kernel's OOM killer took ");
	if (oom->kills > 1)
		text_addf(text, "%" PRIu64 " processes%s", oom->kills, oom->victim[0] ? ", last " : "");
	else if (!oom->victim[0])
		text_add(text, "a process");
	if (oom->victim[0]) {
		text_addf(text, "'%s'", oom->victim);
		add_victim_pid(text, record);
	}
	add_limit(text, record);
	if (oom->victim_from_exec)
		text_add(text, " (the victim came from an exec)");
	if (blames_shared_memory(&record->autopsy))
		text_addf(text, ", while files in /dev/shm or other shared memory held %s",
		          FORMAT_SIZE(record->autopsy.memory.shmem_bytes));
}

void report_out_of_memory(struct text *text, const struct record *record)
{
	text_add(text, "Out of memory: ");
	report_oom(text, record);
}

void report_thrashing(struct text *text, const struct record *record, bool in_full)
{
	text_addf(text, "Thrashing: %s%s was stalled on memory for %s", in_full ? "the " : "it",
	          in_full ? record_noun(record) : "", FORMAT_DURATION(record->settings.thrash_timeout_ms));
	if (in_full && record->autopsy.limit_bytes > 0)
		text_addf(text, " under its limit of %s", FORMAT_SIZE(record->autopsy.limit_bytes));
}

void report_outlived_oom(struct text *text, const struct record *record)
{
	if (exit_may_hide_oom(record))
		text_addf(text, ", only %s after ",
		          FORMAT_AGE(record_end_ms(record) - record->oom.killed_at_ms));
	else
		text_add(text, record->state == STATE_RUNNING ? ", although " : "; earlier, ");
	report_oom(text, record);
	if (stands_still_after_oom(record))
		text_addf(text, "; it is standing still, and has used no processor time for %s",
		          FORMAT_AGE(oom_idle_ms(record)));
}

void report_runs_on(struct text *text, const struct record *record)
{
	if (record->settings.oom_policy == OOM_POLICY_REPORT && record->oom.limit != OOM_LIMIT_NESTED)
		text_addf(text, "The %s runs on. To have an OOM kill end it, set QUIETUS_OOM_POLICY=kill.",
		          record_noun(record));
}

void report_memory_use(struct text *text, const struct memory_use *use)
{
	text_addf(text, "processes %s, shared memory and tmpfs %s, page cache %s, kernel %s",
	          FORMAT_SIZE(use->anon_bytes), FORMAT_SIZE(use->shmem_bytes), FORMAT_SIZE(use->file_bytes),
	          FORMAT_SIZE(use->kernel_bytes));
	if (use->swap_bytes > 0)
		text_addf(text, ", and %s in swap", FORMAT_SIZE(use->swap_bytes));
}

static void add_name(struct text *text, const struct process_use *process)
{
	text_addf(text, "'%s'", process->comm);
	if (process->pid > 0)
		text_addf(text, " (pid %d)", process->pid);
}

static void add_sized_name(struct text *text, const struct process_use *process)
{
	add_name(text, process);
	if (process->rss_bytes > 0)
		text_addf(text, " %s", FORMAT_SIZE(process->rss_bytes));
}

void report_largest(struct text *text, const struct largest_processes *largest, unsigned most)
{
	for (unsigned i = 0; i < MIN(largest->count, most); i++) {
		text_add(text, i == 0 ? "Largest: " : ", ");
		add_sized_name(text, &largest->list[i]);
	}
}

void report_at_limit(struct text *text, const struct record *record)
{
	const struct autopsy *autopsy = &record->autopsy;

	text_addf(text, "Out of memory: the %s has reached its memory limit of %s%s", record_noun(record),
	          FORMAT_SIZE(autopsy->limit_bytes), autopsy->processes.count > 0 ? ". " : "");
	report_largest(text, &autopsy->processes, 1);
}

static bool is_notable(uint64_t part, uint64_t whole)
{
	return part >= MAX(whole / 8, MIB);
}

static bool is_most(uint64_t part, uint64_t whole)
{
	return part >= MAX(whole / 3 * 2, MIB);
}

/* The process that grew most need not be the largest. NULL if none was seen to grow much. */
static const struct process_use *most_grown(const struct autopsy *autopsy)
{
	const struct largest_processes *largest = &autopsy->processes;
	const struct process_use *found = NULL;

	for (unsigned i = 0; i < largest->count; i++)
		if (!found || largest->list[i].grown_bytes > found->grown_bytes)
			found = &largest->list[i];
	return found && is_notable(found->grown_bytes, autopsy->grown.anon_bytes) ? found : NULL;
}

struct worker_growth {
	unsigned count;
	uint64_t bytes;
};

/* `first` and the processes of its name that grew about as much, such as a pool's workers. */
static struct worker_growth grown_alike(const struct autopsy *autopsy, const struct process_use *first)
{
	const struct largest_processes *largest = &autopsy->processes;
	struct worker_growth workers = {};

	for (unsigned i = 0; first && i < largest->count; i++)
		if (streq(largest->list[i].comm, first->comm) &&
		    largest->list[i].grown_bytes >= first->grown_bytes / 2) {
			workers.count++;
			workers.bytes += largest->list[i].grown_bytes;
		}
	return workers;
}

static bool has_more_processes(const struct autopsy *autopsy)
{
	uint64_t before = autopsy->total_before;

	return before > 0 && autopsy->processes.total > before + before / 4;
}

static void add_grown_kinds(struct text *text, const struct memory_use *grown, uint64_t whole)
{
	const struct {
		const char *name;
		uint64_t bytes;
	} kinds[] = {
		{ "processes", grown->anon_bytes },
		{ "shared memory and tmpfs", grown->shmem_bytes },
		{ "kernel", grown->kernel_bytes },
		{ "swap", grown->swap_bytes },
	};
	bool any = false;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (is_notable(kinds[i].bytes, whole)) {
			text_addf(text, "%s%s +%s", any ? ", " : " (", kinds[i].name,
			          FORMAT_SIZE(kinds[i].bytes));
			any = true;
		}
	if (any)
		text_add(text, ")");
}

void report_growth(struct text *text, const struct autopsy *autopsy)
{
	struct growth growth = usage_history_growth(&autopsy->history);
	const char *size = FORMAT_SIZE(growth.bytes), *age = FORMAT_AGE(growth.ms);
	const struct process_use *process = most_grown(autopsy);
	struct worker_growth workers = grown_alike(autopsy, process);

	if (growth.trend == TREND_NONE)
		return;
	if (growth.trend == TREND_SPIKE)
		text_addf(text, "rose by %s within %s", size, age);
	else if (growth.trend != TREND_PLATEAU)
		text_addf(text, "rose %s by %s in the last %s",
		          growth.trend == TREND_STEADY ? "steadily" : "unevenly", size, age);
	else if (growth.bytes >= MIB)
		text_addf(text, "rose by only %s in the last %s", size, age);
	else
		text_addf(text, "was already this high %s earlier", age);
	add_grown_kinds(text, &autopsy->grown, growth.bytes);
	if (workers.count > 1) {
		text_addf(text, "; %u '%s' processes grew by %s together", workers.count, process->comm,
		          FORMAT_SIZE(workers.bytes));
	} else if (process) {
		text_add(text, "; ");
		add_name(text, process);
		text_addf(text, " grew by %s in %s", FORMAT_SIZE(process->grown_bytes),
		          FORMAT_AGE(process->grown_ms));
	}
	if (has_more_processes(autopsy))
		text_addf(text, "; the number of processes went from %" PRIu64 " to %" PRIu64,
		          autopsy->total_before, autopsy->processes.total);
}

/* Whether the growth is spread over new processes: not in older ones, and not all in one new one. */
static bool grew_by_number(const struct autopsy *autopsy, const struct growth *growth)
{
	const struct largest_processes *largest = &autopsy->processes;
	uint64_t in_older = 0;

	for (unsigned i = 0; i < largest->count; i++)
		if (largest->list[i].grown_ms == growth->ms)
			in_older += largest->list[i].grown_bytes;
		else if (is_most(largest->list[i].rss_bytes, growth->bytes))
			return false;
	return has_more_processes(autopsy) && in_older < growth->bytes / 2;
}

void report_memory_advice(struct text *text, const struct autopsy *autopsy, const char *limit)
{
	struct growth growth = usage_history_growth(&autopsy->history);
	const struct memory_use *grown = &autopsy->grown;
	const struct process_use *process = most_grown(autopsy);
	struct worker_growth workers = grown_alike(autopsy, process);
	/* A process's size leaves out its swap, so only what stayed in memory can be compared. */
	uint64_t resident = memory_use_total(grown);
	bool rose = growth.trend != TREND_PLATEAU && is_notable(resident, growth.bytes);

	if (rose && is_most(grown->shmem_bytes, resident)) {
		text_addf(text,
		          "Shared memory grew most. Look for files in /dev/shm or another tmpfs that the "
		          "workload no longer needs, or raise %s.",
		          limit);
	} else if (rose && workers.count > 1 && is_most(workers.bytes, resident)) {
		text_addf(text,
		          "Raise %s if each '%s' needs that much, or run fewer at "
		          "a time. If they never stop growing, either only puts the next OOM off.",
		          limit, process->comm);
	} else if (rose && process && is_most(process->grown_bytes, resident)) {
		text_addf(text, "Raise %s if ", limit);
		add_name(text, process);
		text_add(text,
		         " needs that much. If it never stops growing, a larger limit only puts the next "
		         "OOM off.");
	} else if (rose && grew_by_number(autopsy, &growth)) {
		text_addf(text, "Raise %s, or run fewer processes at a time.", limit);
	} else if ((rose && is_most(grown->kernel_bytes, resident)) ||
	           is_most(autopsy->memory.kernel_bytes, memory_use_total(&autopsy->memory))) {
		text_addf(text,
		          "Kernel memory counts towards the limit, and shows in no process's size. Look for "
		          "many files in a tmpfs, open files, sockets, pipes or threads, or raise %s.",
		          limit);
	} else {
		text_addf(text, "Raise %s, or have the workload use less.", limit);
	}
}

void report_memory_summary(struct text *text, const struct autopsy *autopsy)
{
	if (memory_use_held(&autopsy->memory) == 0)
		return;
	text_add(text, "Memory: ");
	report_memory_use(text, &autopsy->memory);
	if (usage_history_growth(&autopsy->history).trend != TREND_NONE) {
		text_add(text, ". Use ");
		report_growth(text, autopsy);
	}
}

void report_outlived_oom_advice(struct text *text, const struct record *record)
{
	if (stands_still_after_oom(record))
		text_add(text, "If it should be busy, it may be waiting for the process that was killed: "
		               "restart it, with QUIETUS_OOM_POLICY=kill to have an OOM kill end it. ");
	else if (exit_may_hide_oom(record))
		text_add(text, "Check its results, which may be incomplete. QUIETUS_OOM_POLICY=kill makes "
		               "such a run fail. ");
}

/* What to raise after an OOM at the run's own limit. */
static const char *own_limit_name(const struct record *record)
{
	uint64_t hosts_bytes = record->settings.host_memory_bytes;

	if (record->integration != INTEGRATION_JOB)
		return "the container's memory limit";
	/* The kernel rounds a limit down to whole pages. */
	if (hosts_bytes > 0 && record->oom.limit_bytes + (uint64_t)getpagesize() > hosts_bytes)
		return "the host's job_memory_per_gpu, which --memory cannot exceed";
	return "the job's --memory";
}

bool report_oom_advice(struct text *text, const struct record *record)
{
	static const char for_limits[][96] = {
		[OOM_LIMIT_NESTED] = "Raise the limit of the cgroup inside the container.",
		[OOM_LIMIT_PARENT] = "Raise the limit of the pod, slice or parent cgroup, or run less in it.",
		[OOM_LIMIT_HOST] = "Give the host's containers memory limits that fit it, or run fewer.",
	};
	static const char for_jobs[][128] = {
		[OOM_LIMIT_NESTED] = "Raise the limit of the cgroup inside the job.",
		[OOM_LIMIT_PARENT] =
			"That limit is shared with all that you run there. Run less at a time, and "
			"give each job a limit of its own with --memory.",
		[OOM_LIMIT_HOST] = "Give jobs memory limits that fit the host, with --memory or "
				   "job_memory_per_gpu, so that a leak ends only its own job.",
	};

	if (blames_shared_memory(&record->autopsy))
		text_add(text,
		         "Remove what the workload no longer needs from /dev/shm and any other tmpfs, or "
		         "keep it on a disk. It counts as memory, and killing a process does not free it.");
	else if (record->oom.limit == OOM_LIMIT_CONTAINER || record_step(record, STEP_THRASH))
		report_memory_advice(text, &record->autopsy, own_limit_name(record));
	else if (record->oom.limit != OOM_LIMIT_NONE)
		text_add(text, record->integration == INTEGRATION_JOB ? for_jobs[record->oom.limit]
		                                                      : for_limits[record->oom.limit]);
	else
		return false;
	return true;
}

static void add_process(struct json *object, const struct process_use *process)
{
	json_add_integer_if(object, "pid", process->pid, process->pid > 0);
	json_add_integer_if(object, "host_pid", process->host_pid, process->host_pid > 0);
	json_add_string(object, "comm", process->comm);
	json_add_nonempty(object, "command", process->command);
	json_add_integer(object, "rss_bytes", (int64_t)process->rss_bytes);
	json_add_bool(object, "killed", process->killed);
	json_add_integer_if(object, "grown_bytes", (int64_t)process->grown_bytes, process->grown_ms > 0);
	json_add_integer_if(object, "grown_ms", (int64_t)process->grown_ms, process->grown_ms > 0);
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
	json_add_integer(memory, "swap_bytes", (int64_t)autopsy->memory.swap_bytes);
	add_history(json_add(object, "history", JSON_OBJECT), &autopsy->history);
}

static void add_signal(struct text *text, int signal)
{
	if (sigabbrev_np(signal))
		text_addf(text, "SIG%s", sigabbrev_np(signal));
	else
		text_addf(text, "signal %d", signal);
}

static void add_delivery(struct text *text, const struct record *record, const char *comm)
{
	const struct warning_settings *settings = &record->settings.warning;

	text_add(text, mode_enforces(&record->settings) ? "sent " : "would have sent ");
	add_signal(text, settings->signal);
	if (settings->target == WARNING_TO_ALL)
		text_add(text, " to every process");
	else if (settings->target == WARNING_TO_INIT)
		text_add(text, record->integration == INTEGRATION_JOB ? " to its command" : " to init");
	else if (comm[0])
		text_addf(text, " to the largest process, '%s',", comm);
	else
		text_add(text, " to the largest process");
}

static void add_use(struct text *text, uint64_t used_bytes, uint64_t limit_bytes, uint64_t own_bytes)
{
	text_addf(text, " with %s in use of %s memory limit of %s", FORMAT_SIZE(used_bytes),
	          own_bytes > 0 ? "a parent cgroup's" : "the", FORMAT_SIZE(limit_bytes));
	if (own_bytes > 0)
		text_addf(text, ", %s of it here", FORMAT_SIZE(own_bytes));
}

void report_warning(struct text *text, const struct record *record)
{
	add_delivery(text, record, record->warnings.comm);
	add_use(text, record->warnings.used_bytes, record->warnings.limit_bytes, record->warnings.own_bytes);
}

void report_past_warning(struct text *text, const struct record *record, const struct step *step)
{
	const struct past_warning *warning = record_past_warning(record, step);

	add_delivery(text, record, warning ? warning->comm : "");
	if (warning)
		add_use(text, warning->used_bytes, warning->limit_bytes, warning->own_bytes);
}

void report_cannot_warn(struct text *text, const struct record *record)
{
	const struct warning_settings *settings = &record->settings.warning;
	uint64_t limit_bytes = record->warnings.unfit_limit_bytes;

	text_add(text, "cannot send oom_signal before an OOM");
	if (limit_bytes == 0 && record->integration == INTEGRATION_JOB)
		text_add(text, " while the job has no memory limit; give it one with --memory");
	else if (limit_bytes == 0)
		text_add(text, " while the container has no memory limit of its own");
	else
		text_addf(text,
		          ": oom_reserve must be at least 1 MiB and leave as much, and is %s of a memory "
		          "limit of %s",
		          FORMAT_SIZE(size_of_share(settings->reserve, limit_bytes)),
		          FORMAT_SIZE(limit_bytes));
}
