/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/message.h"

#include "sys/file.h"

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
