/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * NRI carries two ttrpc connections on one socket, in packets that each start with a connection's number and
 * a length. There is no I/O here.
 */

#include "ttrpc/message.h"

#define MUX_HEADER_SIZE 8

enum mux_connection {
	MUX_PLUGIN = 1,  /* the engine calls the plugin */
	MUX_RUNTIME = 2, /* the plugin calls the engine */
};

/* Start with zeros. */
struct mux_reader {
	uint8_t header[MUX_HEADER_SIZE];
	size_t header_length;
	enum mux_connection connection; /* of the latest packet */
	uint32_t remaining;
	struct frame_reader plugin, runtime;
};

/* Where the next bytes go. Returns how many are wanted, which is never 0. */
size_t mux_reader_space(struct mux_reader *reader, uint8_t **ret);
/* Counts bytes that were put there. Sets `ret` to the frame that they complete, or NULL. Gives -EPROTO. */
int mux_reader_advance(struct mux_reader *reader, size_t count, const struct frame **ret);
/* Frees that frame. */
void mux_reader_end_frame(struct mux_reader *reader);
void mux_reader_reset(struct mux_reader *reader);

/* The packets for one frame, whose body is `message`. */
int mux_pack(struct scratch *scratch, enum mux_connection connection, uint32_t stream, const void *message,
             ProtobufCBinaryData *ret);
