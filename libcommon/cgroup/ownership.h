/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finds the cgroups that are provably a container's alone. */

#include "cgroup/cgroup.h"

/*
 * Keeps the hierarchies in which init's cgroup is not a root, does not hold the caller, and holds only init
 * and its descendants. If that leaves no way to list the processes, it gives -EEXIST for a cgroup with others
 * in it, which `ret` then names, or else -EPERM.
 */
int cgroup_check_ownership(pid_t init, struct cgroup_id *ret, struct error *error);

/*
 * The outermost cgroup on init's paths that has the container's id as a word of its name, as a pod's
 * containers have. Gives -ENOENT if there is none, as for an exiting init on v1 with no v2 beside it.
 */
int cgroup_find_named(pid_t init, const char *id, char ret[static CGROUP_PATH_SIZE]);
/*
 * Proves ownership by that name, for a container that is already running. Ancestry proves nothing after an
 * exec or in a shared PID namespace, and init may have moved to a child cgroup or be exiting.
 */
int cgroup_check_name(pid_t init, const char *id, struct cgroup_id *ret, struct error *error);

/* crun under systemd runs the workload in this child of the container's scope, with limits on both. */
#define CGROUP_PAYLOAD "container"
bool cgroup_has_payload(const char *path);
