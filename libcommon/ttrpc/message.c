/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/message.h"

#include <endian.h>

#include "base/memory.h"
#include "base/parse.h"
#include "libcommon/ttrpc/ttrpc.pb-c.h"
#include "sys/file.h"

struct __attribute__((packed)) header {
	uint32_t length, stream; /* big-endian */
	uint8_t type, streaming_flags;
};

void frame_write_header(const struct frame *frame, uint8_t bytes[static FRAME_HEADER_SIZE])
{
	memcpy(bytes, &(struct header){ htobe32(frame->length), htobe32(frame->stream), frame->type },
	       FRAME_HEADER_SIZE);
}

static void begin_body(struct frame_reader *reader)
{
	struct frame *frame = &reader->frame;
	struct header header;

	memcpy(&header, reader->buffer, sizeof(header));
	*frame = (struct frame){ be32toh(header.length), be32toh(header.stream), header.type };
	if (frame->length <= sizeof(reader->buffer))
		frame->body = reader->buffer;
	else if (frame->length <= FRAME_BODY_MAX)
		frame->body = pages_new(frame->length);
}

size_t frame_reader_space(struct frame_reader *reader, uint8_t **ret)
{
	const struct frame *frame = &reader->frame;
	size_t have;

	if (reader->received < FRAME_HEADER_SIZE) {
		*ret = reader->buffer + reader->received;
		return FRAME_HEADER_SIZE - (size_t)reader->received;
	}
	have = (size_t)(reader->received - FRAME_HEADER_SIZE);
	*ret = frame->body ? frame->body + have : reader->buffer;
	return frame->body ? frame->length - have : MIN(frame->length - have, sizeof(reader->buffer));
}

const struct frame *frame_reader_advance(struct frame_reader *reader, size_t count)
{
	reader->received += count;
	if (count > 0 && reader->received == FRAME_HEADER_SIZE)
		begin_body(reader);
	return reader->received == (uint64_t)FRAME_HEADER_SIZE + reader->frame.length ? &reader->frame : NULL;
}

void frame_reader_reset(struct frame_reader *reader)
{
	if (reader->frame.body != reader->buffer)
		pages_free(reader->frame.body, reader->frame.length);
	reader->frame = (struct frame){ 0 };
	reader->received = 0;
}

void *scratch_alloc(struct scratch *scratch, size_t size)
{
	void *bytes = scratch->bytes + scratch->used;

	if (size >= sizeof(scratch->bytes) - scratch->used)
		return arena_alloc(&scratch->arena, size);
	scratch->used += roundup(size, alignof(max_align_t));
	return bytes;
}

void scratch_done(struct scratch *scratch)
{
	arena_done(&scratch->arena);
}

static void *allocate(void *scratch, size_t size)
{
	return scratch_alloc(scratch, size);
}

static void leave(void *scratch, void *pointer)
{
}

void *message_unpack(struct scratch *scratch, const ProtobufCMessageDescriptor *type,
                     ProtobufCBinaryData bytes)
{
	ProtobufCAllocator allocator = { allocate, leave, scratch };

	return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

int message_pack(struct scratch *scratch, const void *message, ProtobufCBinaryData *ret)
{
	*ret = (ProtobufCBinaryData){ 0 };
	if (!message)
		return 0;
	ret->data = scratch_alloc(scratch, protobuf_c_message_get_packed_size(message));
	if (!ret->data)
		return -ENOMEM;
	ret->len = protobuf_c_message_pack(message, ret->data);
	return 0;
}

void *message_clone(struct scratch *scratch, const void *message)
{
	const ProtobufCMessage *original = message;
	ProtobufCBinaryData bytes;

	return message_pack(scratch, message, &bytes) < 0
	               ? NULL
	               : message_unpack(scratch, original->descriptor, bytes);
}

int message_write(int fd, const void *message)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	ProtobufCBinaryData bytes;
	int r = message_pack(&scratch, message, &bytes);

	return r < 0 ? r : write_all(fd, bytes.data, bytes.len);
}

void *message_field(const void *message, const char *name, const ProtobufCFieldDescriptor **ret_field)
{
	const ProtobufCMessage *base = message;
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(base->descriptor, name);

	if (ret_field)
		*ret_field = field;
	return field ? (char *)message + field->offset : NULL;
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
