/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A container's root file system, at BUNDLE/rootfs. Both calls can block, and the first changes directory. */

#include "api/api.h"
#include "base/error.h"

/* After a failure, some of the mounts may be in place. */
int rootfs_mount(const char *bundle, Api__Mount *const *mounts, size_t count, struct error *error);
/* Unmounts all that is on or below it. A mount that stays busy is detached; with `busy`, at once. */
int rootfs_unmount(const char *bundle, bool busy, struct error *error);
