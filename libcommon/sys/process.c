/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/process.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"

#define PIDFS_MAGIC 0x50494446

/* The first version of the kernel's struct pidfd_info, which C libraries do not carry yet. */
struct pidfd_report {
	uint64_t mask, cgroup_id;
	uint32_t ids[11];
	int32_t wait_status;
};

#define PIDFD_REPORT _IOWR(0xff, 11, struct pidfd_report)
#define PIDFD_REPORT_EXIT (1U << 3)

int process_open_pid(struct process *process, pid_t pid)
{
	*process = PROCESS_NONE;
	if (pid <= 0)
		return -ESRCH;
	process->proc_dir = proc_open(pid);
	if (process->proc_dir < 0)
		return process->proc_dir == -ENOENT ? -ESRCH : process->proc_dir;
	process->pid = pid;
	process->pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));
	/* If the directory is still alive, the pid was not reused between the two calls. */
	if (faccessat(process->proc_dir, "status", F_OK, 0) < 0 && (errno == ESRCH || errno == ENOENT)) {
		process_close(process);
		return -ESRCH;
	}
	return 0;
}

void process_close(struct process *process)
{
	close_fd(&process->proc_dir);
	close_fd(&process->pidfd);
}

static uint64_t unique_inode(const struct process *process)
{
	struct statfs filesystem;
	struct stat status;

	if (process->pidfd < 0 || fstatfs(process->pidfd, &filesystem) < 0 ||
	    filesystem.f_type != PIDFS_MAGIC || fstat(process->pidfd, &status) < 0)
		return 0;
	return status.st_ino;
}

static int verify(const struct process *process, const struct process_id *id)
{
	uint64_t inode = id->inode ? unique_inode(process) : 0;
	struct task_stat stat;
	int r;

	if (inode)
		return inode == id->inode ? 0 : -ESRCH;
	r = task_stat_read(process->proc_dir, &stat);
	if (r < 0)
		return r == -ENOENT ? -ESRCH : r;
	return stat.start_ticks == id->start_ticks ? 0 : -ESRCH;
}

/*
 * Hashes the namespaces in which a pid, a start time and a cgroup path are valid. The last two paths are the
 * v2 and v1 roots.
 */
static uint64_t own_namespaces(void)
{
	static const char paths[][40] = { "/proc/self/ns/pid", "/proc/self/ns/time", "/proc/self/ns/cgroup",
		                          "/sys/fs/cgroup/cgroup.procs",
		                          "/sys/fs/cgroup/devices/cgroup.procs" };
	static uint64_t known;
	uint64_t hash = 1;

	for (size_t i = 0; !known && i < ARRAY_SIZE(paths); i++) {
		struct stat status = {};

		/* If a wrong hash were stored, no reader could look the process up. */
		if (stat(paths[i], &status) < 0 && errno != ENOENT && errno != EACCES)
			return 0;
		hash = hash * 1000003 + status.st_ino;
	}
	return known = known ?: hash;
}

bool process_id_is_visible(const struct process_id *id)
{
	return id->namespaces == 0 || id->namespaces == own_namespaces();
}

int process_open(struct process *process, const struct process_id *id)
{
	int r;

	*process = PROCESS_NONE;
	r = process_id_is_visible(id) ? process_open_pid(process, id->pid) : -EREMOTE;
	if (r == 0)
		r = verify(process, id);
	if (r < 0)
		process_close(process);
	return r;
}

int process_identify(pid_t pid, struct process_id *ret)
{
	cleanup_process struct process process;
	struct task_stat stat;
	int r = process_open_pid(&process, pid);

	if (r == 0)
		r = task_stat_read(process.proc_dir, &stat);
	if (r == 0)
		*ret = (struct process_id){ pid, stat.start_ticks, unique_inode(&process), own_namespaces() };
	return r;
}

bool process_id_equal(const struct process_id *a, const struct process_id *b)
{
	return a->pid == b->pid && a->start_ticks == b->start_ticks &&
	       (a->inode == b->inode || !a->inode || !b->inode);
}

bool process_id_alive(const struct process_id *id)
{
	cleanup_process struct process process;
	int r = process_open(&process, id);

	return r < 0 ? r != -ESRCH : !process_is_dead(&process);
}

bool process_id_dying(const struct process_id *id)
{
	cleanup_process struct process process;
	int r = process_open(&process, id);

	return r < 0 ? r == -ESRCH : process_is_dying(&process);
}

int process_signal(const struct process *process, int signal)
{
	int handle = process->pidfd >= 0 ? process->pidfd : process->proc_dir;
	int r;

	if (handle < 0)
		return -ESRCH;
	r = or_errno(syscall(SYS_pidfd_send_signal, handle, signal, NULL, 0));
	if (r == 0 || r == -ESRCH)
		return r;
	/* Without pidfds, the pid would have to be freed and reused between these two calls. */
	if (faccessat(process->proc_dir, "status", F_OK, 0) < 0)
		return -ESRCH;
	return or_errno(kill(process->pid, signal));
}

