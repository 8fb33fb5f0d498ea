/* SPDX-License-Identifier: Apache-2.0 */
#include "loop/reaper.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/memory.h"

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

void reaper_collect(void)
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
