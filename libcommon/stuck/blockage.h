/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Where a task's look-up of a path has got to, found without asking any file system's server. */

#include "run/record.h"
#include "sys/mounts.h"

/* Which mount a task waits on, when its system call does not tell. */

/*
 * The mount whose type begins with `type`, or NULL if the task has none, or another from elsewhere. A task
 * that exits loses its `mounts` before its files are released; the bundle's spec then tells.
 */
const struct mount_entry *task_mount_find_only(struct arena *arena, const struct mount_entry *mounts,
                                               const char *bundle, const char *type);

/* What a task in uninterruptible sleep is waiting for. It reads the task's memory, so it can block. */

/* Fills in the reason and the remedy. `task` is its directory in /proc; the wchan must be set. */
void blockage_explain(int task, const char *bundle, struct survivor *survivor);

enum wait_type {
	WAIT_OTHER,
	WAIT_FUSE,
	WAIT_NFS,
	WAIT_IN_VFS, /* for a page or a lock, on any file system */
};

enum wait_type blockage_wait_type(const char *wchan);
/* Whether the task sleeps where no signal can reach it. */
bool blockage_holds(const struct task_status *status, const char *wchan);
/* The file system that the task's system call leads to, by the kernel's word. 0 if unknown. */
uint64_t blockage_device(int task, const struct mount_entry *mounts);
/* The same for as long as the task does not run again. */
uint64_t blockage_wait_id(int task);
