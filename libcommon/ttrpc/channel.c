/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/channel.h"

#include <protobuf-c/protobuf-c.h>
#include <sys/socket.h>

/* The kernel takes a message this small whole or not at all. */
#define ATOMIC_SIZE 2048
/* A peer that has left this much unread is not listened to until it catches up. */
#define BACKLOG_MAX (256 * KIB)
#define READS_PER_TURN 64

struct unsent {
	struct unsent *next;
	size_t length, sent;
	uint8_t bytes[];
};

static void drop_first(struct channel *channel)
{
	struct unsent *first = channel->unsent;

	channel->unsent = first->next;
	channel->unsent_bytes -= first->length;
	free(first);
}

static void flush(struct channel *channel)
{
	for (struct unsent *first; (first = channel->unsent);) {
		ssize_t count = send(channel->watch.fd, first->bytes + first->sent,
		                     first->length - first->sent, MSG_NOSIGNAL);

		if (count < 0 && errno != EPIPE && errno != ECONNRESET)
			break;
		first->sent += (size_t)MAX(count, 0);
		if (count < 0 || first->sent == first->length)
			drop_first(channel);
	}
	watch_set(&channel->watch,
	          (channel->unsent ? EPOLLOUT : 0) | (channel->unsent_bytes < BACKLOG_MAX ? EPOLLIN : 0));
}

/* Returns false once the peer has gone. */
static bool receive(struct channel *channel)
{
	for (int i = 0; i < READS_PER_TURN; i++) {
		uint8_t *space;
		size_t wanted = frame_reader_space(&channel->reader, &space);
		ssize_t count = read(channel->watch.fd, space, wanted);
		const struct frame *frame;

		if (count <= 0)
			return count < 0 && errno != ECONNRESET;
		frame = frame_reader_advance(&channel->reader, (size_t)count);
		if (frame) {
			channel->received(channel, frame);
			frame_reader_reset(&channel->reader);
			break;
		}
	}
	return true;
}

static void ready(struct watch *watch, uint32_t events)
{
	struct channel *channel = container_of(watch, struct channel, watch);

	if (channel->unsent)
		flush(channel);
	if (events == EPOLLOUT || receive(channel))
		return;
	watch_close(watch);
	frame_reader_reset(&channel->reader);
	while (channel->unsent)
		drop_first(channel);
	channel->closed(channel);
}

int channel_open(struct channel *channel, int fd)
{
	int r;

	channel->watch = (struct watch){ .fd = fd, .ready = ready };
	r = watch_set(&channel->watch, EPOLLIN);
	if (r < 0)
		watch_close(&channel->watch);
	return r;
}

static void pack(const struct frame *frame, const void *message, uint8_t *bytes)
{
	frame_write_header(frame, bytes);
	protobuf_c_message_pack(message, bytes + FRAME_HEADER_SIZE);
}

int channel_send(struct channel *channel, uint32_t stream, enum frame_type type, const void *message)
{
	size_t body_length = protobuf_c_message_get_packed_size(message),
	       length = FRAME_HEADER_SIZE + body_length;
	struct frame frame = { .length = (uint32_t)body_length, .stream = stream, .type = type };
	struct unsent *unsent;

	if (!channel_is_open(channel))
		return -EPIPE;
	if (body_length > FRAME_BODY_MAX)
		return -EMSGSIZE;
	if (!channel->unsent && length <= ATOMIC_SIZE) {
		uint8_t bytes[ATOMIC_SIZE];

		pack(&frame, message, bytes);
		if (send(channel->watch.fd, bytes, length, MSG_NOSIGNAL) >= 0)
			return 0;
	}
	unsent = malloc(sizeof(*unsent) + length);
	if (!unsent)
		return -ENOMEM;
	*unsent = (struct unsent){ .length = length };
	pack(&frame, message, unsent->bytes);
	if (channel->unsent)
		channel->last_unsent->next = unsent;
	else
		channel->unsent = unsent;
	channel->last_unsent = unsent;
	channel->unsent_bytes += length;
	flush(channel);
	return 0;
}
