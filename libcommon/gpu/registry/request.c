/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/request.h"

#include "base/parse.h"

const char *gpu_request_check(const char *gpus)
{
	const char *ids = skip_prefix(gpus, "device=");
	uint64_t count = 0;

	if (!gpus[0] || streq(gpus, "none") || streq(gpus, "all") || (ids && ids[strspn(ids, ", ")]) ||
	    (parse_u64(gpus, &count) == 0 && count > 0))
		return NULL;
	return "a count from 1, all, or device=ID,...";
}

void gpu_request_set(struct gpu_request *request, const struct inventory *inventory,
                     const struct gpu_set *gpus)
{
	struct text ids = TEXT(request->ids);

	text_add_gpu_ids(&ids, inventory, gpus, ",");
}

int gpu_request_parse(struct gpu_request *request, const char *gpus, const struct inventory *inventory,
                      struct error *error)
{
	const char *names = skip_prefix(gpus, "device=");
	struct gpu_set set = names ? (struct gpu_set){ 0 } : inventory_all(inventory, GPU_VENDOR_NONE);
	char name[GPU_NAME_SIZE];
	uint64_t count = 0;

	if (parse_u64(gpus, &count) == 0) {
		request->count = (int32_t)MIN(count, INT32_MAX);
		return 0;
	}
	while (names && next_word(&names, ", ", name, sizeof(name))) {
		int r = inventory_resolve(inventory, name, GPU_VENDOR_NONE, error);

		if (r < 0)
			return fail(error, r, "gpus: %s", error ? error->text : "");
		set.has[r] = true;
	}
	gpu_request_set(request, inventory, &set);
	return request->ids[0] ? 0 : fail(error, -ENODEV, "gpus: this host has no GPU");
}

bool gpu_candidates(const struct gpu_request *request, const struct inventory *inventory, struct gpu_set *ret)
{
	if (request->count == 0)
		return inventory_parse_ids(inventory, request->ids, ret);
	*ret = inventory_pool(inventory, request->vendor);
	return gpu_set_count(ret) >= (unsigned)request->count;
}
