/* SPDX-License-Identifier: Apache-2.0 */
#include "kill/escape.h"

#include <signal.h>

#include "base/text.h"
#include "cgroup/control.h"
#include "cgroup/job.h"
#include "cgroup/members.h"
#include "sys/clock.h"

/* A program moves as it starts, and must be back before it opens a GPU. So a young job is checked often. */
#define YOUNG_MS (2 * SECOND_MS)
#define YOUNG_INTERVAL_MS 20
/* A search delays a kill, and the job chooses how many processes and threads it has. */
#define SEARCH_LIMIT_MS 50
#define DEPTH_MAX 16

struct search {
	struct watched_run *run;
	uint64_t deadline_ms;
	unsigned depth;
	bool ending, moved, put_off;
};

typedef void (*child_fn)(struct search *search, const struct process *child);

static void visit_children(struct search *search, const struct process *parent, const char *pids,
                           child_fn visit)
{
	for (uint64_t pid; (pid = next_number(&pids, 10)) > 0 && now_ms() < search->deadline_ms;) {
		cleanup_process struct process child = PROCESS_NONE;
		struct task_status status;

		/* The pid may have been reused since it was listed. */
		if (process_open_pid(&child, (pid_t)pid) == 0 &&
		    task_status_read(child.proc_dir, ".", &status) == 0 && status.parent == parent->pid &&
		    !task_is_dying(&status))
			visit(search, &child);
	}
}

static void each_child(struct search *search, const struct process *parent, child_fn visit)
{
	cleanup_dir struct dir threads = { .fd = -1 };
	char path[32], pids[4 * KIB];

	if (search->depth == DEPTH_MAX)
		return;
	search->depth++;
	dir_open(&threads, parent->proc_dir, "task");
	for (pid_t thread; (thread = dir_next_pid(&threads)) && now_ms() < search->deadline_ms;) {
		FORMAT(path, "%d/children", thread);
		if (file_read(threads.fd, path, pids, sizeof(pids)) > 0)
			visit_children(search, parent, pids, visit);
	}
	search->depth--;
}

/* A bit for each of the job's directories that the process is outside of. */
static unsigned dirs_left(const struct cgroup_id *own, const struct cgroup_id *its)
{
	unsigned left = 0;

	for (unsigned i = 0; i < own->count; i++) {
		const struct cgroup_dir *dir =
			cgroup_id_find(its, cgroup_dir_controllers(own, &own->dirs[i]));

		if (dir && !path_is_within(cgroup_dir_path(its, dir), cgroup_dir_path(own, &own->dirs[i])))
			left |= 1U << i;
	}
	return left;
}

static bool is_named(pid_t pid, const char *names)
{
	char comm[COMM_SIZE];

	proc_read_comm(pid, comm);
	return parse_choice(names, comm) >= 0;
}

/*
 * Podman gives conmon and its shared network helpers cgroups of their own while they are still its
 * descendants. A runtime moves its child before the container has a PID namespace, and may give it none.
 * Moved back, they would run within the job and end with it.
 */
static bool is_placed_by_engine(const struct process *process, pid_t parent)
{
	return is_named(process->pid, "conmon|aardvark-dns|slirp4netns") ||
	       is_named(parent, "runc|crun|conmon|containerd-shim");
}

/* A container that the job has started, or another job, or a watcher. */
static bool belongs_elsewhere(const struct watched_run *run, const struct process *process,
                              const struct cgroup_id *its)
{
	const struct cgroup_dir *members = cgroup_id_role(its, CGROUP_MEMBERS);
	const struct cgroup_dir *unit = cgroup_id_find(its, "") ?: members;
	const char *name = unit ? base_name(cgroup_dir_path(its, unit)) : "";
	uint64_t namespace = proc_namespace(run->termination.processes.init.proc_dir, "pid");
	struct cgroup_id with_inodes;
	struct run owner;

	if (namespace && proc_namespace(process->proc_dir, "pid") != namespace)
		return true;
	if (skip_prefix(name, JOB_CGROUP_PREFIX) && !strstr(name, run->record.run.id))
		return true;
	return cgroup_id_of(process->pid, &with_inodes) == 0 &&
	       cgroup_owner_get(run->store, &with_inodes, &owner) == 0;
}

