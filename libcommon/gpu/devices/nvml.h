/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The health of NVIDIA's GPUs, from NVML and the kernel's log, read through the quietus-nvml program. */

#include "gpu/devices/holders.h"
#include "gpu/devices/xid.h"
#include "sys/launcher.h"

#define NVML_LIMIT_MS (10 * SECOND_MS)

struct gpu_health {
	char fault[256];        /* why it cannot work, or "" */
	char warning[96];       /* a lesser problem, or "" */
	bool holds_memory;      /* the warning is of memory that no process explains */
	bool answered;          /* NVML has examined it */
	bool lists_compute;     /* and has listed its compute processes */
	bool needs_no_recovery; /* the driver says so, which an old one never does */
	struct xid_state xids;  /* from what is still in the kernel's log */
};

/* Whether a launcher for the NVML helper is worth forking. It is asked at every start, so it is quick. */
bool gpu_nvml_is_installed(void);

/*
 * Fills in the health of each GPU, adds the processes that NVML knows to `holders`, and corrects the
 * inventory's UUIDs and indexes. It can take NVML_LIMIT_MS, so never call it under the registry's lock.
 */
void nvml_query(const struct launcher *launcher, struct inventory *inventory, struct holders *holders,
                const char *ignored, struct gpu_health health[static GPUS_MAX]);
