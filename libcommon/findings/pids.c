/* SPDX-License-Identifier: Apache-2.0 */
/* Two kinds of finding: a fork that the pids limit refused, and zombies that hold pids. */
#include <inttypes.h>
#include <sys/epoll.h>

#include "cgroup/members.h"
#include "findings/kind.h"
#include "sys/clock.h"

/* A failure this soon after a shared limit was hit is reported with it. */
#define RECENT_MS (5 * SECOND_MS)
#define MANY_ZOMBIES 20
#define FEW_ZOMBIES 4
/* A parent that reaps within this time is only busy. */
#define REAP_WAIT_MS 300
#define SEARCH_LIMIT_MS (2 * SECOND_MS)
#define PARENTS_MAX 32

static uint64_t read_number(int dir, const char *file, uint64_t fallback)
{
	uint64_t number;

	return file_read_u64(dir, file, &number) < 0 ? fallback : number;
}

static int count_task(pid_t pid, void *count)
{
	++*(uint64_t *)count;
	return 0;
}

/* A cgroup does not list its zombies. */
static uint64_t live_threads(const struct look *look)
{
	uint64_t count = 0;

	cgroup_each_task(&look->processes->cgroup, count_task, &count);
	return count;
}

/* A pids.events file, which wakes poll(). */
struct refusals {
	int fd;
	uint64_t seen;
};

struct pids_state {
	int dir;
	bool own_dir;
	struct refusals own, shared; /* the second also counts the forks of others */
	uint64_t shared_hit_ms;
};

static bool refusals_grew(struct refusals *refusals)
{
	uint64_t before = refusals->seen;
	char events[64];

	if (refusals->fd >= 0 && file_reread(refusals->fd, events, sizeof(events)) > 0)
		keyed_u64(events, "max", &refusals->seen);
	return refusals->seen > before;
}

/*
 * v1 counts a refused fork in the cgroup of the process, and so does v2 until it has pids.events.local. From
 * then on it counts where the limit is, which may be a pod's or a login's cgroup.
 */
static int open_shared_refusals(const struct pids_state *state)
{
	cleanup_close int dir = subdir_open(state->dir, "."), found = -1;
	uint64_t lowest = NEVER;
	bool has_nearest = state->own.fd >= 0;

	if (state->own_dir)
		cgroup_dir_ascend(&dir);
	for (; dir >= 0; cgroup_dir_ascend(&dir)) {
		uint64_t limit = read_number(dir, "pids.max", NEVER);
		int fd = limit < lowest ? file_open(dir, "pids.events.local", O_RDONLY) : -1;

		if (fd >= 0)
			lowest = limit;
		else if (!has_nearest)
			fd = file_open(dir, "pids.events", O_RDONLY);
		if (fd >= 0) {
			has_nearest = true;
			close_fd(&found);
			found = fd;
		}
	}
	return take_fd(&found);
}

static void open_pids(struct look *look)
{
	struct pids_state *state = look_state(look, struct pids_state);

	state->dir = look_open_cgroup(look, "pids", &state->own_dir);
	state->own.fd = state->own_dir ? file_open(state->dir, "pids.events", O_RDONLY) : -1;
	state->shared.fd = open_shared_refusals(state);
	refusals_grew(&state->own);
	refusals_grew(&state->shared);
	watched_listen(look->run, state->own.fd, EPOLLPRI);
	watched_listen(look->run, state->shared.fd, EPOLLPRI);
}

static void close_pids(struct look *look)
{
	struct pids_state *state = look_state(look, struct pids_state);

	close_fd(&state->dir);
	close_fd(&state->own.fd);
	close_fd(&state->shared.fd);
}

struct pids_limit {
	uint64_t pids; /* NEVER if there is none */
	bool own;
};

/* The kernel does not say which limit refused the fork: of those that were reached, take the fullest. */
static struct pids_limit find_limit_hit(const struct pids_state *state)
{
	cleanup_close int dir = subdir_open(state->dir, ".");
	struct pids_limit found = { NEVER };
	uint64_t least_room = NEVER;

