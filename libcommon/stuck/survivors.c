/* SPDX-License-Identifier: Apache-2.0 */
#include "stuck/survivors.h"

#include <inttypes.h>

#include "cgroup/control.h"
#include "cgroup/members.h"
#include "kill/termination.h"
#include "run/liveness.h"
#include "run/record.h"
#include "stuck/blockage.h"
#include "sys/child.h"
#include "sys/clock.h"

/* A little more than the longest period that a CPU quota can have. */
#define THROTTLING_WAIT_MS 1100

/* A search for a parent cgroup that freezes or throttles the container. */
struct parent_search {
	bool v2, sampled;
	unsigned depth;
	uint64_t throttled_periods[32]; /* of the nearest parents, when they were last looked at */
	char path[CGROUP_PATH_SIZE];    /* "" if there is none */
};

struct search {
	struct termination container;
	struct survivors *survivors;
	struct parent_search throttler;
	uint64_t pid_namespace; /* 0 unless the container has its own */
};

/* The thread that keeps the process from exiting: one that sleeps or is stopped, else any that has not ended.
 */
static int open_worst_thread(pid_t pid, struct task_status *ret)
{
	cleanup_close int process = proc_open(pid);
	cleanup_dir struct dir threads;
	char worst[16] = "";
	int worst_rank = 0;

	dir_open(&threads, process, "task");
	for (const char *thread; (thread = dir_next(&threads));) {
		struct task_status status;
		int rank;

		if (task_status_read(threads.fd, thread, &status) < 0)
			continue;
		rank = task_is_zombie(&status) ? 1 : strchr("Dt", status.state) ? 3 : 2;
		if (rank > worst_rank) {
			worst_rank = rank;
			*ret = status;
			COPY(worst, thread);
		}
	}
	return worst[0] ? subdir_open(threads.fd, worst) : -ESRCH;
}

static bool is_listed(const struct survivors *survivors, pid_t pid)
{
	for (unsigned i = 0; i < survivors->count; i++)
		if (survivors->list[i].pid == pid)
			return true;
	return false;
}

static void add_survivor(struct survivors *survivors, pid_t pid)
{
	struct task_status status = {};
	cleanup_close int task = is_listed(survivors, pid) ? -EEXIST : open_worst_thread(pid, &status);
	struct survivor *survivor;

	if (task < 0)
		return;
	survivors->total++;
	if (survivors->count == SURVIVORS_MAX)
		return;
	survivor = &survivors->list[survivors->count];
	*survivor = (struct survivor){ .pid = pid, .state = { status.state } };
	COPY(survivor->reason, "it has not exited, and could not be examined in time");
	proc_read_comm(pid, survivor->comm);
	task_read_wchan(task, survivor->wchan);
	survivors->count++;
}

static int add_member(pid_t pid, void *context)
{
	struct search *search = context;

	if (pid != search->container.processes.init.pid)
		add_survivor(search->survivors, pid);
	return 0;
}

/* The cgroup's lists leave out zombies, and on newer kernels whatever has begun to exit. */
static void add_unlisted(struct search *search)
{
	cleanup_dir struct dir processes;

	dir_open(&processes, AT_FDCWD, "/proc");
	for (pid_t pid; search->survivors->count < SURVIVORS_MAX && (pid = dir_next_pid(&processes));) {
		cleanup_process struct process process = PROCESS_NONE;

		if (pid == search->container.processes.init.pid || process_open_pid(&process, pid) < 0)
			continue;
		if (search->pid_namespace
		            ? proc_namespace(process.proc_dir, "pid") == search->pid_namespace
		            : !process_is_dead(&process) &&
		                      cgroup_contains(&search->container.processes.cgroup, &process))
			add_survivor(search->survivors, pid);
	}
}

static int find_freezer(int dir, const char *path, void *context)
{
	struct parent_search *search = context;

	return cgroup_dir_freezes(dir, false) && COPY(search->path, path);
}

static int find_throttler(int dir, const char *path, void *context)
{
	struct parent_search *search = context;
	uint64_t periods = cgroup_dir_throttled_periods(dir, search->v2), *before;

	if (periods == NEVER || search->depth == ARRAY_SIZE(search->throttled_periods))
		return 0;
	before = &search->throttled_periods[search->depth++];
	if (search->sampled && periods > *before)
		return COPY(search->path, path);
	*before = periods;
	return 0;
}

