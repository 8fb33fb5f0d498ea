/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finds the cgroups that are provably a new container's alone. */

#include "cgroup/cgroup.h"

/*
 * Keeps the hierarchies in which init's cgroup is not a root, does not hold the caller, and holds only init
 * and its descendants. If that leaves no way to list the processes, it gives -EEXIST for a cgroup with others
 * in it, which `ret` then names, or else -EPERM.
 */
int cgroup_check_ownership(pid_t init, struct cgroup_id *ret, struct error *error);

/* crun under systemd runs the workload in this child of the container's scope, with limits on both. */
#define CGROUP_PAYLOAD "container"
bool cgroup_has_payload(const char *path);