	for (bool own = state->own_dir; dir >= 0; cgroup_dir_ascend(&dir), own = false) {
		uint64_t limit = read_number(dir, "pids.max", NEVER);
		uint64_t room = limit - MIN(limit, read_number(dir, "pids.current", 0));

		if (limit != NEVER && read_number(dir, "pids.peak", limit) >= limit && room < least_room) {
			found = (struct pids_limit){ limit, own };
			least_room = room;
		}
	}
	return found;
}

static void report_limit(struct look *look, struct pids_limit limit, bool own_fork)
{
	const char *option = limit.own ? "--pids-limit" : "TasksMax= or pids.max of the parent cgroup";
	char message[FINDING_TEXT_SIZE], advice[FINDING_TEXT_SIZE];

	FORMAT(message, "The pids limit of %" PRIu64 "%s was hit, so %s could not start a process or thread",
	       limit.pids, limit.own ? "" : ", which is a parent cgroup's,",
	       own_fork ? "it" : "something under it");
	FORMAT(advice, "Raise %s, or run fewer processes and threads.",
	       for_engine(look->record, option, "podPidsLimit in the kubelet's configuration",
	                  "TasksMax= of the login or service that runs the job"));
	finding_add(look, 0, true, message, advice);
}

static void look_at_pids(struct look *look)
{
	struct pids_state *state = look_state(look, struct pids_state);
	bool own_fork = refusals_grew(&state->own), any_fork = refusals_grew(&state->shared), failed_since;
	struct watched_run *run = look->run;
	struct pids_limit limit;

	if (any_fork)
		state->shared_hit_ms = run->now_ms;
	failed_since = look_sees_failure(look) && state->shared_hit_ms > 0 &&
	               run->now_ms - state->shared_hit_ms < RECENT_MS;
	if (!own_fork && !any_fork && !failed_since)
		return;
	/* A program that retries would wake the watcher without end. The checks still read the counters. */
	watched_unlisten(run, own_fork ? state->own.fd : state->shared.fd);
	limit = find_limit_hit(state);
	/* A neighbour's fork is no news for a run that has few of the pids, and does well. */
	if (limit.pids != NEVER && (own_fork || failed_since || live_threads(look) >= limit.pids / 4))
		report_limit(look, limit, own_fork);
}

const struct finding_kind pids_limit_finding = {
	"pids-limit", LOOK_AT_POLL | LOOK_AT_EXIT, look_at_pids, open_pids, close_pids,
};

struct zombies_state {
	struct helper search;
	uint64_t explained; /* pids that were live threads, or zombies already reported, at the last count */
	bool suspected;     /* the last check counted many */
	bool knows_of_limit;
};

struct zombies {
	uint64_t total;
	struct zombie_parent {
		pid_t pid;
		uint64_t count;
	} parents[PARENTS_MAX];
};

static bool limit_was_hit(const struct record *record)
{
	for (unsigned i = 0; i < record->findings.count; i++)
		if (streq(record->findings.list[i].kind, pids_limit_finding.name))
			return true;
	return false;
}

static uint64_t zombies_that_matter(uint64_t limit)
{
	return MAX(MIN(limit / 4, (uint64_t)MANY_ZOMBIES), (uint64_t)FEW_ZOMBIES);
}

static void count_zombie(struct zombies *zombies, const struct cgroup *cgroup, pid_t parent_pid)
{
	cleanup_process struct process process = PROCESS_NONE;
	struct zombie_parent *parent = zombies->parents, *last = &zombies->parents[PARENTS_MAX - 1];

	while (parent < last && parent->pid && parent->pid != parent_pid)
		parent++;
	if (parent->pid != parent_pid) {
		if (process_open_pid(&process, parent_pid) < 0 || !cgroup_contains(cgroup, &process))
			return;
		*parent = (struct zombie_parent){ parent_pid };
	}
	parent->count++;
	zombies->total++;
}

/* Through all of /proc, since not every kernel lists a task's children. */
static void find_zombies(const struct cgroup *cgroup, struct zombies *ret)
{
	cleanup_dir struct dir proc;
	struct task_status status;
	char name[16];

	*ret = (struct zombies){};
	dir_open(&proc, AT_FDCWD, "/proc");
	for (pid_t pid; (pid = dir_next_pid(&proc));) {
		FORMAT(name, "%d", pid);
		/* A main thread that has left its others running looks the same. */
		if (task_status_read(proc.fd, name, &status) == 0 && status.state == 'Z' &&
		    status.threads == 1)
			count_zombie(ret, cgroup, status.parent);
	}
}

