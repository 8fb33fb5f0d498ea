/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finds GPUs in what their drivers publish under /proc and /sys. No device is ever opened. */

#include "gpu/devices/inventory.h"

/* NVIDIA GPUs with their MIG slices, then AMD compute GPUs, each in the order of their addresses. */
int discover_gpus(struct inventory *inventory);
/* The major number of a character driver, or 0 if it is not loaded. */
unsigned driver_major(const char *driver);
