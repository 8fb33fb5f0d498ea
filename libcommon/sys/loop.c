/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/loop.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/memory.h"

static int epoll_fd = -1;
static struct timer *timers; /* soonest first */

int loop_open(void)
{
	epoll_fd = or_errno(epoll_create1(EPOLL_CLOEXEC));
	return MIN(epoll_fd, 0);
}

void loop_turn(void)
{
	struct epoll_event event;

	if (epoll_wait(epoll_fd, &event, 1, timeout_until(timers ? timers->deadline_ms : NEVER)) == 1) {
		struct watch *watch = event.data.ptr;

		watch->ready(watch, event.events);
	}
	if (timers && timers->deadline_ms <= now_ms()) {
		struct timer *due = timers;

		timers = due->next;
		due->fire(due);
	}
}

int watch_set(struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int operation = EPOLL_CTL_MOD;

	if (events == watch->events)
		return 0;
	if (!events)
		operation = EPOLL_CTL_DEL;
	else if (!watch->events)
		operation = EPOLL_CTL_ADD;
	if (epoll_ctl(epoll_fd, operation, watch->fd, &event) < 0 && events)
		return last_error();
	watch->events = events;
	return 0;
}

void watch_close(struct watch *watch)
{
	watch_set(watch, 0);
	close_fd(&watch->fd);
}

void timer_set(struct timer *timer, uint64_t deadline_ms)
{
	struct timer **place = &timers;

	list_remove(&timers, timer);
	if (deadline_ms == NEVER)
		return;
	/* A deadline in the past counts as now, so that a timer which keeps asking for 0 starves no other. */
	timer->deadline_ms = MAX(deadline_ms, now_ms());
	while (*place && (*place)->deadline_ms <= timer->deadline_ms)
		place = &(*place)->next;
	timer->next = *place;
	*place = timer;
}

#define UNTRACKED_MAX 65536
#define STATUS_UNKNOWN W_EXITCODE(255, 0)

struct untracked_exits {
	size_t count; /* ever seen; the ring keeps the latest */
	struct untracked_exit {
		pid_t pid;
		int wait_status;
	} ring[UNTRACKED_MAX];
};

static struct child *children;
static struct untracked_exits *untracked;
static unsigned keepers;

static void deliver(pid_t pid, int wait_status)
{
	for (struct child *child = children; child; child = child->next)
		if (child->pid == pid) {
			child_forget(child);
			child->exited(child, wait_status);
			return;
		}
	if (untracked)
		untracked->ring[untracked->count++ % UNTRACKED_MAX] =
			(struct untracked_exit){ pid, wait_status };
}

/* Reaps every child that has ended, known or not. */
static void reaper_collect(void)
{
	int wait_status;

	for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0;)
		deliver(pid, wait_status);
}

int reaper_keep_untracked(void)
{
	if (!untracked && !(untracked = pages_new(sizeof(*untracked))))
		return -ENOMEM;
	keepers++;
	return 0;
}

void reaper_drop_untracked(void)
{
	if (--keepers > 0)
		return;
	pages_free(untracked, sizeof(*untracked));
	untracked = NULL;
}

void child_track(struct child *child, pid_t pid)
{
	child->pid = pid;
	child->next = children;
	children = child;
}

static const struct untracked_exit *find_untracked(pid_t pid)
{
	for (size_t age = 1; untracked && age <= MIN(untracked->count, UNTRACKED_MAX); age++) {
		const struct untracked_exit *entry =
			&untracked->ring[(untracked->count - age) % UNTRACKED_MAX];

		if (entry->pid == pid)
			return entry;
	}
	return NULL;
}

void child_adopt(struct child *child, pid_t pid)
{
	siginfo_t unused;
	/* The kernel is asked first, since an untracked child may have had the same pid earlier. */
	bool is_child = waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
	const struct untracked_exit *entry = is_child ? NULL : find_untracked(pid);

	if (entry)
		child->exited(child, entry->wait_status);
	else if (is_child || kill(pid, 0) == 0)
		child_track(child, pid);
	else
		child->exited(child, STATUS_UNKNOWN);
}

bool child_collect(struct child *child)
{
	int wait_status;

	if (!child->pid || waitpid(child->pid, &wait_status, WNOHANG | __WALL) <= 0)
		return false;
	deliver(child->pid, wait_status);
	return true;
}

void child_forget(struct child *child)
{
	list_remove(&children, child);
	child->pid = 0;
}

int child_signal(const struct child *child, int signal)
{
	return child->pid > 0 ? or_errno(kill(child->pid, signal)) : -ESRCH;
}

static void (*on_stop)(void);

static void signalled(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo signal;

	if (read(watch->fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGCHLD)
		reaper_collect();
	else if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT)
		on_stop();
}

int loop_handle_signals(void (*stop)(void), const int *ignored)
{
	static struct watch watch = { .ready = signalled };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	for (; *ignored; ignored++)
		sigaddset(&signals, *ignored);
	signal(SIGCHLD, SIG_DFL); /* were it ignored, no exit status would be kept */
	sigprocmask(SIG_SETMASK, &signals, NULL);
	on_stop = stop;
	watch.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return watch.fd < 0 ? last_error() : watch_set(&watch, EPOLLIN);
}
