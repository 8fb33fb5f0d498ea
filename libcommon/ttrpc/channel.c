/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/channel.h"

#include <protobuf-c/protobuf-c.h>
#include <sys/socket.h>

#include "libcommon/ttrpc/ttrpc.pb-c.h"

/* The kernel takes a message this small whole or not at all. */
#define ATOMIC_SIZE 2048
/* Reading from a peer stops while it has this much output unread. */
#define BACKLOG_MAX (256 * KIB)
#define READS_PER_TURN 64

/* Drops what has been sent, or will never be. */
static void drop_unsent(struct channel *channel, size_t count)
{
	channel->unsent_length -= count;
	if (channel->unsent_length > 0) {
		memmove(channel->unsent, channel->unsent + count, channel->unsent_length);
	} else {
		free(channel->unsent);
		channel->unsent = NULL;
	}
}

static void flush(struct channel *channel)
{
	ssize_t count = send(channel->watch.fd, channel->unsent, channel->unsent_length, MSG_NOSIGNAL);

	if (count >= 0 || errno == EPIPE || errno == ECONNRESET)
		drop_unsent(channel, count < 0 ? channel->unsent_length : (size_t)count);
	watch_set(&channel->watch,
	          (channel->unsent ? EPOLLOUT : 0) | (channel->unsent_length < BACKLOG_MAX ? EPOLLIN : 0));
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
	drop_unsent(channel, channel->unsent_length);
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
	uint8_t *unsent;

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
	unsent = realloc(channel->unsent, channel->unsent_length + length);
	if (!unsent)
		return -ENOMEM;
	pack(&frame, message, unsent + channel->unsent_length);
	channel->unsent = unsent;
	channel->unsent_length += length;
	flush(channel);
	return 0;
}

static void finish_call(struct client *client, enum status status, ProtobufCBinaryData response)
{
	if (!client->waiting)
		return;
	client->waiting = false;
	client->answered(client, status, response);
}

static void received(struct channel *channel, const struct frame *frame)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct client *client = container_of(channel, struct client, channel);
	const Ttrpc__Response *response = NULL;

	if (frame->type != FRAME_RESPONSE || frame->stream != client->stream)
		return;
	if (frame->body)
		response = message_unpack(&scratch, &ttrpc__response__descriptor,
		                          (ProtobufCBinaryData){ frame->length, frame->body });
	if (response)
		finish_call(client, response->status ? response->status->code : STATUS_OK, response->payload);
	else
		finish_call(client, STATUS_UNKNOWN, (ProtobufCBinaryData){ 0 });
}

static void closed(struct channel *channel)
{
	finish_call(container_of(channel, struct client, channel), STATUS_UNAVAILABLE,
	            (ProtobufCBinaryData){ 0 });
}

int client_open(struct client *client, int fd)
{
	client->channel.received = received;
	client->channel.closed = closed;
	client->stream = 1;
	return channel_open(&client->channel, fd);
}

int client_call(struct client *client, const char *service, const char *method, const void *request)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	Ttrpc__Request outer = TTRPC__REQUEST__INIT;
	int r = message_pack(&scratch, request, &outer.payload);

	outer.service = message_string(service);
	outer.method = message_string(method);
	client->stream += 2;
	if (r == 0)
		r = channel_send(&client->channel, client->stream, FRAME_REQUEST, &outer);
	client->waiting = r == 0;
	return r;
}
