/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finds GPUs in what their drivers publish under /proc and /sys. No device is ever opened. */

#include "gpu/devices/inventory.h"

/* The `gpu_device` lines of the config file, "NAME PATH...", which take the place of discovery. */

#define GPU_DEVICE_LINES_SIZE 16384

/* On bad syntax it returns what was expected; else NULL. */
const char *gpu_device_line_check(const char *line, const char *earlier_lines);
/* From those lines, or by discovery if there are none. */
int inventory_load(struct inventory *inventory, const char *devices);

/* The host's device nodes, which NVIDIA's driver leaves to user space to make. */

/* Adds the nodes that every user of this vendor's GPUs needs, as far as their numbers are known. */
void gpu_add_control_nodes(struct gpu *gpu, enum gpu_vendor vendor);

/* Loads CUDA's nvidia-uvm if need be, and returns whether it is there. It may run a program. */
bool nvidia_uvm_load(void);

/* Gives each node the link in /dev/char that udev gives other devices. */
void gpu_link_nodes(const struct gpu *gpu);
