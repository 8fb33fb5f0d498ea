/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* NVIDIA's library as a second source, asked through the quietus-nvml program. */

#include "gpu/devices/holders.h"
#include "sys/launcher.h"

#define NVML_HELPER_PATH PKGLIBEXECDIR "/quietus-nvml"
#define NVML_LIMIT_MS (10 * SECOND_MS)

struct gpu_health {
	bool lost;        /* the GPU has fallen off the bus, or needs a reset */
	char warning[96]; /* that, or what else speaks against the GPU; "" if nothing does */
};

/* Whether a launcher for the NVML helper is worth forking. It is asked at every start, so it is quick. */
bool gpu_nvml_is_installed(void);

/*
 * Fills in the health of each GPU, adds the processes that NVML knows to `holders`, and corrects the
 * inventory's UUIDs and indexes. It can take NVML_LIMIT_MS, so never call it under the registry's lock.
 */
void nvml_query(const struct launcher *launcher, struct inventory *inventory, struct holders *holders,
                const char *ignored, struct gpu_health health[static GPUS_MAX]);
