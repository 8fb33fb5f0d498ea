/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/frame.h"

#include <endian.h>

#include "base/memory.h"

static uint32_t get_u32(const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return be32toh(value);
}

static void put_u32(uint8_t *bytes, uint32_t value)
{
	value = htobe32(value);
	memcpy(bytes, &value, sizeof(value));
}

void frame_write_header(const struct frame *frame, uint8_t header[static FRAME_HEADER_SIZE])
{
	put_u32(header, frame->length);
	put_u32(header + 4, frame->stream);
	header[8] = frame->type;
	header[9] = 0; /* flags, which only streaming calls have */
}

static void begin_body(struct frame_reader *reader)
{
	struct frame *frame = &reader->frame;

	frame->length = get_u32(reader->buffer);
	frame->stream = get_u32(reader->buffer + 4);
	frame->type = reader->buffer[8];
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
