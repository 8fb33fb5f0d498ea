/* SPDX-License-Identifier: Apache-2.0 */
#include "io/relay.h"

#include <poll.h>

#include "sys/file.h"
#include "sys/shared_pipe.h"

/* The most that a process without CAP_SYS_RESOURCE may ask for. */
#define LAST_PIPE_SIZE MIB
#define RETRY_MAX_MS 250

struct relay_buffer {
	size_t start, end;
	char bytes[4096];
};

enum flow {
	FLOW_MOVED,
	FLOW_SOURCE_DRY,
	FLOW_SINK_FULL,
	FLOW_SINK_FAILED,
	FLOW_NO_MEMORY,
	FLOW_END,
};

int fifo_reopen(int path_fd, int flags)
{
	return file_reopen(path_fd, flags | O_NONBLOCK);
}

/*
 * A client opens its end in the background. Were the FIFO written and closed before that, the output would
 * be lost and the client would wait for ever. So the first open is one that fails without a reader. The
 * second makes the shim a reader too, so that a client's restart holds the stream up and does not break it.
 */
static bool open_sink(struct relay *relay)
{
	cleanup_close int probe = fifo_reopen(relay->unopened_fifo, O_WRONLY);

	relay->sink.fd = probe < 0 ? probe : fifo_reopen(relay->unopened_fifo, O_RDWR);
	if (relay->sink.fd >= 0)
		close_fd(&relay->unopened_fifo);
	return relay->sink.fd >= 0;
}

/* A terminal's master gives EIO while nobody has the other side open, and somebody may open it again. */
static enum flow after_read(ssize_t count)
{
	if (count > 0)
		return FLOW_MOVED;
	return count < 0 && (errno == EAGAIN || errno == EIO) ? FLOW_SOURCE_DRY : FLOW_END;
}

static enum flow discard(struct relay *relay)
{
	char bytes[16 * KIB];

	return after_read(read(relay->source.fd, bytes, sizeof(bytes)));
}

static enum flow copy(struct relay *relay, struct relay_buffer *buffer)
{
	ssize_t count;

	if (buffer->start == buffer->end) {
		count = read(relay->source.fd, buffer->bytes, sizeof(buffer->bytes));
		if (count <= 0)
			return after_read(count);
		buffer->start = 0;
		buffer->end = (size_t)count;
	}
	count = write(relay->sink.fd, buffer->bytes + buffer->start, buffer->end - buffer->start);
	if (count < 0)
		return errno == EAGAIN ? FLOW_SINK_FULL : FLOW_SINK_FAILED;
	buffer->start += (size_t)count;
	return buffer->start == buffer->end ? FLOW_MOVED : FLOW_SINK_FULL;
}

static enum flow move(struct relay *relay)
{
	if (relay->sink.fd < 0)
		return discard(relay);
	if (!relay->buffer && relay_add_buffer(relay) < 0)
		return FLOW_NO_MEMORY;
	return copy(relay, relay->buffer);
}

/* Buffered bytes must reach the sink before a pump copies any more. */
static bool holds_bytes(const struct relay *relay)
{
	return relay->sink.fd >= 0 && relay->buffer && relay->buffer->start < relay->buffer->end;
}

static void retry_later(struct relay *relay)
{
	uint64_t now = now_ms();

	watch_set(&relay->source, 0);
	watch_set(&relay->sink, 0);
	timer_set(&relay->retry, now + backoff_ms(now - relay->moved_at_ms, RETRY_MAX_MS));
}

/* A hung-up terminal always polls as ready, so once it is empty, wait only for an edge. */
static void await_source(struct relay *relay, bool dry)
{
	watch_set(&relay->sink, 0);
	if (watch_set(&relay->source, EPOLLIN | (dry ? EPOLLET : 0)) < 0)
		retry_later(relay);
}

static void await_sink(struct relay *relay)
{
	watch_set(&relay->source, 0);
	if (watch_set(&relay->sink, EPOLLOUT) < 0)
		retry_later(relay);
}

static void close_end(struct relay *relay, struct watch *end)
{
	watch_set(end, 0);
	if (end == relay->container_end)
		shared_pipe_close(&end->fd);
	close_fd(&end->fd);
}

static void release(struct relay *relay)
{
	timer_set(&relay->retry, NEVER);
	close_end(relay, &relay->source);
	close_end(relay, &relay->sink);
	close_fd(&relay->unopened_fifo);
	free(relay->buffer);
	relay->buffer = NULL;
}

static void end(struct relay *relay)
{
	release(relay);
	relay->ended(relay);
}

static void pump_ended(void *owner, enum pump_end how)
{
	struct relay *relay = owner;

	relay->moved_at_ms = relay_moved_at_ms(relay);
	relay->pump = NULL;
	if (how == PUMP_SINK_FAILED)
		close_end(relay, &relay->sink);
	if (how == PUMP_SOURCE_ENDED)
		end(relay);
	else
		await_source(relay, false);
}

static short source_state(const struct relay *relay)
{
	struct pollfd source = { .fd = relay->source.fd, .events = POLLIN };

	poll(&source, 1, 0);
	return source.revents;
}