bool process_is_dead(const struct process *process)
{
	struct pollfd ended = { .fd = process->pidfd, .events = POLLIN };
	struct task_status status;
	int r;

	if (process->pidfd >= 0)
		return poll(&ended, 1, 0) > 0;
	if (process->proc_dir < 0)
		return true;
	r = task_status_read(process->proc_dir, ".", &status);
	if (r < 0)
		return r == -ESRCH || r == -ENOENT;
	return task_is_zombie(&status) && status.threads <= 1;
}

/* A listing of a process's threads. It can miss one that starts meanwhile. */
struct threads {
	unsigned count;
	uint64_t hash;
};

static bool all_threads(const struct process *process, bool (*holds)(const struct task_status *),
                        struct threads *ret)
{
	cleanup_dir struct dir threads;
	struct task_status status;

	*ret = (struct threads){ .hash = HASH_SEED };
	dir_open(&threads, process->proc_dir, "task");
	for (const char *thread; (thread = dir_next(&threads)); ret->count++) {
		if (task_status_read(threads.fd, thread, &status) < 0 || !holds(&status))
			return false;
		ret->hash = string_hash(ret->hash, thread);
	}
	return threads.error == 0;
}

static bool task_can_run(const struct task_status *status)
{
	return status->state != 'D';
}

bool process_can_run(const struct process *process)
{
	return all_threads(process, task_can_run, &(struct threads){});
}

bool process_is_dying(const struct process *process)
{
	struct threads before, after;
	struct task_status status;

	if (task_status_read(process->proc_dir, ".", &status) < 0)
		return process_is_dead(process);
	if (status.process_killed || !task_is_dying(&status))
		return status.process_killed;
	/*
	 * A dying thread cannot start another. So if the same dying threads are listed before and after the
	 * kernel counts them, and the count agrees, no healthy thread is left and none can appear. The second
	 * listing also catches a thread that kills the others in execve() and becomes the leader.
	 */
	return all_threads(process, task_is_dying, &before) &&
	       task_status_read(process->proc_dir, ".", &status) == 0 && status.threads == before.count &&
	       all_threads(process, task_is_dying, &after) && after.hash == before.hash;
}

int process_wait_status(const struct process *process)
{
	struct pidfd_report report = { .mask = PIDFD_REPORT_EXIT };
	struct task_stat stat;

	/* A reader that may not trace the process is shown 0, and is also denied its namespaces. */
	if (proc_namespace(process->proc_dir, "pid") && task_stat_read(process->proc_dir, &stat) == 0)
		return stat.wait_status;
	if (process->pidfd >= 0 && ioctl(process->pidfd, PIDFD_REPORT, &report) == 0 &&
	    (report.mask & PIDFD_REPORT_EXIT))
		return report.wait_status;
	return -ENODATA;
}

int process_release_memory(const struct process *process)
{
	return or_errno(syscall(SYS_process_mrelease, process->pidfd, 0));
}

int exit_code_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* From Linux 6.12, a task with a shorter slice preempts others when it wakes. This is the shortest. */
#define SLICE_NS 100000
#define RESET_ON_FORK 1

/* The kernel's struct sched_attr, which glibc declares only from 2.41. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_ns, deadline_ns, period_ns;
};

static struct {
	unsigned holders;
	bool forks_handled;
	struct scheduling scheduling;
	int timer_slack_ns;
} original;

static int set_scheduling(struct scheduling scheduling)
{
	scheduling.size = sizeof(scheduling);
	return or_errno(syscall(SYS_sched_setattr, 0, &scheduling, 0));
}

/* Also runs in a child, where the kernel would reset to its defaults and not to the engine's values. */
static void restore(void)
{
	if (original.holders == 0)
		return;
	original.holders = 0;
	set_scheduling(original.scheduling);
	prctl(PR_SET_TIMERSLACK, original.timer_slack_ns);
}

void priority_raise(bool real_time)
{
	if (original.holders > 0) {
		original.holders++;
		return;
	}
	original.forks_handled = original.forks_handled || pthread_atfork(NULL, NULL, restore) == 0;
	if (!original.forks_handled ||
	    syscall(SYS_sched_getattr, 0, &original.scheduling, sizeof(original.scheduling), 0) < 0 ||
	    original.scheduling.priority > 0)
		return;
	original.holders = 1;
	original.scheduling.runtime_ns = 0; /* the default slice, which would be kept as a chosen one */
	original.timer_slack_ns = prctl(PR_GET_TIMERSLACK);
	/* A cpu cgroup may have no real-time budget. */
	if (!real_time || set_scheduling((struct scheduling){
				  .policy = SCHED_RR, .flags = RESET_ON_FORK, .priority = 1 }) < 0)
		set_scheduling((struct scheduling){ .policy = SCHED_OTHER,
		                                    .flags = RESET_ON_FORK,
		                                    .nice = PRIO_MIN,
		                                    .runtime_ns = SLICE_NS });
}

void priority_restore(void)
{
	if (original.holders > 1)
		original.holders--;
	else
		restore();
}
