/* SPDX-License-Identifier: Apache-2.0 */
#include "report/gpu_errors.h"

#include <inttypes.h>

#include "gpu/devices/xid.h"

void report_gpu_error(struct text *text, const struct record *record, enum step_kind kind)
{
	const struct gpu_error *error =
		kind == STEP_GPU_FAULT ? &record->gpu_errors.fatal : &record->gpu_errors.application;

	text_add(text, "the driver logged ");
	text_add_xid(text, error->xid);
	text_addf(text, " on GPU %s", error->address);
	if (kind == STEP_GPU_ERROR && error->comm[0])
		text_addf(text, " for '%s' (host pid %d)", error->comm, error->pid);
	if (error->count > 1)
		text_addf(text, ", and %" PRIu64 " more", error->count - 1);
}

enum step_kind report_gravest_gpu_step(const struct record *record)
{
	if (record->gpu_errors.fatal.count > 0)
		return STEP_GPU_FAULT;
	return record->gpu_errors.application.count > 0 ? STEP_GPU_ERROR : STEP_KINDS;
}

const char *report_gpu_advice(enum step_kind kind)
{
	return kind == STEP_GPU_FAULT
	               ? "The GPU is at fault, and is withheld until it has been reset. Run the job again on "
	                 "another."
	               : "Such an error is usually the program's, and the GPU stays in use. NVIDIA's "
	                 "compute-sanitizer can find the place.";
}
