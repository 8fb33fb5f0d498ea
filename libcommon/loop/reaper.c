/* SPDX-License-Identifier: Apache-2.0 */
#include "loop/reaper.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/memory.h"

#define STRANGERS_MAX 65536
#define STATUS_UNKNOWN W_EXITCODE(255, 0)

struct strangers {
	size_t count; /* ever seen; the ring keeps the latest */
	struct stranger {
		pid_t pid;
		int wait_status;
	} ring[STRANGERS_MAX];
};

static struct child *children;
static struct strangers *strangers;
static unsigned expecting;

static void deliver(pid_t pid, int wait_status)
{
	for (struct child *child = children; child; child = child->next)
		if (child->pid == pid) {
			child_forget(child);
			child->exited(child, wait_status);
			return;
		}
	if (strangers)
		strangers->ring[strangers->count++ % STRANGERS_MAX] = (struct stranger){ pid, wait_status };
}

void reaper_collect(void)
{
	int wait_status;

	for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0;)
		deliver(pid, wait_status);
}

int reaper_expect_strangers(void)
{
	if (!strangers && !(strangers = pages_new(sizeof(*strangers))))
		return -ENOMEM;
	expecting++;
	return 0;
}

void reaper_forget_strangers(void)
{
	if (--expecting > 0)
		return;
	pages_free(strangers, sizeof(*strangers));
	strangers = NULL;
}

void child_track(struct child *child, pid_t pid)
{
	child->pid = pid;
	child->next = children;
	children = child;
}

static const struct stranger *find_stranger(pid_t pid)
{
	for (size_t age = 1; strangers && age <= MIN(strangers->count, STRANGERS_MAX); age++) {
		const struct stranger *stranger = &strangers->ring[(strangers->count - age) % STRANGERS_MAX];

		if (stranger->pid == pid)
			return stranger;
	}
	return NULL;
}

void child_adopt(struct child *child, pid_t pid)
{
	siginfo_t unused;
	/* The kernel is asked first, since a stranger may have had the same pid earlier. */
	bool is_child = waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
	const struct stranger *stranger = is_child ? NULL : find_stranger(pid);

	if (stranger)
		child->exited(child, stranger->wait_status);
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
	for (struct child **place = &children; *place; place = &(*place)->next)
		if (*place == child) {
			*place = child->next;
			break;
		}
	child->pid = 0;
}

int child_signal(const struct child *child, int signal)
{
	return child->pid > 0 ? or_errno(kill(child->pid, signal)) : -ESRCH;
}
