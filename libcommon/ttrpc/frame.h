/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* ttrpc's framing: a header of ten bytes, then a protobuf message. There is no I/O here. */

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