static void stop_waiting(struct relay *relay)
{
	timer_set(&relay->retry, NEVER);
	watch_set(&relay->source, 0);
	watch_set(&relay->sink, 0);
}

/*
 * Returns false if the fork fails. The loop then copies the bytes itself, so that the writer does not block.
 */
static bool leave_to_pump(struct relay *relay)
{
	short state = source_state(relay);

	if (state & POLLIN) {
		stop_waiting(relay);
		relay->pump = pump_start(relay->source.fd, relay->sink.fd, pump_ended, relay);
		return relay->pump != NULL;
	}
	if (state & POLLHUP)
		end(relay);
	else
		await_source(relay, false);
	return true;
}

static void step(struct relay *relay)
{
	enum flow flow;

	if (relay->unopened_fifo >= 0 && !open_sink(relay)) {
		retry_later(relay);
		return;
	}
	if (relay->container_end && !holds_bytes(relay) && leave_to_pump(relay))
		return;
	flow = move(relay);
	if (flow == FLOW_END || (flow == FLOW_SOURCE_DRY && relay->ends_when_dry)) {
		end(relay);
		return;
	}
	if (flow == FLOW_MOVED)
		relay->moved_at_ms = now_ms();
	if (flow == FLOW_SINK_FAILED)
		close_end(relay, &relay->sink);
	if (flow == FLOW_NO_MEMORY)
		retry_later(relay);
	else if (flow == FLOW_SINK_FULL)
		await_sink(relay);
	else if (relay->ends_when_dry)
		timer_set(&relay->retry, 0);
	else
		await_source(relay, flow == FLOW_SOURCE_DRY);
}

static void source_ready(struct watch *source, uint32_t events)
{
	step(container_of(source, struct relay, source));
}

static void sink_ready(struct watch *sink, uint32_t events)
{
	struct relay *relay = container_of(sink, struct relay, sink);

	/* A terminal that nobody has open is always reported as ready, however full it is. */
	if (events & EPOLLHUP)
		retry_later(relay);
	else
		step(relay);
}

static void retry(struct timer *timer)
{
	step(container_of(timer, struct relay, retry));
}

void relay_init(struct relay *relay, void (*ended)(struct relay *relay), void *owner)
{
	*relay = (struct relay){
		.source = { .fd = -1, .ready = source_ready },
		.sink = { .fd = -1, .ready = sink_ready },
		.ended = ended,
		.owner = owner,
		.unopened_fifo = -1,
		.retry.fire = retry,
	};
}

int relay_add_buffer(struct relay *relay)
{
	relay->buffer = calloc(1, sizeof(*relay->buffer));
	return relay->buffer ? 0 : -ENOMEM;
}

void relay_start(struct relay *relay)
{
	if (!relay_is_open(relay))
		return;
	relay->moved_at_ms = now_ms();
	if (relay->unopened_fifo >= 0)
		open_sink(relay);
	await_source(relay, false);
}

void relay_end_when_dry(struct relay *relay)
{
	relay->ends_when_dry = true;
	if (relay_is_open(relay))
		timer_set(&relay->retry, 0);
}

static void pass_on_the_rest(struct relay *relay)
{
	fcntl(relay->sink.fd, F_SETPIPE_SZ, (int)LAST_PIPE_SIZE);
	if (holds_bytes(relay) && move(relay) != FLOW_MOVED)
		return;
	if (relay->container_end && !relay->pump) {
		if (!(source_state(relay) & POLLIN))
			return;
		relay->pump = pump_start(relay->source.fd, relay->sink.fd, pump_ended, relay);
	}
	if (relay->pump) {
		stop_waiting(relay);
		pump_finish(relay->pump);
		relay->pump = NULL;
		relay->source.fd = relay->sink.fd = -1;
		return;
	}
	/* Bounded, since the writer and the reader may both still be active. */
	for (size_t page = 0; page < LAST_PIPE_SIZE / (4 * KIB) && move(relay) == FLOW_MOVED;)
		page++;
}

void relay_close(struct relay *relay)
{
	if (relay_is_open(relay) && relay->unopened_fifo >= 0)
		open_sink(relay);
	if (relay_is_open(relay) && relay->sink.fd >= 0 && relay->container_end != &relay->sink)
		pass_on_the_rest(relay);
	if (relay->pump)
		pump_cancel(relay->pump);
	relay->pump = NULL;
	release(relay);
}

bool relay_is_behind(const struct relay *relay)
{
	struct pollfd sink = { .fd = relay->sink.fd, .events = POLLOUT };

	/* Check from source to sink, so that bytes which move between two checks are still seen. */
	return ((source_state(relay) & POLLIN) || holds_bytes(relay) ||
	        (relay->pump && pump_is_busy(relay->pump))) &&
	       poll(&sink, 1, 0) > 0 && sink.revents == POLLOUT;
}

uint64_t relay_moved_at_ms(const struct relay *relay)
{
	return MAX(relay->moved_at_ms, relay->pump ? pump_moved_at_ms(relay->pump) : 0);
}
