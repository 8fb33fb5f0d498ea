/* SPDX-License-Identifier: Apache-2.0 */
/* What root reads from a member's `quietus run`, down to the GPUs that it names. */
#include "fuzz.h"
#include "gpu/registry/queue.h"
#include "lifecycle/job.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct inventory inventory;
	static struct gpu_request gpus;
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	struct job_request request, again;
	char buffer[JOB_REQUEST_SIZE];
	struct text text = TEXT(buffer);
	struct gpu_set candidates;
	struct error error;
	struct gpu *gpu;

	if (job_request_parse(terminated(&arena, data, size), &request, &error) < 0)
		return 0;
	require(is_terminated(request.name) && is_terminated(request.gpus) &&
	        request.time_ms <= TIME_LIMIT_MAX_MS);
	require(job_request_print(&request, &text) == 0 && job_request_parse(buffer, &again, &error) == 0);
	require(streq(again.name, request.name) && streq(again.gpus, request.gpus) &&
	        again.wait_ms == request.wait_ms);

	if (inventory.count == 0 && (gpu = inventory_add(&inventory, "0000:0f:00.0"))) {
		gpu->vendor = GPU_VENDOR_NVIDIA;
		COPY(gpu->address, gpu->id);
		COPY(gpu->uuid, "GPU-aaaaaaaa-0000-4000-8000-00000000000a");
		COPY(gpu->index, "0");
	}
	gpus = (struct gpu_request){};
	if (gpu_request_parse(&gpus, request.gpus, &inventory, &error) < 0)
		require(is_printable(error.text));
	else
		require(gpus.count > 1 ||
		        (gpus.count >= 0 && gpu_candidates(&gpus, &inventory, &candidates)));
	return 0;
}
