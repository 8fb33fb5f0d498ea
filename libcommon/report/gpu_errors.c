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