/* Which directories it has left. v1 shows a process that is exiting in the root, so that does not count. */
static unsigned has_left(const struct watched_run *run, const struct process *process)
{
	struct task_status status;
	struct cgroup_id its;
	unsigned left;

	if (cgroup_id_read(process->proc_dir, "cgroup", &its) < 0)
		return 0;
	left = dirs_left(&run->record.cgroup, &its);
	if (!left || task_status_read(process->proc_dir, ".", &status) < 0 || task_is_dying(&status))
		return 0;
	if (process->pid != run->record.init.pid &&
	    (is_placed_by_engine(process, status.parent) || belongs_elsewhere(run, process, &its)))
		return 0;
	return left;
}

static bool move_back(struct search *search, const struct process *process, unsigned left)
{
	const struct cgroup_id *own = &search->run->record.cgroup;

	for (unsigned i = 0; i < own->count; i++) {
		cleanup_close int dir = -1;

		if (!(left & 1U << i))
			continue;
		dir = cgroup_dir_open(own, &own->dirs[i]);
		if (process_is_dead(process) || cgroup_dir_move(dir, process->pid) < 0)
			return false;
	}
	search->moved = true;
	return true;
}

/* These fail unless they find themselves in the new scope. They then execute the program. */
static bool is_setting_up_scope(const struct process *process)
{
	return is_named(process->pid, "systemd-run|snap|snap-confine");
}

static void bring_back(struct search *search, const struct process *process)
{
	unsigned left = has_left(search->run, process);

	if (left && !search->ending && is_setting_up_scope(process))
		search->put_off = true;
	else if (left && move_back(search, process, left))
		each_child(search, process, bring_back);
}

static int search_from_member(pid_t pid, void *context)
{
	struct search *search = context;
	cleanup_process struct process member = PROCESS_NONE;

	if (process_open_pid(&member, pid) == 0 &&
	    cgroup_contains(&search->run->termination.processes.cgroup, &member))
		each_child(search, &member, bring_back);
	return now_ms() >= search->deadline_ms;
}

/* Stopped first, so that it starts no other child when one dies. */
static void kill_with_children(struct search *search, const struct process *process)
{
	if (!has_left(search->run, process))
		return;
	process_signal(process, SIGSTOP);
	each_child(search, process, kill_with_children);
	process_signal(process, SIGKILL);
}

static bool scope_has_ended(const struct watched_run *run)
{
	const struct cgroup_id *own = &run->record.cgroup;
	const struct cgroup_dir *unit = cgroup_id_find(own, "name=systemd") ?: cgroup_id_find(own, "");

	return unit && has_suffix(cgroup_dir_path(own, unit), ".scope") &&
	       !cgroup_is_populated(&run->termination.processes.cgroup);
}

static void check_command(struct search *search)
{
	struct watched_run *run = search->run;
	const struct process *command = &run->termination.processes.init;
	unsigned left = run->init_ended ? 0 : has_left(run, command);

	if (!left || (!scope_has_ended(run) && move_back(search, command, left)) || process_is_dying(command))
		return;
	search->deadline_ms = NEVER;
	each_child(search, command, kill_with_children);
	watched_note(run, STEP_LEFT_CGROUP);
	watched_apply_policy(run, OOM_POLICY_KILL, CAUSE_KILLED);
}

void escape_monitor_open(struct escape_monitor *monitor, struct watched_run *run)
{
	*monitor = (struct escape_monitor){
		.run = run->record.integration == INTEGRATION_JOB ? run : NULL,
		.opened_ms = now_ms(),
	};
}

void escape_monitor_poll(struct escape_monitor *monitor, bool periodic)
{
	struct watched_run *run = monitor->run;
	struct search search = { run, NEVER };

	if (!run)
		return;
	check_command(&search);
	search.ending = run->init_ended || run->termination.escalation.phase != ESCALATION_IDLE;
	if (periodic || search.moved || run->now_ms >= monitor->next_ms || search.ending != monitor->ending) {
		uint64_t age_ms = run->now_ms - MIN(run->now_ms, monitor->opened_ms);

		search.deadline_ms = now_ms() + SEARCH_LIMIT_MS;
		cgroup_each_pid(&run->termination.processes.cgroup, search_from_member, &search);
		monitor->ending = search.ending;
		monitor->next_ms = age_ms < YOUNG_MS ? run->now_ms + YOUNG_INTERVAL_MS + age_ms / 4 : NEVER;
	}
	if (search.moved)
		watched_note(run, STEP_MOVE_BACK);
	/* A move is slow, and may have used up the search's time. */
	if (search.moved || search.put_off)
		monitor->next_ms = run->now_ms + YOUNG_INTERVAL_MS;
	watched_wake_by(run, monitor->next_ms);
}
