/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A task's mounts, found without touching them: one of them may hang. `task` is its directory in /proc. */

#include "base/util.h"

struct mount_entry {
	uint64_t id;
	char device[24], point[256], type[48], source[128];
};

/* One line of mountinfo. */
int mount_entry_parse(const char *line, struct mount_entry *ret);

/* The mount with that id or, if `id` is 0, the one that `path` lies on. */
bool task_mount_find(int task, uint64_t id, const char *path, struct mount_entry *ret);

/*
 * The mount whose type begins with `type`, unless the task has another of that type from elsewhere.
 * A task that exits loses its mounts before its files are released; the bundle's spec then tells.
 */
bool task_mount_find_only(int task, const char *bundle, const char *type, struct mount_entry *ret);
