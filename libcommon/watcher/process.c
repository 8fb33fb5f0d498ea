/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/process.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "sys/child.h"
#include "sys/clock.h"
#include "sys/confine.h"
#include "sys/mount_control.h"
#include "watcher/cgroup.h"
#include "watcher/warning.h"

/* A container that is over by then never pays for the move between cgroups. */
#define MOVE_AFTER_MS 100
#define FOREGROUND_DELETE_MS 20
#define HELPERS_WAIT_MS (30 * SECOND_MS)

/* The runtime that ran the hook, in a watcher that the hook forked. */
static pid_t runtime = -1;

bool watcher_run_until(struct watcher *watcher, uint64_t deadline_ms)
{
	struct pollfd ready = { .fd = watcher->epoll, .events = POLLIN };

	for (unsigned events; !((events = watcher_poll(watcher)) & WATCHER_FINISHED);) {
		/* crun in the foreground adopts the watcher, and waits for it before the delete. */
		if ((events & WATCHER_EXITED) && getppid() == runtime) {
			sleep_ms(FOREGROUND_DELETE_MS);
			watcher_request(watcher, (struct request){ REQUEST_DELETED });
		}
		if (now_ms() >= deadline_ms)
			return false;
		while (poll(&ready, 1, timeout_until(MIN(deadline_ms, watcher->wake_ms))) == 0 &&
		       now_ms() < deadline_ms && watcher_skip_poll(watcher))
			;
	}
	return true;
}

static bool watch_for(void *watcher, uint64_t ms)
{
	return watcher_run_until(watcher, now_ms() + ms);
}

/* Leaves the engine's cgroup, watching all the while. Returns whether the watcher finished meanwhile. */
static bool move_out(struct watcher *watcher, struct host *host)
{
	if (watcher_cgroup_move(host, watch_for, watcher))
		return true;
	watcher_cgroup_enter(launcher_pid(&host->stuck_program));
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

	watcher_close_warning(watcher);
	watcher_cgroup_leave(launcher_pid(&host->stuck_program));
	launcher_close(&host->stuck_program);
	/* A helper that is still trimming the history would keep the cgroup from being removed. */
	wait_for_children(HELPERS_WAIT_MS);
	watcher_cgroup_tidy();
}

/* It closes what it inherited before it opens the watcher, so it need not know what a watcher holds. */
static _Noreturn void become_watcher(struct host *host, struct run_lock lock, struct record *record,
                                     const struct request *takeover, int log, int ready)
{
	const int keep[] = { ready,          log,           lock.dir, lock.control, host->stuck_program.fd,
		             host->scope.fd, fusectl_held() };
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
	if (r < 0 || takeover || !watcher->warning)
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
	file_write(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
	fusectl_hold();
	host->confined = true;
	confine(CONFINE_WATCHING);
	run_to_end(watcher, host, ready);
	_exit(EXIT_SUCCESS);
}

int watcher_spawn(struct host *host, struct run_lock lock, struct record *record,
                  const struct request *takeover, int log)
{
	pid_t parent = takeover ? -1 : getppid();
	int ready[2], r = or_errno(pipe2(ready, O_CLOEXEC));

	if (r < 0)
		return r;
	r = takeover ? fork_detached() : or_errno(fork());
	if (r == 0) {
		runtime = parent;
		become_watcher(host, lock, record, takeover, log, ready[1]);
	}
	close(ready[1]);
	if (r > 0 && read(ready[0], &r, sizeof(r)) != sizeof(r))
		r = -ECHILD;
	close(ready[0]);
	return r;
}
