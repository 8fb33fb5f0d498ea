/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The processes in a container's cgroup, nested cgroups included. Nothing here allocates or blocks. */

#include "cgroup/cgroup.h"

/* Calls `visit` for each process until one returns non-zero. */
typedef int (*cgroup_pid_fn)(pid_t pid, void *context);
int cgroup_each_pid(const struct cgroup *cgroup, cgroup_pid_fn visit, void *context);
int cgroup_dir_each_pid(int dir, cgroup_pid_fn visit, void *context);
/* The same for each thread. */
int cgroup_each_task(const struct cgroup *cgroup, cgroup_pid_fn visit, void *context);

/* A cgroup that cannot be read counts as populated, and one that has vanished as empty. */
bool cgroup_is_populated(const struct cgroup *cgroup);

/* Whether the process's own /proc entry places it, or one of its threads, in the cgroup. */
bool cgroup_contains(const struct cgroup *cgroup, const struct process *process);
/* Signals each process that is still a member once it has been pinned. Returns how many. */
unsigned cgroup_signal(const struct cgroup *cgroup, int signal);
/* The bytes charged to it, or 0 if the kernel does not tell. */
uint64_t cgroup_memory_used(const struct cgroup *cgroup);
