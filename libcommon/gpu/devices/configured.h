/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The `gpu_device` lines of the config file, "NAME PATH...", which take the place of discovery. */

#include "gpu/devices/inventory.h"

#define GPU_DEVICE_LINES_SIZE 16384

/* On bad syntax it returns false, with what was expected in `expected`. */
bool gpu_device_line_is_valid(const char *line, const char *earlier_lines, const char **expected);
/* From those lines, or by discovery if there are none. */
int inventory_load(struct inventory *inventory, const char *devices);
