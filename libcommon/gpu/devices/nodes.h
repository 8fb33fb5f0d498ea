/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The host's device nodes, which NVIDIA's driver leaves to user space to make. */

#include "gpu/devices/inventory.h"

/* Adds the nodes that every user of this vendor's GPUs needs, as far as their numbers are known. */
void gpu_add_control_nodes(struct gpu *gpu, enum gpu_vendor vendor);

/* Loads CUDA's nvidia-uvm if need be, and returns whether it is there. It may run a program. */
bool nvidia_uvm_load(void);

/* Gives each node the link in /dev/char that udev gives other devices. */
void gpu_link_nodes(const struct gpu *gpu);
