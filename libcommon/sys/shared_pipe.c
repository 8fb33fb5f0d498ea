/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/shared_pipe.h"

#include <poll.h>
#include <sys/socket.h>

#include "sys/child.h"
#include "sys/clock.h"
#include "sys/file.h"
#include "sys/unix_socket.h"

struct reopening {
	int pipe, flags, to_parent;
};

static void reopen(void *context)
{
	const struct reopening *wanted = context;
	cleanup_close int fd = file_reopen(wanted->pipe, wanted->flags);

	if (fd >= 0)
		socket_send_fds(wanted->to_parent, &fd, 1);
}

int shared_pipe_reopen(int fd, int flags)
{
	int ends[2], r = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	struct helper helper = HELPER_NONE;

	if (r < 0)
		return r;
	r = helper_start(&helper, MINUTE_MS, reopen, &(struct reopening){ fd, flags, ends[1] },
	                 (int[]){ fd, ends[1] }, 2);
	close(ends[1]);
	if (r < 0) {
		close(ends[0]);
		return r;
	}
	helper_yield(&helper);
	return ends[0];
}

/* With nobody at the other end and nothing to read, no call is left that could hang. */
static bool is_spent(int fd)
{
	struct pollfd state = { .fd = fd, .events = POLLIN };

	return poll(&state, 1, 0) > 0 && !(state.revents & POLLIN);
}

static void await_hang_up(void *fd)
{
	poll(&(struct pollfd){ .fd = *(int *)fd }, 1, -1);
}

void shared_pipe_close(int *fd)
{
	struct helper helper = HELPER_NONE;
	int closed[2] = { -1, -1 };

	/* The child's copy outlasts ours, and so its exit is the last close. */
	if (*fd >= 0 && !is_spent(*fd) && pipe2(closed, O_CLOEXEC) == 0)
		helper_start(&helper, MINUTE_MS, await_hang_up, &closed[0], (int[]){ *fd, closed[0] }, 2);
	close_fd(fd);
	close_fd(&closed[1]);
	close_fd(&closed[0]);
	close_fd(&helper.fd);
}
