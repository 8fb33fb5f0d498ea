/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finds GPUs in what their drivers publish under /proc and /sys. No device is ever opened. */

#include "gpu/inventory.h"

#define NVIDIA_PROC_PATH "/proc/driver/nvidia"
#define NVIDIA_MAJOR 195
#define NVIDIA_GPU_MINOR_MAX 247
#define KFD_SYS_PATH "/sys/class/kfd/kfd"

/* NVIDIA GPUs with their MIG slices, then AMD compute GPUs, each in the order of their addresses. */
int discover_gpus(struct inventory *inventory, const char *root);

/* Rewrites "00000000:0F:00.0" or "0f:00.0" as the kernel would: "0000:0f:00.0". */
bool pci_address_parse(const char *name, char ret[static GPU_ADDRESS_SIZE]);
