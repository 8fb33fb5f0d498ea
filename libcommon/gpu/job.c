/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/job.h"

#include <inttypes.h>

#include "gpu/inject.h"

/* ROCm spells AMD's unique id in its own way. Partitions share theirs, and so go by index. */
static void add_amd_name(struct text *text, const struct inventory *inventory, const struct gpu *gpu)
{
	const char *digits = skip_prefix(gpu->uuid, "0x");
	unsigned namesakes = 0;
	uint64_t number = 0;

	for (unsigned i = 0; i < inventory->count; i++)
		namesakes += streq(inventory->gpus[i].uuid, gpu->uuid);
	if (namesakes == 1 && digits && parse_digits(&digits, 16, &number) == 0)
		text_addf(text, "GPU-%016" PRIx64, number);
	else
		text_add(text, gpu->index);
}

/* Returns how many it names. With none the value is empty, which hides all of the vendor's GPUs. */
static unsigned add_variable(struct text *text, const char *variable, const struct inventory *inventory,
                             const struct gpu_set *granted, enum gpu_vendor vendor)
{
	const struct gpu_set vendors = inventory_all(inventory, vendor);
	unsigned count = 0;

	text_addf(text, "%s=", variable);
	gpu_set_foreach(i, granted) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->vendor != vendor && !vendors.has[i])
			continue;
		text_add(text, count++ > 0 ? "," : "");
		if (vendor == GPU_VENDOR_AMD)
			add_amd_name(text, inventory, gpu);
		else
			text_add(text, gpu->uuid[0] ? gpu->uuid : gpu->index);
	}
	text_add(text, "\n");
	return count;
}

void gpu_job_add_environment(struct text *text, const struct gpu_claim *claim)
{
	const struct inventory *inventory = &claim->snapshot->inventory;
	const struct gpu_set *granted = &claim->granted;
	unsigned amd_count = 0;

	text_add(text, ASSIGNED_VARIABLE "=");
	text_add_gpu_ids(text, inventory, granted, ",");
	/* By default CUDA counts from the fastest GPU, which matters where there is no UUID. */
	text_add(text, "\nCUDA_DEVICE_ORDER=PCI_BUS_ID\n");
	add_variable(text, "CUDA_VISIBLE_DEVICES", inventory, granted, GPU_VENDOR_NVIDIA);
	add_variable(text, NVIDIA_VARIABLE, inventory, granted, GPU_VENDOR_NVIDIA);
	if (inventory_has_vendor(inventory, GPU_VENDOR_AMD))
		amd_count = add_variable(text, "ROCR_VISIBLE_DEVICES", inventory, granted, GPU_VENDOR_AMD);
	/* HIP counts among those that ROCm shows, and would obey CUDA's variable without its own. */
	text_add(text, "GPU_DEVICE_ORDINAL\nHIP_VISIBLE_DEVICES");
	for (unsigned i = 0; i < amd_count; i++)
		text_addf(text, "%c%u", i == 0 ? '=' : ',', i);
	text_add(text, "\n");
}

int gpu_job_claim_new(const struct gpu_context *context, const char *gpus, struct gpu_claim **ret,
                      struct error *error)
{
	bool wants_none = streq(gpus, "none");
	int r = gpu_claim_new(context, wants_none ? GPU_DEPTH_INVENTORY : GPU_DEPTH_HOLDERS, ret, error);

	if (r < 0 || wants_none)
		return r;
	if (context->refusal)
		return gpu_refuse_all(context->refusal, error);
	(*ret)->request.for_job = true;
	r = gpu_request_parse(&(*ret)->request, gpus, &(*ret)->snapshot->inventory, error);
	return r < 0 ? r : true;
}
