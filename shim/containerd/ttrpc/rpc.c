/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/rpc.h"

#include "proto/ttrpc.pb-c.h"

static const struct {
	char name[16];
	const ProtobufCMessageDescriptor *request;
} methods[METHODS] = {
	[METHOD_CREATE] = { "Create", &api__create_request__descriptor },
	[METHOD_START] = { "Start", &api__task_request__descriptor },
	[METHOD_EXEC] = { "Exec", &api__exec_request__descriptor },
	[METHOD_STATE] = { "State", &api__task_request__descriptor },
	[METHOD_WAIT] = { "Wait", &api__task_request__descriptor },
	[METHOD_KILL] = { "Kill", &api__kill_request__descriptor },
	[METHOD_DELETE] = { "Delete", &api__task_request__descriptor },
	[METHOD_PIDS] = { "Pids", &api__container_request__descriptor },
	[METHOD_PAUSE] = { "Pause", &api__container_request__descriptor },
	[METHOD_RESUME] = { "Resume", &api__container_request__descriptor },
	[METHOD_RESIZE_PTY] = { "ResizePty", &api__resize_request__descriptor },
	[METHOD_CLOSE_IO] = { "CloseIO", &api__close_request__descriptor },
	[METHOD_UPDATE] = { "Update", &api__update_request__descriptor },
	[METHOD_STATS] = { "Stats", &api__container_request__descriptor },
	[METHOD_CHECKPOINT] = { "Checkpoint", &api__checkpoint_request__descriptor },
	[METHOD_CONNECT] = { "Connect", &api__container_request__descriptor },
	[METHOD_SHUTDOWN] = { "Shutdown", &api__container_request__descriptor },
};

static enum method find_method(const char *name)
{
	enum method method = 0;

	while (method < METHODS && !streq(methods[method].name, name))
		method++;
	return method;
}

static const char *string_field(const ProtobufCMessage *message, const char *name)
{
	const char **field = message_field(message, name, NULL);

	return field ? *field : "";
}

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

enum status rpc_decode(struct scratch *scratch, const struct frame *frame, struct rpc *ret,
                       struct error *error)
{
	enum status status = check_frame(frame, error);
	const Api__Request *outer;
	const ProtobufCMessage *request;
	enum method method;

	if (status != STATUS_OK)
		return status;
	outer = message_unpack(scratch, &api__request__descriptor,
	                       (ProtobufCBinaryData){ frame->length, frame->body });
	if (!outer)
		return undecodable(scratch, "ttrpc", error);
	if (!streq(outer->service, "containerd.task.v2.Task") &&
	    !streq(outer->service, "containerd.task.v3.Task"))
		return fail(error, STATUS_UNIMPLEMENTED, "service %s", outer->service);
	method = find_method(outer->method);
	if (method == METHODS)
		return fail(error, STATUS_UNIMPLEMENTED, "method %s", outer->method);
	request = message_unpack(scratch, methods[method].request, outer->payload);
	if (!request)
		return undecodable(scratch, outer->method, error);
	*ret = (struct rpc){
		.method = method,
		.request = request,
		.id = string_field(request, "id"),
		.exec_id = string_field(request, "exec_id"),
		.timeout_ms = timeout_of(outer->timeout_nano),
	};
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
