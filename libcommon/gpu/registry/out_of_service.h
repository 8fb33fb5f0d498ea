/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * GPUs that are out of service: those that an operator has disabled, which lasts across reboots, and those
 * with a fatal Xid, which a reboot resets. Xids are stored since the kernel's log wraps and shows no resets.
 */

#include "gpu/devices/inventory.h"
#include "gpu/devices/nvml.h"
#include "run/store.h"

#define FAULTS_DIR "gpu-faults"

/* Updates the stored Xids, if the store is writable, and sets `fault` for each GPU that has a fatal one. */
void gpu_faults_apply(const struct store *store, const struct inventory *inventory,
                      struct gpu_health health[static GPUS_MAX]);
/* For an Xid that is seen as it happens. It neither blocks nor allocates. */
void gpu_fault_note(const struct store *store, const struct xid *xid);

#define DISABLED_DIR "disabled-gpus"
#define DISABLED_REASON_SIZE 256

struct disabled_mark {
	char gpu[GPU_ID_SIZE];          /* the file's name */
	char address[GPU_ADDRESS_SIZE]; /* still names the GPU after `gpu_device` has renamed it */
	uint64_t since_ms;              /* wall clock */
	char reason[DISABLED_REASON_SIZE];
	struct disabled_mark *next;
};

int gpu_disable(const struct store *store, const struct gpu *gpu, const char *reason);
/* Removes those of the marks that are the GPU's, and clears its fatal Xid. Returns how many there were. */
int gpu_enable(const struct store *store, const struct disabled_mark *marks, const struct gpu *gpu);

/* Every mark, as a list in the arena. One that cannot be read still disables its GPU. */
int disabled_marks_load(const struct store *store, struct arena *arena, struct disabled_mark **ret);
int disabled_mark_parse(char *data, struct disabled_mark *mark);
bool disabled_mark_is_for(const struct disabled_mark *mark, const struct gpu *gpu);
