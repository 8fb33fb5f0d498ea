/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/errors.h"

#include <inttypes.h>

#include "gpu/devices/xid.h"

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

void report_gpu_error(struct text *text, const struct record *record, enum step_kind kind)
{
	const struct gpu_error *error =
		kind == STEP_GPU_FAULT ? &record->gpu_errors.fatal : &record->gpu_errors.application;

	text_add(text, "the driver logged ");
	text_add_xid(text, error->xid);
	text_addf(text, " on GPU %s", error->address);
	if (kind == STEP_GPU_ERROR && error->comm[0])
		text_addf(text, " for '%s' (host pid %d)", error->comm, error->pid);
	if (error->caused_by)
		text_addf(text, ", caused by Xid %" PRIu64, error->caused_by);
	if (error->count > 1)
		text_addf(text, ", and %" PRIu64 " more", error->count - 1);
}

enum step_kind report_gravest_gpu_step(const struct record *record)
{
	if (record->gpu_errors.fatal.count > 0)
		return STEP_GPU_FAULT;
	return record->gpu_errors.application.count > 0 ? STEP_GPU_ERROR : STEP_KINDS;
}

const char *report_gpu_advice(const struct record *record)
{
	const struct gpu_error *error = &record->gpu_errors.application;

	if (record->gpu_errors.fatal.count > 0)
		return "The GPU is at fault, and is withheld until it has been reset. Run the job again on "
		       "another.";
	if (error->caused_by)
		return "The driver says that an earlier Xid caused this one. The host's kernel log has it.";
	if (error->xid == XID_CONTEXT_SWITCH_TIMEOUT)
		return "This Xid does not tell what caused it. The GPU stays in use, but NVIDIA's Xid "
		       "catalogue advises a reset.";
	switch (xid_kind_of(error->xid)) {
	case XID_APPLICATION:
		return "Such an error is usually the program's, and the GPU stays in use. NVIDIA's "
		       "compute-sanitizer can find the place.";
	case XID_HARDWARE:
		return "That is an error of the GPU's hardware or firmware. The GPU stays in use; if it "
		       "happens again, tell the host's administrator.";
	default:
		return "quietus cannot tell what caused it, and the GPU stays in use. NVIDIA's Xid catalogue "
		       "describes each number.";
	}
}
