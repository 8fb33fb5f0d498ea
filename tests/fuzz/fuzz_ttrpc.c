/* SPDX-License-Identifier: Apache-2.0 */
/* The input is a connection's bytes, from the framing to the parts of a Create that the shim interprets. */
#include "api.h"
#include "rootfs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void decode(const struct frame *frame)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const Api__CreateRequest *create;
	struct mount_plan plan;
	struct error error;
	struct rpc rpc;

	if (rpc_decode(&scratch, &task_service, frame, &rpc, &error) != STATUS_OK)
		return;
	if (rpc.method >= METHODS ||
	    strlen(request_string(&rpc, "id")) + strlen(request_string(&rpc, "exec_id")) > frame->length)
		abort();
	create = rpc.method == METHOD_CREATE ? rpc.request : NULL;
	for (size_t i = 0; create && i < create->n_rootfs; i++)
		mount_plan_make(&scratch.arena, create->rootfs[i], &plan, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct frame_reader reader = { 0 };

	for (size_t done = 0; done < size;) {
		uint8_t *space;
		size_t wanted = frame_reader_space(&reader, &space);
		/* Reads of uneven sizes, as from a socket. */
		size_t count = MIN(MIN(wanted, size - done), 1 + done % 61);
		const struct frame *frame;

		if (wanted == 0)
			abort();
		memcpy(space, data + done, count);
		done += count;
		frame = frame_reader_advance(&reader, count);
		if (frame) {
			decode(frame);
			frame_reader_reset(&reader);
		}
	}
	frame_reader_reset(&reader);
	return 0;
}
