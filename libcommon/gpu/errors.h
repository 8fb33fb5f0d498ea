/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which Xids concern a run. */

#include "gpu/devices/xid.h"
#include "gpu/registry/settings.h"
#include "model/record.h"

/* Notes in the record how the kernel's log will name its GPUs. It can block, unless the run has none. */
void gpu_errors_prepare(struct record *record, const struct gpu_settings *settings);
/* Whether the Xid is of one of them, and its address. A fatal Xid concerns every slice of its GPU. */
bool gpu_errors_concern(const struct gpu_errors *errors, const struct xid *xid,
                        char ret[static GPU_ADDRESS_SIZE]);
