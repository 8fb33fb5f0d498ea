/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/nvml_report.h"

const struct field nvml_line_fields[] = {
	FIELD("result", FIELD_I32, struct nvml_line, result),
	FIELD("address", FIELD_STRING, struct nvml_line, address),
	FIELD("uuid", FIELD_STRING, struct nvml_line, uuid),
	FIELD("index", FIELD_I32, struct nvml_line, index),
	FIELD("pid", FIELD_I32, struct nvml_line, pid),
	FIELD("gi", FIELD_I32, struct nvml_line, gpu_instance),
	FIELD("ci", FIELD_I32, struct nvml_line, compute_instance),
	FIELD("used", FIELD_U64, struct nvml_line, used_bytes),
	FIELD("counts-reserve", FIELD_BOOL, struct nvml_line, counts_reserve),
	{},
};
