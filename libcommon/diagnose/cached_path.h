/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Where a task's look-up of a path has got to, found without asking any file system's server. */

#include "sys/mounts.h"

/*
 * The device of the last file on the path that the kernel's cache can vouch for, or 0. `start` names the
 * task's root, for an absolute path, or else the directory where the path begins: "cwd" or "fd/3".
 */
uint64_t cached_path_device(int task, const char *start, const char *path, const struct mount_entry *mounts);
