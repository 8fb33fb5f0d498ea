/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Makes one call at a time, with no deadline. */

#include "ttrpc/channel.h"
#include "ttrpc/rpc.h"

/* Set `answered`, and start the rest with zeros. */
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
