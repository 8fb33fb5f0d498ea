/* SPDX-License-Identifier: Apache-2.0 */
/* Mount tables, read without touching a mount: one of them may hang. */
#pragma once

#include "base/memory.h"

#define MOUNTS_ARENA ((struct arena){ .limit = 512 * MIB })

struct mount_entry {
	uint64_t id;
	const char *device, *point, *type, *source;
	struct mount_entry *next;
};

/* One line of mountinfo, in place. */
int mount_entry_parse(char *line, struct mount_entry *ret);
/* The mounts of the task whose directory in /proc this is, in the kernel's order. */
int mounts_load(struct arena *arena, int task, struct mount_entry **ret);
/* The mount with that id or, if `id` is 0, the one that `path` lies on. NULL if there is none. */
const struct mount_entry *mounts_find(const struct mount_entry *mounts, uint64_t id, const char *path);
