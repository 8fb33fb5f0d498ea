/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/errors.h"

void gpu_errors_prepare(struct record *record, const struct gpu_settings *settings)
{
	struct inventory *inventory;
	struct gpu_set leased;
	struct text watched;

	if (!record->gpus[0] || access(NVIDIA_PROC_PATH, F_OK) < 0 ||
	    !(inventory = pages_new(sizeof(*inventory))))
		return;
	inventory_load(inventory, settings->devices);
	inventory_parse_ids(inventory, record->gpus, &leased);
	watched = TEXT(record->gpu_errors.watched);
	gpu_set_foreach(i, &leased) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->vendor != GPU_VENDOR_NVIDIA)
			continue;
		text_separate(&watched, ",");
		text_add(&watched, gpu->address);
		if (gpu->is_slice)
			text_addf(&watched, "/%u", gpu->gpu_instance);
	}
	pages_free(inventory, sizeof(*inventory));
}

bool gpu_errors_concern(const struct gpu_errors *errors, const struct xid *xid,
                        char ret[static GPU_ADDRESS_SIZE])
{
	bool of_one_instance = xid->kind != XID_FATAL && xid->kind != XID_RECOVERED && xid->gpu_instance >= 0;
	char word[GPU_ADDRESS_SIZE + 16];

	for (const char *cursor = errors->watched; next_word(&cursor, ",", word, sizeof(word));) {
		char *instance = word;
		uint64_t number = 0;

		string_copy(ret, GPU_ADDRESS_SIZE, strsep(&instance, "/"));
		if (xid_slot_has(xid->slot, ret) &&
		    (!of_one_instance || !instance ||
		     (parse_u64(instance, &number) == 0 && number == (uint64_t)xid->gpu_instance)))
			return true;
	}
	return false;
}
