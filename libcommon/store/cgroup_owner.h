/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Which run a cgroup belongs to. An engine may put a new container in a cgroup that an old one left empty,
 * and path and inode cannot tell those two apart.
 */

#include "store/record.h"

/* Gives -ENOENT if nobody has taken it. */
int cgroup_owner_get(const struct store *store, const struct cgroup_id *cgroup, struct run *ret);
int cgroup_owner_set(const struct store *store, const struct cgroup_id *cgroup, const struct run *run);
/* Whether a later run has the cgroup, so that nothing in it is this run's. It does not allocate. */
bool cgroup_owner_changed(const struct store *store, const struct cgroup_id *cgroup, const struct run *run);
void cgroup_owner_clear(const struct store *store, const struct cgroup_id *cgroup, const struct run *run);
/* Removes the links whose run is not live and whose cgroup is gone. */
void cgroup_owner_tidy(const struct store *store);