static void report_zombies(struct look *look, const struct zombies *zombies)
{
	const struct record *record = look->record;
	const struct zombie_parent *parent = zombies->parents;
	char message[FINDING_TEXT_SIZE], comm[COMM_SIZE];
	const char *advice = "Have that process wait for its children, or ignore SIGCHLD.";
	cleanup_close int dir = -1;

	for (unsigned i = 1; i < PARENTS_MAX; i++)
		if (zombies->parents[i].count > parent->count)
			parent = &zombies->parents[i];
	dir = proc_open(parent->pid);
	proc_read_comm(parent->pid, comm);
	FORMAT(message,
	       "%" PRIu64 " zombie processes were holding pids; '%s' (pid %d) had not reaped %" PRIu64
	       " of them",
	       zombies->total, comm, proc_inner_pid(dir, parent->pid), parent->count);
	if (parent->pid == record->init.pid && record->own_pid_namespace)
		advice = for_engine(record,
		                    "Pid 1 inherits every orphan. Run the container with --init, which reaps "
		                    "them. If pid 1 started them itself, have it wait for them.",
		                    "Pid 1 inherits every orphan. Start it with an init such as tini, or set "
		                    "shareProcessNamespace: true. If it started them itself, have it wait "
		                    "for them.",
		                    advice);
	finding_add(look, 0, limit_was_hit(record), message, advice);
}

/* It can block. */
static void search_zombies(struct look *look)
{
	const struct cgroup *cgroup = &look->processes->cgroup;
	cleanup_close int dir = look_open_cgroup(look, "pids", &(bool){ false });
	uint64_t many = zombies_that_matter(read_number(dir, "pids.max", NEVER));
	struct zombies zombies;

	find_zombies(cgroup, &zombies);
	if (zombies.total >= many && !limit_was_hit(look->record)) {
		sleep_ms(REAP_WAIT_MS);
		find_zombies(cgroup, &zombies);
	}
	if (zombies.total >= many)
		report_zombies(look, &zombies);
}

/* Whether two checks in a row have counted many more pids than live threads. */
static bool zombies_have_grown(struct look *look, struct zombies_state *state)
{
	bool own, suspected = state->suspected;
	cleanup_close int dir = look_open_cgroup(look, "pids", &own);
	uint64_t pids = own ? read_number(dir, "pids.current", 0) : 0, live;

	state->suspected = false;
	state->explained = MIN(state->explained, pids);
	if (pids < state->explained + FEW_ZOMBIES)
		return false;
	live = MIN(live_threads(look), pids);
	if (pids - live < zombies_that_matter(read_number(dir, "pids.max", NEVER))) {
		state->explained = live;
		return false;
	}
	state->suspected = !suspected;
	if (suspected)
		state->explained = pids;
	return suspected;
}

static void look_at_zombies(struct look *look)
{
	struct zombies_state *state = look_state(look, struct zombies_state);

	if (look->time & LOOK_WHEN_ASKED) {
		search_zombies(look);
		return;
	}
	if ((look->time & LOOK_AT_POLL) && !helper_is_running(&state->search)) {
		bool at_limit = !state->knows_of_limit && limit_was_hit(look->record);

		state->knows_of_limit |= at_limit;
		if (at_limit || ((look->time & LOOK_AT_CHECK) && zombies_have_grown(look, state)))
			look_start_helper(look, &state->search, SEARCH_LIMIT_MS, search_zombies);
	}
	look_collect_helper(look, &state->search);
}

static void open_zombies(struct look *look)
{
	look_state(look, struct zombies_state)->search = HELPER_NONE;
}

static void close_zombies(struct look *look)
{
	helper_done(&look_state(look, struct zombies_state)->search);
}

const struct finding_kind zombies_finding = {
	"zombies",       LOOK_AT_POLL | LOOK_AT_EXIT | LOOK_AFTER_EXIT | LOOK_WHEN_ASKED,
	look_at_zombies, open_zombies,
	close_zombies,
};
