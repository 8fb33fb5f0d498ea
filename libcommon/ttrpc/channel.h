/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* ttrpc frames over a non-blocking socket, and a client on top of them. */

#include "sys/loop.h"
#include "ttrpc/message.h"

struct channel {
	void (*received)(struct channel *channel, const struct frame *frame);
	/* The peer has gone and the channel is closed. It may be freed here, and only here. */
	void (*closed)(struct channel *channel);
	struct watch watch;
	uint8_t *unsent;
	size_t unsent_length;
	struct frame_reader reader;
};

/* Takes the descriptor, even when it fails. */
int channel_open(struct channel *channel, int fd);
/* Sends or queues a whole frame, or nothing. A small one needs no memory while the peer keeps reading. */
int channel_send(struct channel *channel, uint32_t stream, enum frame_type type, const void *message);

static inline bool channel_is_open(const struct channel *channel)
{
	return channel->watch.events != 0;
}

/* A client makes one call at a time, with no deadline. Set `answered`, and zero the rest. */
struct client {
	/* Called once for each call. A connection that closes first gives STATUS_UNAVAILABLE. */
	void (*answered)(struct client *client, enum status status, ProtobufCBinaryData response);
	struct channel channel;
	uint32_t stream;
	bool waiting;
};

/* Takes a connected socket, even when it fails. */
int client_open(struct client *client, int fd);
int client_call(struct client *client, const char *service, const char *method, const void *request);
