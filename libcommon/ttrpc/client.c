/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/client.h"

#include "libcommon/ttrpc/ttrpc.pb-c.h"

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
