/* SPDX-License-Identifier: Apache-2.0 */
/* Which mount a task waits on, when its system call does not tell. */
#pragma once

#include "sys/mounts.h"

/*
 * The mount whose type begins with `type`, or NULL if the task has none, or another from elsewhere. A task
 * that exits loses its `mounts` before its files are released; the bundle's spec then tells.
 */
const struct mount_entry *task_mount_find_only(struct arena *arena, const struct mount_entry *mounts,
                                               const char *bundle, const char *type);
