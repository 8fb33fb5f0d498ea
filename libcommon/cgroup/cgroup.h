/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* One container's cgroups, whether the host runs v1, v2 or both. */

#include "base/error.h"
#include "sys/process.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_DIRS_MAX 20
#define CGROUP_PATH_SIZE PATH_MAX
#define CGROUP_CONTROLLERS_SIZE 112

/* A v2 directory plays every role that no v1 directory does. */
enum cgroup_role {
	CGROUP_UNIFIED, /* the v2 directory itself */
	CGROUP_MEMBERS, /* the one whose processes are the container's */
	CGROUP_MEMORY,
	CGROUP_FREEZER,
	CGROUP_CPU,
	CGROUP_ROLES,
};

/* What is stored: a path and an inode in each hierarchy. A path that was recreated is another cgroup. */
struct cgroup_id {
	unsigned count;
	/* Packed, to keep a watcher within two pages. */
	struct __attribute__((packed, aligned(4))) cgroup_dir {
		uint64_t inode;
		uint16_t controllers_at, path_at; /* in `strings`, since most hierarchies share a path */
	} dirs[CGROUP_DIRS_MAX];
	size_t strings_length;
	char strings[2 * CGROUP_PATH_SIZE + CGROUP_DIRS_MAX * CGROUP_CONTROLLERS_SIZE];
};

/* Every cgroup that a process is in. It proves nothing about whose they are. */
int cgroup_id_of(pid_t pid, struct cgroup_id *ret);
/* The same from a /proc/PID/cgroup file, without inodes. A path that is too long gives -ENAMETOOLONG. */
int cgroup_id_read(int dir, const char *path, struct cgroup_id *ret);
int cgroup_id_parse(int fd, struct cgroup_id *ret);
int cgroup_paths_of(pid_t pid, struct cgroup_id *ret);
int cgroup_id_add(struct cgroup_id *id, const char *controllers, const char *path, uint64_t inode);
/* The directory that has a v1 controller, such as "blkio", or the v2 directory for "". */
const struct cgroup_dir *cgroup_id_find(const struct cgroup_id *id, const char *controller);
const struct cgroup_dir *cgroup_id_role(const struct cgroup_id *id, enum cgroup_role role);
/* Whether `inner` is at or below the directory that has this role in `outer`, by their paths. */
bool cgroup_id_contains(const struct cgroup_id *outer, const struct cgroup_id *inner, enum cgroup_role role);

static inline const char *cgroup_dir_path(const struct cgroup_id *id, const struct cgroup_dir *dir)
{
	return id->strings + dir->path_at;
}

/* As in /proc/PID/cgroup: "cpu,cpuacct", or "" for v2. */
static inline const char *cgroup_dir_controllers(const struct cgroup_id *id, const struct cgroup_dir *dir)
{
	return id->strings + dir->controllers_at;
}

static inline bool cgroup_dir_is_v2(const struct cgroup_id *id, const struct cgroup_dir *dir)
{
	return !cgroup_dir_controllers(id, dir)[0];
}

/* A file that was open when its cgroup was removed gives ENODEV. */
static inline bool cgroup_error_means_gone(int code)
{
	return code == -ENOENT || code == -ENODEV;
}

/* Opens the root of a hierarchy. */
int cgroup_mount_open(const char *controllers);
int cgroup_path_open(const char *controllers, const char *path, uint64_t *ret_inode);
/* Gives -ENOENT if the cgroup is gone, or if another has taken its path. */
int cgroup_dir_open(const struct cgroup_id *id, const struct cgroup_dir *dir);

/* The open form. A descriptor is negative if its role has no directory, or no longer has one. */
struct cgroup {
	const struct cgroup_id *id;
	int dirs[CGROUP_ROLES];
	bool v2[CGROUP_ROLES];
	int events; /* cgroup.events: POLLPRI when "populated" or "frozen" changes */
	int kill;   /* cgroup.kill, held so that a kill needs no free descriptor */
};

/* A cgroup that has vanished opens as an empty one. `id` must outlive the result. */
int cgroup_open(struct cgroup *cgroup, const struct cgroup_id *id);
void cgroup_close(struct cgroup *cgroup);

/* Calls `visit` for a directory and all below it, parents first, until one returns non-zero. */
typedef int (*cgroup_visit_fn)(int dir, void *context);
int cgroup_walk(int dir, cgroup_visit_fn visit, void *context);
/* The same for the directories above, nearest first, with each one's path. One that is gone is negative. */
typedef int (*cgroup_ancestor_fn)(int dir, const char *path, void *context);
int cgroup_walk_up(const struct cgroup *cgroup, enum cgroup_role role, cgroup_ancestor_fn visit,
                   void *context);

/* The name of a copy of a caller's limits begins so; see cgroup/caller_limits.h. */
#define CGROUP_COPY_PREFIX "quietus_"
/* Removes the copies at the end of a v2 path that hold no job any more. systemd removes its own. */
void cgroup_remove_copies(const char *path);
/* Replaces the descriptor with that of the parent cgroup, or with -1 at the root. */
void cgroup_dir_ascend(int *dir);

/* Removes the directories and all below them. One that has vanished is a success. It can block. */
int cgroup_remove(const struct cgroup_id *id);
/*
 * Whether no hierarchy has this path. Only then is a cgroup that appears there later known to be the
 * runtime's.
 */
bool cgroup_path_is_unused(const char *path);
/* Removes one path from every hierarchy, wherever it holds no process and no cgroup. It can block. */
int cgroup_remove_path(const char *path);
bool cgroup_exists(const struct cgroup_id *id);
