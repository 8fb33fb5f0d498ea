/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which Xids concern a run. */

#include "gpu/devices/xid.h"
#include "gpu/registry/settings.h"
#include "run/record.h"

/* Notes in the record how the kernel's log will name its GPUs. It can block, unless the run has none. */
void gpu_errors_prepare(struct record *record, const struct gpu_settings *settings);
/* Whether the Xid is of one of them, and its address. A fatal Xid concerns every slice of its GPU. */
bool gpu_errors_concern(const struct gpu_errors *errors, const struct xid *xid,
                        char ret[static GPU_ADDRESS_SIZE]);

/* A run's Xids in words. */

/* "the driver logged Xid 31 (...) on GPU 0000:0f:00.0 for 'python' (host pid 7)", for either step. */
void report_gpu_error(struct text *text, const struct record *record, enum step_kind kind);
/* The gravest of the two steps that the run has, or STEP_KINDS. */
enum step_kind report_gravest_gpu_step(const struct record *record);
/* For the gravest. */
const char *report_gpu_advice(const struct record *record);
