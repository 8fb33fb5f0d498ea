/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* From a mount's fstab-style options to the arguments of mount(2). There is no I/O here. */

#include "api/api.h"
#include "base/error.h"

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
