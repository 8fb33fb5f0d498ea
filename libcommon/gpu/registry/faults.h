/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * GPUs that have had a fatal Xid. The kernel's log forgets, and does not tell of a reset, so a file for each
 * such GPU says where it stands. The files end with the boot, which resets every GPU.
 */

#include "gpu/devices/nvml.h"
#include "store/store.h"

#define FAULTS_DIR "gpu-faults"

/* Brings the files up to date, if the store may be written, and gives each GPU that they withhold a fault. */
void gpu_faults_apply(const struct store *store, const struct inventory *inventory,
                      struct gpu_health health[static GPUS_MAX]);
/* For an Xid that is seen as it happens. It neither blocks nor allocates. */
void gpu_fault_note(const struct store *store, const struct xid *xid);
/* On an operator's word that the GPU has been reset. Returns whether it had a fatal Xid. */
int gpu_fault_clear(const struct store *store, const struct gpu *gpu);
