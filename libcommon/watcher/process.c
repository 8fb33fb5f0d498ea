/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/process.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cgroup/control.h"
#include "gpu/idle.h"
#include "stuck/mount_control.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/confine.h"

#define OWN_NAME "quietus-watchers"
#define SCOPE_PATH "/system.slice/" WATCHERS_SCOPE
#define ENTRY_ATTEMPTS 3
#define SCOPE_STARTS_MAX 3

/* The highest cgroup on this path that the caller may write: the root, or a user's delegated subtree. */
static int open_top(const char *controllers, const char *path)
{
	char prefix[CGROUP_PATH_SIZE];
	uint64_t inode;

	for (const char *end = path + 1; end; end = *end ? strchr(end + 1, '/') : NULL) {
		cleanup_close int dir = -1;

		FORMAT(prefix, "%.*s", (int)(end - path), path);
		dir = cgroup_path_open(controllers, prefix, &inode);
		if (dir >= 0 && faccessat(dir, "cgroup.procs", W_OK, 0) == 0)
			return take_fd(&dir);
	}
	return -EACCES;
}

static int join_scope(const char *controllers, pid_t pid)
{
	uint64_t inode;
	cleanup_close int scope = cgroup_path_open(controllers, SCOPE_PATH, &inode);

	return scope < 0 ? scope : cgroup_dir_move(scope, pid);
}

/* False if systemd has no such scope at the moment. */
static bool join_watchers_scope(pid_t pid)
{
	struct stat unit;

	/* A cgroup can outlast its unit. This link cannot. */
	if (pid <= 0 || lstat("/run/systemd/units/invocation:" WATCHERS_SCOPE, &unit) < 0)
		return false;
	return (join_scope("", pid) == 0) + (join_scope("name=systemd", pid) == 0) > 0;
}

static void enter(const struct cgroup_id *id, const struct cgroup_dir *dir, pid_t pid)
{
	const char *path = cgroup_dir_path(id, dir);
	bool tracks_services =
		cgroup_dir_is_v2(id, dir) || streq(cgroup_dir_controllers(id, dir), "name=systemd");
	cleanup_close int top = -1;

	if (has_suffix(path, "/" OWN_NAME) || streq(path, SCOPE_PATH) ||
	    (!tracks_services && streq(path, "/")))
		return;
	top = open_top(cgroup_dir_controllers(id, dir), path);
	/* The other hierarchies only limit, and their roots have no limits. */
	if (!tracks_services) {
		cgroup_dir_move(top, pid);
		return;
	}
	/* Another watcher that exits can remove the cgroup between the two steps. */
	for (int attempt = 0; top >= 0 && attempt < ENTRY_ATTEMPTS; attempt++) {
		cleanup_close int own = subdir_ensure(top, OWN_NAME);

		if (!cgroup_error_means_gone(own < 0 ? own : cgroup_dir_move(own, pid)))
			return;
	}
}

void watcher_cgroup_enter(pid_t pid)
{
	struct cgroup_id id;

	join_watchers_scope(pid);
	if (pid > 0 && cgroup_id_of(pid, &id) == 0)
		for (unsigned i = 0; i < id.count; i++)
			enter(&id, &id.dirs[i], pid);
}

/* Returns the end of a pipe that keeps the new scope alive for as long as it is open. */
static int start_scope(const struct host *host)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	launcher_run(&host->scope, ends[0], -1);
	close(ends[0]);
	return ends[1];
}

bool watcher_cgroup_move(struct host *host, bool (*pass_time)(void *context, uint64_t ms), void *context)
{
	cleanup_close int scope = -1;
	uint64_t began = now_ms();

	for (int starts = 0; host->scope.fd >= 0 && !join_watchers_scope(getpid());) {
		/* systemd refuses while the last scope of that name is still stopping. */
		if (scope < 0 || poll(&(struct pollfd){ scope }, 1, 0) > 0) {
			close_fd(&scope);
			scope = starts++ < SCOPE_STARTS_MAX ? start_scope(host) : -1;
		}
		if (scope < 0 || now_ms() - began > SCOPE_START_LIMIT_MS)
			break;
		if (pass_time(context, MAX(backoff_ms(now_ms() - began, 500), 10)))
			return true;
	}
	launcher_close(&host->scope);
	watcher_cgroup_enter(getpid());
	return false;
}

