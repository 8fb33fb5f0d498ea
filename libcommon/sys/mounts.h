/* SPDX-License-Identifier: Apache-2.0 */
/* Mount tables and cached file attributes, read without a request to any file system, which could hang. */
#pragma once

#include "base/memory.h"

#define MOUNTS_ARENA ((struct arena){ .limit = 512 * MIB })

struct mount_entry {
	uint64_t id;
	const char *device, *point, *type, *source;
	const char *root; /* the path in the file system of what is mounted */
	struct mount_entry *next;
};

/* One line of mountinfo, in place. */
int mount_entry_parse(char *line, struct mount_entry *ret);
/* The mounts of the task whose directory in /proc this is, in the kernel's order. */
int mounts_load(struct arena *arena, int task, struct mount_entry **ret);
/* The mount with that id or, if `id` is 0, the one that `path` lies on. NULL if there is none. */
const struct mount_entry *mounts_find(const struct mount_entry *mounts, uint64_t id, const char *path);
/* The first mount of that device, or of that type. NULL if there is none. */
const struct mount_entry *mounts_find_device(const struct mount_entry *mounts, uint64_t device);
const struct mount_entry *mounts_find_type(const struct mount_entry *mounts, const char *type);
/* Whether a task has a bind mount of just this file. `path` is the caller's, and has no links. */
bool task_has_bind_mount(int task, const char *path);

bool mount_is_fuse(const struct mount_entry *mount);
bool mount_is_nfs(const struct mount_entry *mount);

/* A device is numbered as inside the kernel, which is also how fusectl names a connection. 0 is none. */
#define DEVICE_MINOR_BITS 20

static inline uint64_t device_number(uint64_t major, uint64_t minor)
{
	return major << DEVICE_MINOR_BITS | minor;
}

static inline unsigned device_major(uint64_t device)
{
	return (unsigned)(device >> DEVICE_MINOR_BITS);
}

static inline unsigned device_minor(uint64_t device)
{
	return (unsigned)device & ((1U << DEVICE_MINOR_BITS) - 1);
}

uint64_t mount_device(const struct mount_entry *mount);

struct statx;
/* What the kernel has cached about a file, without a request to its server. "" is `dir` itself. */
int file_peek(int dir, const char *path, struct statx *ret);
uint64_t file_device(int dir, const char *path);
