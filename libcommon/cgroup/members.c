/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/members.h"

#include <limits.h>

#include "base/parse.h"
#include "base/text.h"

struct pid_visit {
	const char *file;
	cgroup_pid_fn visit;
	void *context;
};

/* Not through struct lines, whose buffer would cost every watcher a page of stack. */
static int visit_listed(int dir, void *context)
{
	const struct pid_visit *pids = context;
	cleanup_close int fd = file_open(dir, pids->file, O_RDONLY);
	int r = MIN(fd, 0), length = 0;
	uint64_t pid = 0;
	char text[1024];

	while (r == 0 && (length = or_errno(TEMP_FAILURE_RETRY(read(fd, text, sizeof(text))))) > 0)
		for (int i = 0; r == 0 && i < length; i++) {
			if (text[i] != '\n') {
				pid = pid * 10 + (uint64_t)(text[i] - '0');
				continue;
			}
			/* A process in another PID namespace is listed as 0. */
			if (pid > 0 && pid <= INT_MAX)
				r = pids->visit((pid_t)pid, pids->context);
			pid = 0;
		}
	/* A threaded cgroup cannot be listed; its processes show in the domain above it. */
	return r ?: (length == -EOPNOTSUPP ? 0 : MIN(length, 0));
}

int cgroup_dir_each_pid(int dir, cgroup_pid_fn visit, void *context)
{
	return cgroup_walk(dir, visit_listed, &(struct pid_visit){ "cgroup.procs", visit, context });
}

int cgroup_each_pid(const struct cgroup *cgroup, cgroup_pid_fn visit, void *context)
{
	return cgroup_dir_each_pid(cgroup->dirs[CGROUP_MEMBERS], visit, context);
}

int cgroup_each_task(const struct cgroup *cgroup, cgroup_pid_fn visit, void *context)
{
	struct pid_visit tasks = { cgroup->v2[CGROUP_MEMBERS] ? "cgroup.threads" : "tasks", visit, context };

	return cgroup_walk(cgroup->dirs[CGROUP_MEMBERS], visit_listed, &tasks);
}

static int stop_at_first(pid_t pid, void *context)
{
	return 1;
}

bool cgroup_is_populated(const struct cgroup *cgroup)
{
	uint64_t populated = 1;
	char events[256];

	/* From Linux 7.0 the lists omit an exiting task, and only "populated" counts it. */
	if (cgroup->events >= 0) {
		int r = file_reread(cgroup->events, events, sizeof(events));

		keyed_u64(events, "populated", &populated);
		if (populated && !cgroup_error_means_gone(r))
			return true;
	}
	return !cgroup->v2[CGROUP_MEMBERS] && cgroup_each_pid(cgroup, stop_at_first, NULL) != 0;
}

static int task_is_member(const struct cgroup *cgroup, int dir, const char *task)
{
	struct cgroup_id found;
	char path[48];
	int r;

	FORMAT(path, "%s/cgroup", task);
	r = cgroup_id_read(dir, path, &found);
	if (r < 0)
		return r;
	return cgroup_id_contains(cgroup->id, &found, CGROUP_MEMBERS) ||
	       cgroup_id_contains(cgroup->id, &found, CGROUP_UNIFIED);
}

static int is_pid(pid_t pid, void *wanted)
{
	return pid == *(const pid_t *)wanted;
}

bool cgroup_contains(const struct cgroup *cgroup, const struct process *process)
{
	cleanup_dir struct dir threads = { .fd = -1 };
	int r = task_is_member(cgroup, process->proc_dir, ".");
	pid_t pid = process->pid;

	/* v1 shows a leader that has exited in the root, wherever its threads are. */
	if (r == 0)
		dir_open(&threads, process->proc_dir, "task");
	for (const char *thread; r <= 0 && r != -ENAMETOOLONG && (thread = dir_next(&threads));)
		r = task_is_member(cgroup, threads.fd, thread);
	/*
	 * A cgroup's path can be too long for /proc/PID/cgroup. A pid that is listed while its process lives
	 * also proves membership.
	 */
	if (r == -ENAMETOOLONG)
		return cgroup_each_pid(cgroup, is_pid, &pid) > 0 && !process_is_dead(process);
	return r > 0;
}

struct sweep {
	const struct cgroup *cgroup;
	int signal;
	unsigned count;
};

static int signal_member(pid_t pid, void *context)
{
	struct sweep *sweep = context;
	cleanup_process struct process process;

	/* The pid may have been reused since it was listed. */
	if (process_open_pid(&process, pid) == 0 && pid != getpid() &&
	    cgroup_contains(sweep->cgroup, &process) && process_signal(&process, sweep->signal) == 0)
		sweep->count++;
	return 0;
}

unsigned cgroup_signal(const struct cgroup *cgroup, int signal)
{
	struct sweep sweep = { cgroup, signal, 0 };

	cgroup_each_pid(cgroup, signal_member, &sweep);
	return sweep.count;
}

uint64_t cgroup_memory_used(const struct cgroup *cgroup)
{
	const char *file = cgroup->v2[CGROUP_MEMORY] ? "memory.current" : "memory.usage_in_bytes";
	uint64_t bytes = 0;

	return file_read_u64(cgroup->dirs[CGROUP_MEMORY], file, &bytes) < 0 ? 0 : bytes;
}
