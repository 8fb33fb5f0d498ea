/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Builds the inventory from `gpu_device` lines, or from what the drivers publish under /proc and /sys, and
 * prepares the host's device nodes. No GPU is ever opened.
 */

#include "gpu/devices/inventory.h"

#define GPU_DEVICE_LINES_SIZE 16384

/* Checks a `gpu_device` line, "NAME PATH...". On bad syntax it returns what was expected; else NULL. */
const char *gpu_device_line_check(const char *line, const char *earlier_lines);
/* From those lines, or by discovery if there are none. */
int inventory_load(struct inventory *inventory, const char *devices);
/* Fills in the `load` of AMD's GPUs. It can block for 3 s. */
void inventory_read_amd_load(struct inventory *inventory);

/* Adds the nodes that every user of this vendor's GPUs needs, as far as their numbers are known. */
void gpu_add_control_nodes(struct gpu *gpu, enum gpu_vendor vendor);

/* Loads CUDA's nvidia-uvm if need be, and returns whether it is there. It may run a program. */
bool nvidia_uvm_load(void);

/* Gives each node the link in /dev/char that udev gives other devices. */
void gpu_link_nodes(const struct gpu *gpu);
