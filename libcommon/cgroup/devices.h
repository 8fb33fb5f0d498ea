/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Denies a cgroup some devices: by the devices controller of v1, or by a BPF program on v2. */

#include "cgroup/cgroup.h"

/* Character devices. A program for this many is still within an old kernel's limit on instructions. */
struct device_list {
	unsigned count;
	dev_t devices[1000];
};

/* False if the list is full. */
bool device_list_add(struct device_list *list, dev_t device);

/* What the cgroup's parents and systemd allow or deny stays as it is. */
int cgroup_deny_devices(const struct cgroup_id *id, const struct device_list *denied);

/*
 * Attaches to the v2 directory `to` every BPF program that applies to `from` and not yet to it. systemd's
 * DeviceAllow= and IPAddressDeny= are such programs.
 */
int cgroup_copy_programs(int from, int to);
