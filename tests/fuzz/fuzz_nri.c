/* SPDX-License-Identifier: Apache-2.0 */
/* The input is what an engine sends to the plugin. Every request must get one reply, and never an error. */
#include "engine/cri.h"
#include "format/json.h"
#include "fuzz.h"
#include "libcommon/ttrpc/ttrpc.pb-c.h"
#include "nri/mux.h"
#include "nri/service.h"

static const struct service service = { "/proc/self/exe", SANDBOXED_RUNTIMES };

/* Reads of uneven sizes, as from a socket. Returns the number of frames. */
static unsigned each_frame(const uint8_t *data, size_t size, void (*visit)(const struct frame *, uint32_t),
                           uint32_t stream)
{
	struct mux_reader reader = { 0 };
	const struct frame *frame;
	unsigned frames = 0;

	for (size_t done = 0, count; done < size; done += count) {
		uint8_t *space;
		size_t wanted = mux_reader_space(&reader, &space);

		require(wanted > 0);
		count = MIN(MIN(wanted, size - done), 1 + done % 61);
		memcpy(space, data + done, count);
		if (mux_reader_advance(&reader, count, &frame) < 0)
			break;
		if (!frame)
			continue;
		if (reader.connection == MUX_PLUGIN)
			visit(frame, stream);
		mux_reader_end_frame(&reader);
		frames++;
	}
	mux_reader_reset(&reader);
	return frames;
}

static void check_reply(const struct frame *frame, uint32_t stream)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const Ttrpc__Response *response = message_unpack(&scratch, &ttrpc__response__descriptor,
	                                                 (ProtobufCBinaryData){ frame->length, frame->body });

	require(frame->type == FRAME_RESPONSE && frame->stream == stream);
	require(response && response->status && response->status->code == 0);
}

static void check_adoption(const Nri__SynchronizeRequest *running, const Nri__Container *container)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *state = service_describe(&service, &arena, running, container);
	const char *text = state ? json_print(state, NULL) : "null";

	require(text && json_parse(&arena, text, strlen(text), "", &state, NULL) == 0);
}

static void serve(const struct frame *request, uint32_t unused)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct answer answer;

	require(service_answer(&service, &scratch, request, &answer) == 0);
	require(each_frame(answer.packets.data, answer.packets.len, check_reply, request->stream) == 1);
	for (size_t i = 0; answer.running && i < answer.running->n_containers; i++)
		check_adoption(answer.running, answer.running->containers[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	each_frame(data, size, serve, 0);
	return 0;
}
