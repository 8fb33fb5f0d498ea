/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The `gpu_device` lines of the config file, "NAME PATH...", which take the place of discovery. */

#include "gpu/devices/inventory.h"

#define GPU_DEVICE_LINES_SIZE 16384

/* On bad syntax it returns what was expected; else NULL. */
const char *gpu_device_line_check(const char *line, const char *earlier_lines);
/* From those lines, or by discovery if there are none. */
int inventory_load(struct inventory *inventory, const char *devices);
