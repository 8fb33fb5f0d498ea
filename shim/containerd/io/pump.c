/* SPDX-License-Identifier: Apache-2.0 */
#include "io/pump.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "loop/loop.h"
#include "loop/reaper.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/shared_pipe.h"

/* As much as the stock shim has in hand when its two pipes are full. */
#define CHUNK_MIN ((int)(4 * KIB))
#define IDLE_MS (5 * SECOND_MS)
/* The writer and the reader may both still be at work, or the source may be locked. */
#define FINISH_BYTES MIB
#define FINISH_MS (2 * SECOND_MS)

/* In a page that the child shares. */
struct pump {
	int source, sink;
	int wake; /* an eventfd, raised with `finishing` */
	atomic_bool finishing;
	atomic_bool busy; /* from before it takes bytes until it has passed them on */
	_Atomic uint64_t moved_at_ms;

	struct child child;
	struct timer deadline;
	void (*ended)(void *owner, enum pump_end end);
	void *owner;
};

static unsigned finishing_count;

static bool await(int fd, short events, int wake, int timeout_ms)
{
	return poll((struct pollfd[]){ { fd, events }, { wake, POLLIN } }, 2, timeout_ms) != 0;
}

static int room_in(int sink)
{
	int queued = 0,
	    room = ioctl(sink, FIONREAD, &queued) < 0 ? INT_MAX : fcntl(sink, F_GETPIPE_SZ) - queued;

	return MAX(room, CHUNK_MIN);
}

/*
 * Returns how much to take next, or an error. The sink is open only for this long, or a child that hangs on
 * the source would keep it from ending.
 */
static int deliver(struct pump *pump, int chunk, size_t length, int sink_path, int wake)
{
	cleanup_close int sink = sink_path < 0 ? file_open(AT_FDCWD, "/dev/null", O_WRONLY)
	                                       : file_reopen(sink_path, O_WRONLY | O_NONBLOCK);

	while (length > 0) {
		bool last_try = pump->finishing;
		int count = or_errno(splice(chunk, NULL, sink, NULL, length, SPLICE_F_NONBLOCK));

		if (count < 0 && (count != -EAGAIN || last_try))
			return count;
		if (count > 0)
			pump->moved_at_ms = now_ms();
		length -= (size_t)MAX(count, 0);
		if (length > 0)
			await(sink, POLLOUT, wake, -1);
	}
	return room_in(sink);
}

/* Through a pipe of its own, since a splice() holds the sink's lock while it waits for the source's. */
static enum pump_end move_all(struct pump *pump, int source, const int chunk[2], int sink_path, int wake)
{
	int room = deliver(pump, chunk[0], 0, sink_path, wake);

	for (size_t last_bytes = 0; room > 0 && last_bytes < FINISH_BYTES;) {
		bool finishing = pump->finishing;
		ssize_t count;

		pump->busy = true;
		count = splice(source, NULL, chunk[1], NULL, (size_t)room, SPLICE_F_NONBLOCK);
		if (count > 0)
			room = deliver(pump, chunk[0], (size_t)count, sink_path, wake);
		pump->busy = false;
		if (count == 0 || (count < 0 && finishing))
			break;
		if (count < 0 && !await(source, POLLIN, wake, IDLE_MS))
			return PUMP_IDLE;
		last_bytes += finishing ? (size_t)count : 0;
	}
	return room > 0 ? PUMP_SOURCE_ENDED : PUMP_SINK_FAILED;
}

static int spawn(struct pump *pump)
{
	const int source = pump->source, wake = pump->wake;
	cleanup_close int sink_path = pump->sink < 0 ? -1 : file_reopen(pump->sink, O_PATH);
	pid_t parent = getpid(), child;
	int chunk[2];

	if ((pump->sink >= 0 && sink_path < 0) || pipe2(chunk, O_CLOEXEC) < 0)
		return last_error();
	child = or_errno(fork());
	if (child == 0) {
		prctl(PR_SET_NAME, "quietus-relay");
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close_other_fds((int[]){ source, sink_path, wake, chunk[0], chunk[1] }, 5);
		detach_stdio();
		_exit(getppid() == parent ? (int)move_all(pump, source, chunk, sink_path, wake) : PUMP_IDLE);
	}
	close(chunk[0]);
	close(chunk[1]);
	if (child > 0)
		child_track(&pump->child, child);
	return MIN(child, 0);
}

static void pump_free(struct pump *pump)
{
	if (pump->finishing) {
		timer_set(&pump->deadline, NEVER);
		shared_pipe_close(&pump->source);
		close_fd(&pump->sink);
		finishing_count--;
	}
	close_fd(&pump->wake);
	pages_free(pump, sizeof(*pump));
}

static void exited(struct child *child, int wait_status)
{
	struct pump *pump = container_of(child, struct pump, child);
	enum pump_end end = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : PUMP_IDLE;

	if (!pump->finishing)
		pump->ended(pump->owner, end);
	/* It was on its way out when it was asked to finish. */
	else if (end == PUMP_IDLE && spawn(pump) == 0)
		return;
	pump_free(pump);
}

static void overdue(struct timer *deadline)
{
	pump_cancel(container_of(deadline, struct pump, deadline));
}

struct pump *pump_start(int source, int sink, void (*ended)(void *owner, enum pump_end end), void *owner)
{
	struct pump *pump = pages_new_shared(sizeof(*pump));

	if (!pump)
		return NULL;
	*pump = (struct pump){
		.source = source,
		.sink = sink,
		.wake = eventfd(0, EFD_CLOEXEC),
		.child.exited = exited,
		.deadline.fire = overdue,
		.ended = ended,
		.owner = owner,
	};
	if (pump->wake >= 0 && spawn(pump) == 0)
		return pump;
	pump_free(pump);
	return NULL;
}

uint64_t pump_moved_at_ms(const struct pump *pump)
{
	return pump->moved_at_ms;
}

bool pump_is_busy(const struct pump *pump)
{
	return pump->busy;
}

void pump_cancel(struct pump *pump)
{
	child_signal(&pump->child, SIGKILL);
	child_forget(&pump->child);
	pump_free(pump);
}

void pump_finish(struct pump *pump)
{
	pump->finishing = true;
	finishing_count++;
	eventfd_write(pump->wake, 1);
	timer_set(&pump->deadline, now_ms() + FINISH_MS);
}

bool pumps_are_finishing(void)
{
	return finishing_count > 0;
}
