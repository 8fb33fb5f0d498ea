/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * ttrpc's wire format: frames, protobuf messages and the decoding of requests. A frame is a header of ten
 * bytes and then a message. Only message_write() does I/O.
 */

#include <protobuf-c/protobuf-c.h>
#include <stdalign.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/util.h"

#define FRAME_HEADER_SIZE 10
#define FRAME_BODY_MAX (4 * MIB)
/* A body up to this size is read without allocating. The shim relies on that for a Kill. */
#define FRAME_INLINE_SIZE 1024

enum frame_type {
	FRAME_REQUEST = 1,
	FRAME_RESPONSE = 2,
	FRAME_DATA = 3,
};

struct frame {
	uint32_t length, stream;
	uint8_t type;
	uint8_t *body; /* NULL if it was skipped, for its size or for lack of memory */
};

void frame_write_header(const struct frame *frame, uint8_t bytes[static FRAME_HEADER_SIZE]);

/* Assembles frames from a byte stream. Start with zeros. */
struct frame_reader {
	struct frame frame;
	uint64_t received; /* of this frame, header included */
	uint8_t buffer[FRAME_INLINE_SIZE];
};

/* Where the next bytes go. Returns how many are wanted, which is never 0. */
size_t frame_reader_space(struct frame_reader *reader, uint8_t **ret);
/* Counts bytes that were put there. Returns the frame that they complete, or NULL. */
const struct frame *frame_reader_advance(struct frame_reader *reader, size_t count);
/* Ends a frame, complete or not, and frees its body. */
void frame_reader_reset(struct frame_reader *reader);

/* Packing and unpacking with protobuf-c, without the heap. */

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

/* From a frame to a checked request of a service. There is no I/O here. */

/* gRPC's status codes. */
enum status {
	STATUS_OK = 0,
	STATUS_UNKNOWN = 2,
	STATUS_INVALID_ARGUMENT = 3,
	STATUS_DEADLINE_EXCEEDED = 4,
	STATUS_NOT_FOUND = 5,
	STATUS_ALREADY_EXISTS = 6,
	STATUS_RESOURCE_EXHAUSTED = 8,
	STATUS_FAILED_PRECONDITION = 9,
	STATUS_UNIMPLEMENTED = 12,
	STATUS_UNAVAILABLE = 14,
};

struct rpc_method {
	char name[32];
	const ProtobufCMessageDescriptor *request;
};

struct rpc_service {
	const char *names; /* "a.v2.Service|a.v3.Service" */
	const struct rpc_method *methods;
	unsigned method_count;
};

struct rpc {
	unsigned method; /* an index into the service's methods */
	const void *request;
	uint64_t timeout_ms; /* or NEVER */
};

/* The result lives in scratch memory. Any status but STATUS_OK is the answer, with `error` as its text. */
enum status rpc_decode(struct scratch *scratch, const struct rpc_service *service, const struct frame *frame,
                       struct rpc *ret, struct error *error);

/* For a negative errno: out of memory, descriptors or processes; bad input; or anything else. */
enum status status_of(int code);
