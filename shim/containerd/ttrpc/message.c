/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/message.h"

#include <time.h>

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

void *message_clone(const void *message)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const ProtobufCMessage *original = message;
	ProtobufCBinaryData bytes;

	if (message_pack(&scratch, message, &bytes) < 0)
		return NULL;
	return protobuf_c_message_unpack(original->descriptor, NULL, bytes.len, bytes.data);
}

void message_free(void *message)
{
	protobuf_c_message_free_unpacked(message, NULL);
}

int message_write(int fd, const void *message)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	ProtobufCBinaryData bytes;
	int r = message_pack(&scratch, message, &bytes);

	return r < 0 ? r : write_all(fd, bytes.data, bytes.len);
}

void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(arena, type->sizeof_message);

	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

void *message_field(const void *message, const char *name, const ProtobufCFieldDescriptor **ret_field)
{
	const ProtobufCMessage *base = message;
	const ProtobufCFieldDescriptor *field =
		base ? protobuf_c_message_descriptor_get_field_by_name(base->descriptor, name) : NULL;

	if (ret_field)
		*ret_field = field;
	return field ? (char *)message + field->offset : NULL;
}

void *message_child(struct arena *arena, void *message, const char *name)
{
	const ProtobufCFieldDescriptor *field;
	void **child = message_field(message, name, &field);

	if (child && !*child)
		*child = message_new(arena, field->descriptor);
	return child ? *child : NULL;
}

void *message_append(struct arena *arena, void *message, const char *name)
{
	const ProtobufCFieldDescriptor *field;
	void ***list = message_field(message, name, &field);
	void *entry = list ? message_new(arena, field->descriptor) : NULL;
	size_t *count;

	if (!entry)
		return NULL;
	count = (size_t *)(void *)((char *)message + field->quantifier_offset);
	/* The list is full whenever its length is zero or a power of two. */
	if (powerof2(*count)) {
		void **longer = arena_alloc(arena, MAX(2 * *count, 1) * sizeof(*longer));

		if (!longer)
			return NULL;
		*list = *count ? memcpy(longer, *list, *count * sizeof(*longer)) : longer;
	}
	return (*list)[(*count)++] = entry;
}

bool any_is(const Api__Any *any, const char *type)
{
	return any && streq(base_name(any->type_url), type);
}

Api__Timestamp timestamp_now(void)
{
	Api__Timestamp timestamp = API__TIMESTAMP__INIT;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	timestamp.seconds = now.tv_sec;
	timestamp.nanos = (int32_t)now.tv_nsec;
	return timestamp;
}