/* A quota alone proves nothing: the parent must be throttled right now. */
static bool is_throttled(const struct cgroup *cgroup, struct parent_search *search)
{
	uint64_t deadline_ms = search->sampled ? 0 : now_ms() + THROTTLING_WAIT_MS;

	search->v2 = cgroup->v2[CGROUP_CPU];
	for (; now_ms() < deadline_ms; sleep_ms(50)) {
		search->depth = 0;
		if (cgroup_walk_up(cgroup, CGROUP_CPU, find_throttler, search) > 0 || search->depth == 0)
			break;
		search->sampled = true;
	}
	return search->path[0];
}

static bool blame_parent_cgroup(struct search *search, const struct task_status *status,
                                struct survivor *survivor)
{
	const struct cgroup *cgroup = &search->container.processes.cgroup;
	struct parent_search freezer, *throttler = &search->throttler;

	/* SIGKILL works under the v2 freezer, so only v1's can be the cause. */
	if (status->state == 'D' && !cgroup->v2[CGROUP_FREEZER] &&
	    cgroup_walk_up(cgroup, CGROUP_FREEZER, find_freezer, &freezer) > 0) {
		FORMAT(survivor->reason, "frozen by the parent cgroup %s, which is not quietus's to thaw",
		       freezer.path);
		ABBREVIATE(survivor->remedy, "Write THAWED to freezer.state in the cgroup %s.", freezer.path);
	} else if (status->state == 'R' && task_is_dying(status) && is_throttled(cgroup, throttler)) {
		FORMAT(survivor->reason,
		       "throttled by the CPU quota of the parent cgroup %s, which is not quietus's to lift",
		       throttler->path);
		ABBREVIATE(survivor->remedy, "Raise or lift the CPU quota of the cgroup %s.",
		           throttler->path);
	} else {
		return false;
	}
	return true;
}

static bool blame_other_process(const struct search *search, const struct task_status *status,
                                struct survivor *survivor)
{
	bool traced = status->tracer > 0 && (status->state == 't' || task_is_zombie(status));
	pid_t culprit = traced ? status->tracer : status->parent;
	char comm[COMM_SIZE];

	if (!traced && !task_is_zombie(status))
		return false;
	proc_read_comm(culprit, comm);
	if (traced) {
		FORMAT(survivor->reason, "held at its exit by its tracer, process %d (%s)", culprit, comm);
		FORMAT(survivor->remedy, "Have process %d detach, or end it.", culprit);
	} else if (culprit == search->container.processes.init.pid || is_listed(search->survivors, culprit)) {
		FORMAT(survivor->reason, "a zombie, which goes when its parent, process %d (%s), does",
		       culprit, comm);
	} else {
		FORMAT(survivor->reason,
		       "a zombie that its parent outside the container, process %d (%s), does not reap",
		       culprit, comm);
		FORMAT(survivor->remedy,
		       "Have process %d reap its child (continue it, if it is stopped), or end it.", culprit);
	}
	return true;
}

/* An earlier diagnosis could still read the process's memory, which has been released since. */
static bool reuse_earlier_reason(const struct survivors *earlier, struct survivor *survivor)
{
	for (unsigned i = 0; i < earlier->count; i++) {
		const struct survivor *known = &earlier->list[i];

		if (known->pid == survivor->pid && known->state[0] == 'D' &&
		    streq(known->wchan, survivor->wchan) && known->wait_id) {
			*survivor = *known;
			return true;
		}
	}
	return false;
}

