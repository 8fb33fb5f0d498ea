/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A cgroup for a process that no runtime has given one. */

#include "cgroup/cgroup.h"

/*
 * Makes one below the process's present cgroup, so that every limit on it stays, and moves the process there.
 * The caller must know that the pid cannot pass to another process meanwhile.
 */
int cgroup_create_for(pid_t pid, const char *name, struct cgroup_id *ret, struct error *error);
/* Moves the process back, and removes the cgroup. */
void cgroup_undo_create(pid_t pid, const struct cgroup_id *id);
