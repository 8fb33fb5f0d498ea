/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * GPUs that have had a fatal Xid. The kernel's log forgets, and does not tell of a reset, so a file for each
 * such GPU says where it stands. The files end with the boot, which resets every GPU.
 */

#include "gpu/devices/inventory.h"
#include "gpu/devices/nvml.h"
#include "run/store.h"

#define FAULTS_DIR "gpu-faults"

/* Brings the files up to date, if the store may be written, and gives each GPU that they withhold a fault. */
void gpu_faults_apply(const struct store *store, const struct inventory *inventory,
                      struct gpu_health health[static GPUS_MAX]);
/* For an Xid that is seen as it happens. It neither blocks nor allocates. */
void gpu_fault_note(const struct store *store, const struct xid *xid);

/* GPUs that an operator has taken out of use. A mark lasts across reboots. */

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
