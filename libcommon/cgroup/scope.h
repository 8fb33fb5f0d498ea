/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Has systemd start a scope for a job, in its caller's slice. It runs busctl and systemctl, and so needs a
 * process that is not confined.
 */

#include "cgroup/cgroup.h"

struct scope {
	pid_t holder; /* a child that keeps the scope alive until the job is in it, or 0 */
	char path[CGROUP_PATH_SIZE];
};

/* The directory by which systemd knows a process's unit, or NULL without systemd. */
const struct cgroup_dir *scope_tracking_dir(const struct cgroup_id *id);

/*
 * `path` is that directory's, for the caller. On v2 the scope gets the limits of cgroup/caller_limits.h.
 * Gives -ENOLINK if systemd cannot be asked.
 */
int scope_start(struct scope *scope, const char *unit, const char *path, bool v2, struct error *error);
/* Without swap. systemd would undo a write to the cgroup at its next reload. */
int scope_limit_memory(const char *path, uint64_t bytes, struct error *error);
/* Ends the holder. From then on, systemd removes the scope when it is empty. */
void scope_release(struct scope *scope);
#define cleanup_scope __attribute__((cleanup(scope_release)))
