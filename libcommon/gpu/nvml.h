/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* NVIDIA's library as a second opinion, heard through the quietus-nvml program. */

#include "gpu/holders.h"
#include "sys/launcher.h"

struct nvml_opinion {
	bool lost;      /* the GPU has fallen off the bus, or needs a reset */
	char doubt[96]; /* that, or what else speaks against the GPU; "" if nothing does */
};

/*
 * Fills in an opinion for each GPU, adds the processes that NVML knows to `holders`, and corrects the
 * inventory's UUIDs and indexes. It can take NVML_LIMIT_MS, so never call it under the registry's lock.
 */
void nvml_consult(const struct launcher *launcher, struct inventory *inventory, struct holders *holders,
                  const char *ignored, struct nvml_opinion opinions[static GPUS_MAX]);
