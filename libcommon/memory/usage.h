/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A memory cgroup's figures, by one name on v1 and v2. Each is 0 where the kernel does not tell. */

#include "cgroup/cgroup.h"

/* 0 also means that there is no limit. */
uint64_t memory_dir_limit(int dir, bool v2);
/* The same for a caller that keeps the file open. */
const char *memory_limit_file(bool v2);
uint64_t memory_limit_parse(const char *text);
uint64_t memory_dir_peak(int dir, bool v2);

uint64_t cgroup_memory_used(const struct cgroup *cgroup);
/* For how long, in all, every task that could run was waiting for memory. v2 only. */
uint64_t cgroup_memory_stall_us(const struct cgroup *cgroup);
