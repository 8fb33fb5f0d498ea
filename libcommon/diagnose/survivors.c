/* SPDX-License-Identifier: Apache-2.0 */
#include "diagnose/survivors.h"

#include "cgroup/control.h"
#include "cgroup/members.h"
#include "diagnose/blockage.h"
#include "kill/termination.h"
#include "policy/mode.h"
#include "sys/clock.h"

/* A little more than the longest period that a CPU quota can have. */
#define THROTTLING_WAIT_MS 1100

/* A parent cgroup that holds the container back. */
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

/* The thread that holds the process back: one that sleeps or is stopped, else any that has not ended. */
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

/* To have a quota is no fault. The parent must be running into it now. */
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

	/* SIGKILL passes the v2 freezer, so only v1's can be the cause. */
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
static bool recall(const struct survivors *earlier, struct survivor *survivor)
{
	for (unsigned i = 0; i < earlier->count; i++) {
		const struct survivor *known = &earlier->list[i];

		if (known->pid == survivor->pid && known->state[0] == 'D' &&
		    streq(known->wchan, survivor->wchan) && known->remedy[0]) {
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
		if (!recall(&search->container.record->survivors, survivor))
			blockage_explain(task, search->container.record->bundle, survivor);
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
