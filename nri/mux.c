/* SPDX-License-Identifier: Apache-2.0 */
#include "mux.h"

#include <endian.h>

#define RECEIVED_PACKET_MAX (FRAME_HEADER_SIZE + FRAME_BODY_MAX)
/* The engine fails on a packet that is larger than its read buffer. */
#define SENT_PACKET_MAX (4 * KIB)

struct header {
	uint32_t connection, length; /* big-endian */
};

static struct frame_reader *current(struct mux_reader *reader)
{
	return reader->connection == MUX_PLUGIN ? &reader->plugin : &reader->runtime;
}

size_t mux_reader_space(struct mux_reader *reader, uint8_t **ret)
{
	size_t wanted;

	if (reader->remaining == 0) {
		*ret = reader->header + reader->header_length;
		return MUX_HEADER_SIZE - reader->header_length;
	}
	wanted = frame_reader_space(current(reader), ret);
	return MIN(wanted, reader->remaining);
}

static int begin_packet(struct mux_reader *reader)
{
	struct header header;

	memcpy(&header, reader->header, sizeof(header));
	reader->header_length = 0;
	reader->connection = be32toh(header.connection);
	reader->remaining = be32toh(header.length);
	if (reader->connection != MUX_PLUGIN && reader->connection != MUX_RUNTIME)
		return -EPROTO;
	return reader->remaining > RECEIVED_PACKET_MAX ? -EPROTO : 0;
}

int mux_reader_advance(struct mux_reader *reader, size_t count, const struct frame **ret)
{
	*ret = NULL;
	if (reader->remaining == 0) {
		reader->header_length += count;
		return reader->header_length == MUX_HEADER_SIZE ? begin_packet(reader) : 0;
	}
	reader->remaining -= (uint32_t)count;
	*ret = frame_reader_advance(current(reader), count);
	return 0;
}

void mux_reader_end_frame(struct mux_reader *reader)
{
	frame_reader_reset(current(reader));
}

void mux_reader_reset(struct mux_reader *reader)
{
	frame_reader_reset(&reader->plugin);
	frame_reader_reset(&reader->runtime);
	reader->header_length = reader->remaining = 0;
}

int mux_pack(struct scratch *scratch, enum mux_connection connection, uint32_t stream, const void *message,
             ProtobufCBinaryData *ret)
{
	struct frame frame = { (uint32_t)protobuf_c_message_get_packed_size(message), stream,
		               connection == MUX_PLUGIN ? FRAME_RESPONSE : FRAME_REQUEST };
	size_t length = FRAME_HEADER_SIZE + (size_t)frame.length;
	uint8_t *bytes = scratch_alloc(scratch, length);

	ret->len = 0;
	ret->data = scratch_alloc(scratch, length + MUX_HEADER_SIZE * howmany(length, SENT_PACKET_MAX));
	if (!bytes || !ret->data)
		return -ENOMEM;
	frame_write_header(&frame, bytes);
	protobuf_c_message_pack(message, bytes + FRAME_HEADER_SIZE);
	for (size_t done = 0; done < length; done += SENT_PACKET_MAX) {
		size_t count = MIN(length - done, SENT_PACKET_MAX);
		const struct header header = { htobe32(connection), htobe32((uint32_t)count) };

		memcpy(ret->data + ret->len, &header, MUX_HEADER_SIZE);
		memcpy(ret->data + ret->len + MUX_HEADER_SIZE, bytes + done, count);
		ret->len += MUX_HEADER_SIZE + count;
	}
	return 0;
}