void watcher_cgroup_leave(pid_t companion)
{
	struct cgroup_id id;

	if (cgroup_id_of(getpid(), &id) < 0)
		return;
	for (unsigned i = 0; i < id.count; i++)
		if (has_suffix(cgroup_dir_path(&id, &id.dirs[i]), "/" OWN_NAME)) {
			cleanup_close int own = cgroup_dir_open(&id, &id.dirs[i]),
					  top = subdir_open(own, "..");

			if (cgroup_dir_move(top, getpid()) == 0 && companion > 0)
				cgroup_dir_move(top, companion);
		}
}

void watcher_cgroup_tidy(void)
{
	struct cgroup_id id;

	if (cgroup_id_of(getpid(), &id) < 0)
		return;
	for (unsigned i = 0; i < id.count; i++) {
		cleanup_close int top =
			open_top(cgroup_dir_controllers(&id, &id.dirs[i]), cgroup_dir_path(&id, &id.dirs[i]));

		unlinkat(top, OWN_NAME, AT_REMOVEDIR);
	}
}

/* The move between cgroups is slow, so it is skipped for a container that ends this soon. */
#define MOVE_AFTER_MS 100
#define FOREGROUND_DELETE_MS 20
#define HELPERS_WAIT_MS (30 * SECOND_MS)

/* The runtime that ran the hook, in a watcher that the hook forked. */
static pid_t runtime = -1;

/* In the first watcher of a job. */
static struct job_client job_client = { .socket = -1, .slots = -1 };

/* The kernel kills the command with `quietus run`, but not one that has changed its ids, as sudo does. */
static void end_with_client(struct watcher *watcher)
{
	cleanup_process struct process command = PROCESS_NONE;
	bool saw_exit;
	char byte;

	if (job_client.socket < 0 || poll(&(struct pollfd){ job_client.socket }, 1, 0) <= 0)
		return;
	saw_exit = read(job_client.socket, &byte, 1) > 0;
	close_fd(&job_client.socket);
	if (job_client.detached || saw_exit)
		return;
	if (process_open(&command, &watcher_record(watcher)->init) == 0 && process_is_dead(&command))
		return;
	process_signal(&command, SIGKILL);
	watcher_init_reaped(watcher, SIGKILL);
}

static unsigned poll_watcher(struct watcher *watcher)
{
	const struct record *record = watcher_record(watcher);
	unsigned events;

	end_with_client(watcher);
	events = watcher_poll(watcher);
	if (record->wait_status >= 0 || record->state == STATE_EXITED)
		close_fd(&job_client.socket);
	if (record->state == STATE_EXITED)
		close_fd(&job_client.slots);
	return events;
}

bool watcher_run_until(struct watcher *watcher, uint64_t deadline_ms)
{
	for (unsigned events; !((events = poll_watcher(watcher)) & WATCHER_FINISHED);) {
		struct pollfd ready[] = { { watcher_fd(watcher), POLLIN }, { job_client.socket } };

		/* crun in the foreground adopts the watcher, and waits for it before the delete. */
		if ((events & WATCHER_EXITED) && getppid() == runtime) {
			sleep_ms(FOREGROUND_DELETE_MS);
			watcher_request(watcher, (struct request){ REQUEST_DELETED });
		}
		if (now_ms() >= deadline_ms)
			return false;
		while (poll(ready, ARRAY_SIZE(ready),
		            timeout_until(MIN(deadline_ms, watcher_wake_ms(watcher)))) == 0 &&
		       now_ms() < deadline_ms && watcher_skip_poll(watcher))
			;
	}
	return true;
}

static bool watch_for(void *watcher, uint64_t ms)
{
	return watcher_run_until(watcher, now_ms() + ms);
}