static void explain(struct search *search, struct survivor *survivor)
{
	struct task_status status = {};
	cleanup_close int task = open_worst_thread(survivor->pid, &status);
	bool is_init = survivor->pid == search->container.processes.init.pid;

	if (task < 0) {
		COPY(survivor->reason, "it exited while it was being examined");
	} else if (blame_other_process(search, &status, survivor) ||
	           blame_parent_cgroup(search, &status, survivor)) {
		return;
	} else if (is_init && search->pid_namespace && !status.has_memory && status.state == 'S' &&
	           !blockage_holds(&status, survivor->wchan)) {
		COPY(survivor->reason,
		     "the container's init, which waits in its exit for the other processes");
	} else if (status.dumping_core) {
		COPY(survivor->reason, "writing a core dump");
		COPY(survivor->remedy,
		     "Look at the program or file system in /proc/sys/kernel/core_pattern.");
	} else if (blockage_holds(&status, survivor->wchan)) {
		if (!reuse_earlier_reason(&search->container.record->survivors, survivor))
			blockage_explain(task, search->container.record->bundle, true, survivor);
	} else if (!task_is_dying(&status)) {
		COPY(survivor->reason, "it has not been sent SIGKILL");
		FORMAT(survivor->remedy, "Run `quietus kill %s`.", search->container.record->run.id);
	} else {
		COPY(survivor->reason, "killed, and still busy in the kernel");
		COPY(survivor->remedy, "Look in the kernel's log (dmesg), and at /proc/PID/stack.");
	}
}

void diagnose(const struct store *store, const struct record *record, struct survivors *survivors)
{
	struct search search = { .survivors = survivors };
	const struct process *init = &search.container.processes.init;
	bool init_lives;

	if (termination_open(&search.container, store, record) == 0) {
		init_lives = !process_is_dead(init);
		if (init_lives && record->own_pid_namespace)
			search.pid_namespace = proc_namespace(init->proc_dir, "pid");
		cgroup_each_pid(&search.container.processes.cgroup, add_member, &search);
		add_unlisted(&search);
		/* Last, since it is usually only waiting for the others. */
		if (init_lives)
			add_survivor(survivors, init->pid);
		for (unsigned i = 0; i < survivors->count; i++)
			explain(&search, &survivors->list[i]);
		if (mode_allows_kill(record))
			termination_release_memory(&search.container, true);
	}
	termination_close(&search.container);
}

/* Ordinary I/O sleeps uninterruptibly too, but wakes within this time. */
#define SAMPLE_INTERVAL_MS 500
#define SEARCH_LIMIT_MS (4 * SECOND_MS)
#define SLEEPERS_MAX 16384

struct sleeper {
	pid_t tid;
	uint64_t wait_id;
};

struct waiting_search {
	const struct store *store;
	const struct record *record;
	struct waiting_tasks *waiting;
	size_t count;
	struct sleeper *sleepers;
};

/* Fills in the state and the wchan. Until it gets a signal, a task waits for FUSE interruptibly. */
static bool is_waiting(int task, struct survivor *ret)
{
	struct task_status status;

	if (task_status_read(task, ".", &status) < 0 || (status.state != 'D' && status.state != 'S'))
		return false;
	ret->state[0] = status.state;
	task_read_wchan(task, ret->wchan);
	return status.state == 'D' || skip_prefix(ret->wchan, "request_wait_answer") ||
	       skip_prefix(ret->wchan, "fuse_get_req");
}

static int note_sleepers(pid_t pid, void *context)
{
	cleanup_close int process = proc_open(pid);
	struct waiting_search *search = context;
	cleanup_dir struct dir threads;
	struct survivor unused;

	dir_open(&threads, process, "task");
	for (pid_t tid; search->count < SLEEPERS_MAX && (tid = dir_next_pid(&threads));) {
		cleanup_close int task = proc_open(tid);

		if (is_waiting(task, &unused))
			search->sleepers[search->count++] = (struct sleeper){ tid, blockage_wait_id(task) };
	}
	return 0;
}

static void add_if_still_waiting(struct survivors *tasks, const struct sleeper *sleeper)
{
	cleanup_close int task = proc_open(sleeper->tid);
	struct survivor found = { .pid = sleeper->tid, .reason = "it could not be examined in time" };

	if (!is_waiting(task, &found) || blockage_wait_id(task) != sleeper->wait_id)
		return;
	tasks->total++;
	if (tasks->count == SURVIVORS_MAX)
		return;
	proc_read_comm(found.pid, found.comm);
	tasks->list[tasks->count] = found;
	tasks->count++;
}

