/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/frame.h"

#include <endian.h>

#include "base/memory.h"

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