/* The one process behind the programs that a watcher keeps, or 0. */
static pid_t own_launcher_pid(const struct host *host)
{
	return launcher_pid(&host->stuck_program) ?: launcher_pid(&host->idle_nvml);
}

/* Leaves the engine's cgroup, watching all the while. Returns whether the watcher finished meanwhile. */
static bool move_out(struct watcher *watcher, struct host *host)
{
	if (watcher_cgroup_move(host, watch_for, watcher))
		return true;
	watcher_cgroup_enter(own_launcher_pid(host));
	watcher_cgroup_enter(watcher_guard_pid(watcher));
	return false;
}

/* Lets the process that spawned the watcher go on. */
static void report_ready(int *ready, int r)
{
	if (*ready >= 0)
		write_all(*ready, &r, sizeof(r));
	close_fd(ready);
}

static void run_to_end(struct watcher *watcher, struct host *host, int ready)
{
	bool finished = (ready < 0 && watcher_run_until(watcher, now_ms() + MOVE_AFTER_MS)) ||
	                move_out(watcher, host);

	report_ready(&ready, 0);
	if (finished)
		return;
	memory_trim();
	watcher_run_until(watcher, NEVER);

	watcher_close(watcher);
	watcher_cgroup_leave(own_launcher_pid(host));
	launcher_close(&host->idle_nvml);
	launcher_close(&host->stuck_program);
	/* A helper that is still trimming the history would keep the cgroup from being removed. */
	wait_for_children(HELPERS_WAIT_MS);
	watcher_cgroup_tidy();
}

/* It closes what it inherited before it opens the watcher, so it need not know what a watcher holds. */
static _Noreturn void become_watcher(struct host *host, struct run_lock lock, struct record *record,
                                     const struct request *takeover, int log, int ready)
{
	const int keep[] = { ready,
		             log,
		             lock.dir,
		             lock.control,
		             host->stuck_program.fd,
		             host->scope.fd,
		             host->idle_nvml.fd,
		             fusectl_held(),
		             job_client.socket,
		             job_client.slots };
	struct watcher *watcher = NULL;
	int r;

	close_other_fds(keep, ARRAY_SIZE(keep));
	host->nvml = host->users = LAUNCHER_NONE;
	setsid();
	prctl(PR_SET_NAME, "quietus-watch");
	detach_stdio();
	signal(SIGPIPE, SIG_IGN);
	r = watcher_open(host, NULL, lock, record, takeover, &watcher);
	if (r == 0)
		watcher_take_log(watcher, log);
	/* The move blocks longer than a warning can wait, so with oom_signal the workload starts after it. */
	if (r < 0 || takeover || !watcher_warns_of_oom(watcher))
		report_ready(&ready, r);
	if (r < 0)
		_exit(EXIT_FAILURE);
	if (takeover)
		watcher_request(watcher, *takeover);
	record_free(&record);

	reset_signals();
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	/* The engine removes the bundle, and its file system may have to be unmounted. */
	if (chdir("/") == 0)
		host_open_launchers(host, HOST_NEEDS_WATCHERS);
	if (!gpu_idle_limit_applies(watcher_record(watcher)))
		launcher_close(&host->idle_nvml);
	file_write(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
	fusectl_hold();
	host->confined = true;
	confine(CONFINE_WATCHING);
	run_to_end(watcher, host, ready);
	_exit(EXIT_SUCCESS);
}

int watcher_spawn(struct host *host, struct run_lock lock, struct record *record,
                  const struct request *takeover, int log, const struct job_client *client)
{
	pid_t parent = takeover || client ? -1 : getppid();
	int ready[2], r = or_errno(pipe2(ready, O_CLOEXEC));

	if (r < 0)
		return r;
	r = takeover ? fork_detached() : child_fork(0);
	if (r == 0) {
		runtime = parent;
		if (client)
			job_client = *client;
		become_watcher(host, lock, record, takeover, log, ready[1]);
	}
	close(ready[1]);
	if (r > 0 && read(ready[0], &r, sizeof(r)) != sizeof(r))
		r = -ECHILD;
	close(ready[0]);
	return r;
}