static void search_tasks(void *context)
{
	struct waiting_search *search = context;
	const struct record *record = search->record;
	struct waiting_tasks *waiting = search->waiting;
	struct run_processes processes;

	search->sleepers = pages_new(SLEEPERS_MAX * sizeof(struct sleeper));
	if (!search->sleepers || run_processes_open(&processes, search->store, &record->run, record->boot_id,
	                                            &record->init, &record->cgroup) < 0)
		return;
	waiting->paused = cgroup_is_frozen(&processes.cgroup);
	if (!waiting->paused && run_processes_liveness(&processes) != RUN_GONE)
		cgroup_each_pid(&processes.cgroup, note_sleepers, search);
	if (search->count > 0)
		sleep_ms(SAMPLE_INTERVAL_MS);
	/* All are listed before any is explained, since that can block. */
	for (size_t i = 0; i < search->count; i++)
		add_if_still_waiting(&waiting->tasks, &search->sleepers[i]);
	for (unsigned i = 0; i < waiting->tasks.count; i++) {
		cleanup_close int task = proc_open(waiting->tasks.list[i].pid);

		blockage_explain(task, record->bundle, false, &waiting->tasks.list[i]);
	}
	waiting->complete = true;
}

struct waiting_tasks *waiting_tasks_find(const struct store *store, const struct record *record)
{
	struct waiting_search search = { store, record, pages_new_shared(sizeof(struct waiting_tasks)) };
	struct helper helper = HELPER_NONE;

	if (search.waiting && helper_start(&helper, SEARCH_LIMIT_MS, search_tasks, &search, NULL, 0) == 0)
		helper_wait(&helper);
	if (search.waiting)
		viewer_redact_tasks(&store->viewer, record, &search.waiting->tasks);
	return search.waiting;
}

void waiting_tasks_free(struct waiting_tasks **waiting)
{
	pages_free(*waiting, sizeof(**waiting));
	*waiting = NULL;
}

#define NAMED_MAX 8

/* Tasks that wait for the same thing may use different files. Redaction may have removed the file. */
static size_t length_without_file(const struct survivor *task)
{
	return strnlen(task->reason, task->file_at ?: sizeof(task->reason));
}

static bool share_reason(const struct survivor *a, const struct survivor *b)
{
	size_t length = length_without_file(a);

	return length == length_without_file(b) && strncmp(a->reason, b->reason, length) == 0;
}

/* "host pids 7, 8 'reader', 9 'cat'": a name follows the last of the pids that have it. */
static void add_members(struct text *text, const struct survivor *const *members, unsigned count)
{
	unsigned named = MIN(count, NAMED_MAX);

	text_addf(text, "host pid%s ", plural(count));
	for (unsigned i = 0; i < named; i++) {
		text_addf(text, "%s%d", i > 0 ? ", " : "", members[i]->pid);
		if (i + 1 == named || !streq(members[i]->comm, members[i + 1]->comm))
			text_addf(text, " '%s'", members[i]->comm);
	}
	if (count > named)
		text_addf(text, " and %u more", count - named);
}

void report_waiting(struct text *text, const struct survivors *tasks)
{
	if (tasks->total > 0)
		text_addf(text, " %" PRIu64 " of its tasks %s waiting in the kernel.", tasks->total,
		          tasks->total == 1 ? "is" : "are");
}

bool report_task_group(struct text *text, const struct survivors *tasks, unsigned index)
{
	const struct survivor *first = &tasks->list[index], *members[SURVIVORS_MAX] = { first };
	bool same_wait = true, same_file = true;
	unsigned count = 1;

	for (unsigned i = 0; i < tasks->count; i++) {
		const struct survivor *task = &tasks->list[i];

		if (i == index || !share_reason(first, task))
			continue;
		if (i < index)
			return false;
		members[count++] = task;
		same_wait &= streq(task->state, first->state) && streq(task->wchan, first->wchan);
		same_file &= streq(task->reason, first->reason);
	}
	add_members(text, members, count);
	if (same_wait)
		text_addf(text, ", state %s%s%s", first->state, first->wchan[0] ? " in " : "", first->wchan);
	text_addf(text, ": %s%s", first->reason,
	          !same_file && first->reason[length_without_file(first)] ? " and other files" : "");
	return true;
}
