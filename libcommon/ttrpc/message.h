/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Packing and unpacking with protobuf-c, without the heap. */

#include <protobuf-c/protobuf-c.h>
#include <stdalign.h>

#include "base/memory.h"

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
/* NULL without memory. */
void *message_clone(struct scratch *scratch, const void *message);
int message_write(int fd, const void *message);

/* Where a field is stored, or NULL if the message has none of that name. `ret_field` may be NULL. */
void *message_field(const void *message, const char *name, const ProtobufCFieldDescriptor **ret_field);

/* protobuf-c has no const strings, though packing changes none. */
static inline char *message_string(const char *string)
{
	return (char *)string;
}
