/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/process.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sys/child.h"
#include "sys/clock.h"
#include "sys/confine.h"
#include "watcher/cgroup.h"

/* A container that is over by then never pays for the move between cgroups. */
#define SETTLE_AFTER_MS 100
#define FOREGROUND_DELETE_MS 20
#define HELPERS_WAIT_MS (30 * SECOND_MS)

/* The runtime that ran the hook, in a watcher that the hook forked. */
static pid_t runtime = -1;

bool watcher_run_until(struct watcher *watcher, uint64_t deadline_ms)
{
	struct pollfd ready = { .fd = watcher_fd(watcher), .events = POLLIN };

	for (unsigned news; !((news = watcher_poll(watcher)) & WATCHER_FINISHED);) {
		/* crun in the foreground adopts the watcher, and deletes the container only after that has
		 * ended. */
		if ((news & WATCHER_EXITED) && getppid() == runtime) {
			sleep_ms(FOREGROUND_DELETE_MS);
			watcher_request(watcher, (struct request){ REQUEST_DELETED });
		}
		if (now_ms() >= deadline_ms)
			return false;
		poll(&ready, 1, timeout_until(MIN(deadline_ms, watcher_deadline(watcher))));
	}
	return true;
}

static void become_watcher(struct watcher *watcher, struct host *host)
{
	setsid();
	prctl(PR_SET_NAME, "quietus-watch");
	watcher_close_other_fds(watcher);
	host->nvml = LAUNCHER_NONE;
	detach_stdio();
	reset_signals();
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	/* The engine removes the bundle, and its file system may have to be unmounted. */
	if (chdir("/") == 0)
		host_open_launchers(host, HOST_NEEDS_WATCHERS);
	file_write(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
	host->confined = true;
	confine(CONFINE_WATCHING);
}

static void live(struct watcher *watcher, struct host *host)
{
	if (watcher_run_until(watcher, now_ms() + SETTLE_AFTER_MS))
		return;
	watcher_cgroup_enter(getpid());
	watcher_cgroup_enter(launcher_pid(&host->stuck_program));
	memory_trim();
	watcher_run_until(watcher, NEVER);
	watcher_cgroup_leave(launcher_pid(&host->stuck_program));
	launcher_close(&host->stuck_program);
	/* A helper that is still trimming the history would keep the shelter from being removed. */
	for (uint64_t began = now_ms();
	     waitpid(-1, NULL, WNOHANG) >= 0 && now_ms() - began < HELPERS_WAIT_MS;)
		sleep_ms(backoff_ms(now_ms() - began, 100));
	watcher_cgroup_tidy();
}

int watcher_detach(struct watcher *watcher, struct host *host, bool caller_exits)
{
	pid_t parent = caller_exits ? getppid() : -1;
	int r = caller_exits ? or_errno(fork()) : fork_detached();

	if (r != 0)
		return MIN(r, 0);
	runtime = parent;
	become_watcher(watcher, host);
	live(watcher, host);
	_exit(0);
}
