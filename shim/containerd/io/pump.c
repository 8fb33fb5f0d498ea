/* SPDX-License-Identifier: Apache-2.0 */
#include "io/pump.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sys/child.h"
#include "sys/file.h"
#include "sys/loop.h"
#include "sys/shared_pipe.h"

/* What the stock shim buffers when both of its pipes are full. */
#define CHUNK_MIN ((int)(4 * KIB))
#define CHUNK_MAX ((int)(64 * KIB))
#define ROOM_WAIT_MS 10
#define IDLE_MS (5 * SECOND_MS)
/*
 * Limits on finishing, since the writer and the reader may both still be active, or the source may be locked.
 */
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
/* Only the children write to it. */
sparse_global char pump_chunk[CHUNK_MAX];

static bool await(int fd, short events, int wake, int timeout_ms)
{
	return poll((struct pollfd[]){ { fd, events }, { wake, POLLIN } }, 2, timeout_ms) != 0;
}

/*
 * The pump reads no more than this, so that without a reader a writer blocks as late as under the stock shim.
 */
static int room_in(int sink)
{
	int queued = 0,
	    room = ioctl(sink, FIONREAD, &queued) < 0 ? INT_MAX : fcntl(sink, F_GETPIPE_SZ) - queued;

	return MIN(MAX(room, CHUNK_MIN), CHUNK_MAX);
}

/* A reader that keeps up makes room at once, and a large chunk costs little more than a small one. */
static int await_room(int sink, int wake)
{
	int room = room_in(sink);

	if (room > CHUNK_MIN)
		return room;
	await(sink, POLLOUT, wake, ROOM_WAIT_MS);
	return room_in(sink);
}

/*
 * Returns how much to take next, or an error. The sink is open only for this long, or a child that hangs on
 * the source would keep it from ending.
 */
static int deliver(struct pump *pump, const char *bytes, size_t length, int sink_path, int wake)
{
	cleanup_close int sink = sink_path < 0 ? file_open(AT_FDCWD, "/dev/null", O_WRONLY)
	                                       : file_reopen(sink_path, O_WRONLY | O_NONBLOCK);

	for (size_t done = 0; done < length;) {
		bool last_try = pump->finishing;
		int count = or_errno(write(sink, bytes + done, length - done));

		if (count < 0 && (count != -EAGAIN || last_try))
			return count;
		if (count > 0)
			pump->moved_at_ms = now_ms();
		done += (size_t)MAX(count, 0);
		if (done < length)
			await(sink, POLLOUT, wake, -1);
	}
	return await_room(sink, wake);
}

/*
 * splice() would pass on references to pages that a writer with vmsplice() or sendfile() may change as soon
 * as its own pipe is empty. It would also spend one of the sink's 16 pages on each short line.
 */
static enum pump_end copy_all(struct pump *pump, int source, int sink_path, int wake)
{
	int room = deliver(pump, pump_chunk, 0, sink_path, wake);

	for (size_t last_bytes = 0; room > 0 && last_bytes < FINISH_BYTES;) {
		bool finishing = pump->finishing;
		int count;

		pump->busy = true;
		count = or_errno(read(source, pump_chunk, (size_t)room));
		if (count > 0)
			room = deliver(pump, pump_chunk, (size_t)count, sink_path, wake);
		pump->busy = false;
		if (count > 0)
			last_bytes += finishing ? (size_t)count : 0;
		else if (count != -EAGAIN || finishing)
			break;
		else if (!await(source, POLLIN, wake, IDLE_MS))
			return PUMP_IDLE;
	}
	return room > 0 ? PUMP_SOURCE_ENDED : PUMP_SINK_FAILED;
}

static int spawn(struct pump *pump)
{
	const int source = pump->source, wake = pump->wake;
	cleanup_close int sink_path = pump->sink < 0 ? -1 : file_reopen(pump->sink, O_PATH);
	pid_t child;

	if (pump->sink >= 0 && sink_path < 0)
		return sink_path;
	child = child_fork(CHILD_DIES_WITH_PARENT);
	if (child == 0) {
		prctl(PR_SET_NAME, "quietus-relay");
		close_other_fds((int[]){ source, sink_path, wake }, 3);
		detach_stdio();
		_exit((int)copy_all(pump, source, sink_path, wake));
	}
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
	/* The child was exiting as idle when it was asked to finish. */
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
