/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What a sleeping task is waiting for: which file, mount, server or driver. It sends no request to a file
 * system's server, but it reads the task's memory, and so can block.
 */

#include "run/record.h"
#include "sys/mounts.h"

/* Fills in the reason and the remedy. `task` is its directory in /proc; the wchan must be set. */
void blockage_explain(int task, const char *bundle, bool killed, struct survivor *survivor);

/*
 * The mount whose type begins with `type`, or NULL if the task has none, or several with different sources.
 * An exiting task loses its `mounts` before its files are released; the bundle's spec is used then.
 */
const struct mount_entry *task_mount_find_only(struct arena *arena, const struct mount_entry *mounts,
                                               const char *bundle, const char *type);

enum wait_type {
	WAIT_OTHER,
	WAIT_FUSE,
	WAIT_NFS,
	WAIT_IN_VFS, /* for a page or a lock, on any file system */
};

enum wait_type blockage_wait_type(const char *wchan);
/* Whether the task is in a sleep that no signal ends. */
bool blockage_holds(const struct task_status *status, const char *wchan);
/* The device of the file system that the task's system call operates on. 0 if unknown. */
uint64_t blockage_device(int task, const struct mount_entry *mounts);
/* A hash that stays the same until the task runs again. */
uint64_t blockage_wait_id(int task);
