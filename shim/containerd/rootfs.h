/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Mounts and unmounts a container's root file system, at BUNDLE/rootfs. */

#include "api.h"
#include "base/error.h"

/* The arguments of mount(2), from a mount's fstab-style options. */
struct mount_plan {
	unsigned long flags;
	bool loop, direct_io;
	const char *uid_map, *gid_map; /* "CONTAINER:HOST:COUNT,...", both or neither */
	char *data;
	/* If not NULL, the directory that an overlay's lower directories have been made relative to. */
	const char *base;
};

int mount_plan_make(struct arena *arena, const Api__Mount *mount, struct mount_plan *ret,
                    struct error *error);

/* It can block, and changes the working directory. After a failure, some of the mounts may be in place. */
int rootfs_mount(const char *bundle, Api__Mount *const *mounts, size_t count, struct error *error);
/*
 * Unmounts all that is on or below the root. It can block. A mount that stays busy is detached; with `busy`,
 * at once.
 */
int rootfs_unmount(const char *bundle, bool busy, struct error *error);
