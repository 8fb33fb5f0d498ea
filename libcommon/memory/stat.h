/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* How a cgroup's memory divides, from memory.stat or from the copy of it in the kernel's OOM report. */

#include "cgroup/cgroup.h"
#include "model/autopsy.h"

/* The kernel's own figures, which overlap. */
struct memory_stat {
	uint64_t anon, cache, shmem, sockets, swap, swap_cached;
	uint64_t kernel, kernel_parts; /* v2 has their sum only from Linux 5.18 */
};

/* Takes in lines of v1 or v2, and passes over all others. */
void memory_stat_parse(struct memory_stat *stat, const char *lines);
struct memory_use memory_stat_divide(const struct memory_stat *stat);

/* With all that is nested in it. Zeros if the cgroup is gone. */
struct memory_use memory_use_read(const struct cgroup *cgroup);
