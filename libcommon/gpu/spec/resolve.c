/* SPDX-License-Identifier: Apache-2.0 */
/* From the names that the vendors' tools take to positions in the inventory. */

#include <strings.h>

#include "base/parse.h"
#include "gpu/spec/requests.h"

static int add_name(const struct inventory *inventory, const char *name, enum gpu_vendor vendor,
                    struct gpu_set *set, struct error *error)
{
	struct gpu_set all = inventory_all(inventory, vendor);
	int gpu = inventory_resolve(inventory, name, vendor, error);

	if (gpu >= 0)
		set->has[gpu] = true;
	if (gpu >= 0 || strcasecmp(name, "all") != 0)
		return MIN(gpu, 0);
	gpu_set_foreach(i, &all)
		set->has[i] = true;
	return 0;
}

/* AMD's runtime also takes a range of indexes, and a unique id that several partitions share. */
static int add_amd_name(const struct inventory *inventory, const char *name, struct gpu_set *set,
                        struct error *error)
{
	const char *cursor = name;
	uint64_t first = 0, last = 0;
	char index[24];
	int r = 0;

	if (parse_digits(&cursor, 10, &first) == 0 && *cursor == '-' && parse_u64(cursor + 1, &last) == 0) {
		for (; r == 0 && first <= last; first++) {
			FORMAT(index, "%u", (unsigned)MIN(first, GPUS_MAX));
			r = add_name(inventory, index, GPU_VENDOR_AMD, set, error);
		}
		return r;
	}
	r = add_name(inventory, name, GPU_VENDOR_AMD, set, error);
	if (r != -ENOTUNIQ)
		return r;
	for (unsigned i = 0; i < inventory->count; i++)
		if (gpu_has_uuid(&inventory->gpus[i], name))
			set->has[i] = true;
	return 0;
}

static int add_names(const struct inventory *inventory, const char *names, enum gpu_vendor vendor,
                     const char *place, struct gpu_set *set, struct error *error)
{
	char word[GPU_NAME_SIZE];
	struct error cause;
	int result = 0;

	/* On WSL 2 and Jetson the vendor's tools reach a GPU that quietus cannot see. They will judge. */
	if (!inventory_has_vendor(inventory, vendor))
		return 0;
	while (names && next_word(&names, ", \t", word, sizeof(word))) {
		/* A CDI name is VENDOR/CLASS=NAME. Other classes, such as IMEX channels, are no GPUs. */
		const char *equals = strchr(word, '='), *name = equals ? equals + 1 : word;
		int r;

		if (equals && !strstr(word, "nvidia.com/gpu=") && !skip_prefix(word, "amd.com/gpu="))
			continue;
		r = vendor == GPU_VENDOR_AMD ? add_amd_name(inventory, name, set, &cause)
		                             : add_name(inventory, name, vendor, set, &cause);
		if (r < 0 && result == 0)
			result = fail(error, r, "%s: %s", place, cause.text);
	}
	return result;
}

int spec_requests_by_name(const struct spec_requests *requests, const struct inventory *inventory,
                          struct gpu_set *set, struct error *error)
{
	int amd = add_names(inventory, requests->amd_names, GPU_VENDOR_AMD, AMD_VARIABLE, set, error);
	int cli = add_names(inventory, requests->nvidia_cli_names, GPU_VENDOR_NVIDIA, "--gpus", set, error);

	return add_names(inventory, requests->nvidia_names, GPU_VENDOR_NVIDIA, NVIDIA_VARIABLE, set, error) ?: cli ?: amd;
}
