/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Packing and unpacking with protobuf-c, without the heap. */

#include <stdalign.h>

#include "base/memory.h"
#include "proto/types.pb-c.h"

#define SCRATCH_INLINE_SIZE 2048

/*
 * Memory for one request. A small one fits in the structure itself, and so cannot fail. The rest comes from
 * the arena. Start with SCRATCH_INIT.
 */
struct scratch {
	struct arena arena;
	size_t used;
	alignas(max_align_t) uint8_t bytes[SCRATCH_INLINE_SIZE];
};

#define SCRATCH_INIT                                                                                         \
	{                                                                                                    \
		.arena.limit = 64 * MIB                                                                      \
	}

void *scratch_alloc(struct scratch *scratch, size_t size);
void scratch_done(struct scratch *scratch);
#define cleanup_scratch __attribute__((cleanup(scratch_done)))

/* NULL if the bytes are malformed, or if `scratch->arena.exhausted`. */
void *message_unpack(struct scratch *scratch, const ProtobufCMessageDescriptor *type,
                     ProtobufCBinaryData bytes);
/* A NULL message packs as an empty one. */
int message_pack(struct scratch *scratch, const void *message, ProtobufCBinaryData *ret);
/* A copy on the heap, for message_free(); or NULL. */
void *message_clone(const void *message);
void message_free(void *message);
int message_write(int fd, const void *message);

/* Messages built by field name, in an arena. Each of these takes NULL, and gives it for a failure. */
void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type);
/* Where the field is stored. `ret_field` may be NULL. */
void *message_field(const void *message, const char *name, const ProtobufCFieldDescriptor **ret_field);
/* The message in a field, which is made if it is not there yet. */
void *message_child(struct arena *arena, void *message, const char *name);
/* A new message at the end of a repeated field. */
void *message_append(struct arena *arena, void *message, const char *name);

/* protobuf-c has no const strings, though packing changes none. */
static inline char *message_string(const char *string)
{
	return (char *)string;
}

/* Whether an Any holds this type, with or without a prefix such as type.googleapis.com/. */
bool any_is(const Api__Any *any, const char *type);
Api__Timestamp timestamp_now(void);
