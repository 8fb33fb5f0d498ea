/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The protocol between libcommon and quietus-nvml. The helper reads one "ADDRESS UUID" line for each GPU. It
 * answers with a document: a "log" line for each GPU that has had a fatal Xid, a "library" line, and for each
 * GPU a "gpu" line and then its "process" and "slice" lines. What is written before the library hangs counts.
 */

#include "format/document.h"
#include "gpu/devices/xid.h"

#define NVML_REPORT_KIND "quietus-nvml"
#define NVML_REPORT_VERSION 1

/* NVML's own result codes. */
enum nvml_result {
	NVML_ABSENT = -1, /* the library, or the function, is not there */
	NVML_SUCCESS = 0,
	NVML_NOT_SUPPORTED = 3,
	NVML_NO_PERMISSION = 4,
	NVML_NOT_FOUND = 6,
	NVML_INSUFFICIENT_SIZE = 7,
	NVML_DRIVER_NOT_LOADED = 9,
	NVML_GPU_IS_LOST = 15,
	NVML_RESET_REQUIRED = 16,
	NVML_VERSION_MISMATCH = 18,
	NVML_UNKNOWN_ERROR = 999,
};

/* What the driver wants done about a GPU. The other values ask that it be drained first. */
enum nvml_recovery {
	NVML_RECOVERY_UNKNOWN = -1,
	NVML_RECOVERY_NONE,
	NVML_RECOVERY_RESET,
	NVML_RECOVERY_REBOOT,
	NVML_RECOVERY_IMEX_DOMAIN = 5, /* concerns memory shared between hosts, and not this GPU */
};

/* Every kind of line has these fields, and leaves at zero those that mean nothing to it. */
struct nvml_line {
	int32_t result;
	char address[GPU_ADDRESS_SIZE], uuid[GPU_UUID_SIZE];
	int32_t index, pid;
	int32_t gpu_instance, compute_instance; /* negative for a process outside MIG */
	struct gpu_load load;
	bool counts_reserve; /* the driver's own share is in `load.used_bytes` */
	bool unreachable;    /* `result` came in place of its handle, or of the most basic answer */
	bool lists_compute;  /* the driver has listed the GPU's compute processes */
	bool graphics; /* the process is listed for graphics; one that also computes has a second line */
	int32_t recovery;
	bool remap_failed, lacks_slices;
	struct xid_state xids; /* of the slot in `address` */
};

static const struct field nvml_line_fields[] = {
	FIELD("result", FIELD_I32, struct nvml_line, result),
	FIELD("address", FIELD_STRING, struct nvml_line, address),
	FIELD("uuid", FIELD_STRING, struct nvml_line, uuid),
	FIELD("index", FIELD_I32, struct nvml_line, index),
	FIELD("pid", FIELD_I32, struct nvml_line, pid),
	FIELD("gi", FIELD_I32, struct nvml_line, gpu_instance),
	FIELD("ci", FIELD_I32, struct nvml_line, compute_instance),
	FIELD("used", FIELD_U64, struct nvml_line, load.used_bytes),
	FIELD("total", FIELD_OPTIONAL_U64, struct nvml_line, load.total_bytes),
	FIELD("has-utilization", FIELD_BOOL, struct nvml_line, load.has_utilization),
	FIELD("utilization", FIELD_OPTIONAL_U64, struct nvml_line, load.utilization_percent),
	FIELD("worked-lately", FIELD_BOOL, struct nvml_line, load.worked_lately),
	FIELD("counts-reserve", FIELD_BOOL, struct nvml_line, counts_reserve),
	FIELD("unreachable", FIELD_BOOL, struct nvml_line, unreachable),
	FIELD("lists-compute", FIELD_BOOL, struct nvml_line, lists_compute),
	FIELD("graphics", FIELD_BOOL, struct nvml_line, graphics),
	FIELD("recovery", FIELD_I32, struct nvml_line, recovery),
	FIELD("remap-failed", FIELD_BOOL, struct nvml_line, remap_failed),
	FIELD("lacks-slices", FIELD_BOOL, struct nvml_line, lacks_slices),
	FIELD("sequence", FIELD_U64, struct nvml_line, xids.sequence),
	FIELD("xid", FIELD_I32, struct nvml_line, xids.fatal_code),
	FIELD("recovery-requested", FIELD_BOOL, struct nvml_line, xids.recovery_requested),
	{},
};
