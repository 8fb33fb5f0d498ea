/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Writes to cgroups: killing, freezing and lifting limits, which never allocate or change a parent; and
 * moving a process.
 */

#include "cgroup/cgroup.h"

/* SIGKILL for the subtree, through cgroup.kill. Fails where the kernel has none. */
int cgroup_kill(const struct cgroup *cgroup);

int cgroup_freeze(const struct cgroup *cgroup);
bool cgroup_is_frozen(const struct cgroup *cgroup);

/* These cover nested cgroups too, and return whether they changed anything. */
bool cgroup_thaw(const struct cgroup *cgroup);
bool cgroup_lift_cpu_quota(const struct cgroup *cgroup);
bool cgroup_enable_oom_killer(const struct cgroup *cgroup);

/* About one directory, which may be a parent's. */
bool cgroup_dir_freezes(int dir, bool v2);
/* NEVER without a CPU quota. */
uint64_t cgroup_dir_throttled_periods(int dir, bool v2);
/* It can block: the kernel waits for an RCU grace period, and holds up all cgroup changes meanwhile. */
int cgroup_dir_move(int dir, pid_t pid);
