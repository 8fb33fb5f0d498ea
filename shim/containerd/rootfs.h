/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "api.h"
#include "base/error.h"

/* From a mount's fstab-style options to the arguments of mount(2). There is no I/O here. */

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

/* A container's root file system, at BUNDLE/rootfs. Both calls can block, and the first changes directory. */

/* After a failure, some of the mounts may be in place. */
int rootfs_mount(const char *bundle, Api__Mount *const *mounts, size_t count, struct error *error);
/* Unmounts all that is on or below it. A mount that stays busy is detached; with `busy`, at once. */
int rootfs_unmount(const char *bundle, bool busy, struct error *error);
