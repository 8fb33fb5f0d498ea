/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/rpc.h"

#include "base/parse.h"
#include "libcommon/ttrpc/ttrpc.pb-c.h"

static uint64_t timeout_of(int64_t nanoseconds)
{
	if (nanoseconds == 0)
		return NEVER;
	return nanoseconds < 0 ? 0 : (uint64_t)nanoseconds / 1000000 + 1;
}

static enum status undecodable(const struct scratch *scratch, const char *what, struct error *error)
{
	if (scratch->arena.exhausted)
		return fail(error, STATUS_RESOURCE_EXHAUSTED, "no memory to decode the %s request", what);
	return fail(error, STATUS_INVALID_ARGUMENT, "the %s request is malformed", what);
}

static enum status check_frame(const struct frame *frame, struct error *error)
{
	if (frame->length > FRAME_BODY_MAX)
		return fail(error, STATUS_RESOURCE_EXHAUSTED,
		            "a request of %u bytes exceeds the limit of %zu", frame->length, FRAME_BODY_MAX);
	if (!frame->body)
		return fail(error, STATUS_RESOURCE_EXHAUSTED, "no memory for a request of %u bytes",
		            frame->length);
	if (frame->stream % 2 == 0)
		return fail(error, STATUS_INVALID_ARGUMENT, "stream id %u is even, and a client's are odd",
		            frame->stream);
	if (frame->type != FRAME_REQUEST)
		return fail(error, STATUS_INVALID_ARGUMENT, "stream %u takes no data", frame->stream);
	return STATUS_OK;
}

enum status rpc_decode(struct scratch *scratch, const struct rpc_service *service, const struct frame *frame,
                       struct rpc *ret, struct error *error)
{
	enum status status = check_frame(frame, error);
	const Ttrpc__Request *outer;
	const ProtobufCMessage *request;
	unsigned method = 0;

	if (status != STATUS_OK)
		return status;
	outer = message_unpack(scratch, &ttrpc__request__descriptor,
	                       (ProtobufCBinaryData){ frame->length, frame->body });
	if (!outer)
		return undecodable(scratch, "ttrpc", error);
	if (parse_choice(service->names, outer->service) < 0)
		return fail(error, STATUS_UNIMPLEMENTED, "service %s", outer->service);
	while (method < service->method_count && !streq(service->methods[method].name, outer->method))
		method++;
	if (method == service->method_count)
		return fail(error, STATUS_UNIMPLEMENTED, "method %s", outer->method);
	request = message_unpack(scratch, service->methods[method].request, outer->payload);
	if (!request)
		return undecodable(scratch, outer->method, error);
	*ret = (struct rpc){ method, request, timeout_of(outer->timeout_nano) };
	return STATUS_OK;
}

enum status status_of(int code)
{
	switch (-code) {
	case ENOMEM:
	case EAGAIN:
	case EMFILE:
	case ENFILE:
		return STATUS_RESOURCE_EXHAUSTED;
	case EBADMSG:
		return STATUS_INVALID_ARGUMENT;
	default:
		return STATUS_UNKNOWN;
	}
}
