/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/cgroup.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/parse.h"
#include "base/text.h"

/*
 * Bounds the recursion, since a container with writable cgroups chooses their depth. What lies deeper is
 * reached only by cgroup.kill and by the death of the PID namespace.
 */
#define WALK_DEPTH_MAX 64

static bool stays_in_hierarchy(const char *path)
{
	return path[0] == '/' && !strstr(path, "/../") && !has_suffix(path, "/..");
}

/* Returns the string's offset, which is that of an equal one if there is any. */
static int add_string(struct cgroup_id *id, const char *string, size_t size_max)
{
	size_t offset = 0, size = strlen(string) + 1;

	while (offset < id->strings_length && !streq(id->strings + offset, string))
		offset += strlen(id->strings + offset) + 1;
	if (size > size_max || offset + size > sizeof(id->strings))
		return -ENAMETOOLONG;
	memcpy(id->strings + offset, string, size);
	id->strings_length = MAX(id->strings_length, offset + size);
	return (int)offset;
}

int cgroup_id_add(struct cgroup_id *id, const char *controllers, const char *path, uint64_t inode)
{
	int controllers_at, path_at;

	if (!stays_in_hierarchy(path) || strchr(controllers, '/'))
		return -EINVAL;
	controllers_at = add_string(id, controllers, CGROUP_CONTROLLERS_SIZE);
	path_at = add_string(id, path, CGROUP_PATH_SIZE);
	if (id->count >= CGROUP_DIRS_MAX || controllers_at < 0 || path_at < 0)
		return -ENAMETOOLONG;
	id->dirs[id->count++] = (struct cgroup_dir){ inode, (uint16_t)controllers_at, (uint16_t)path_at };
	return 0;
}

int cgroup_id_parse(int fd, struct cgroup_id *ret)
{
	struct lines lines = { .fd = fd };

	ret->count = 0;
	ret->strings_length = 0;
	for (char *path; (path = lines_next(&lines));) {
		const char *controllers;

		strsep(&path, ":");
		controllers = strsep(&path, ":");
		if (!path)
			return -EBADMSG;
		/* An invalid one lies outside our cgroup namespace, and could not be opened. */
		if (cgroup_id_add(ret, controllers, path, 0) == -ENAMETOOLONG)
			return -ENAMETOOLONG;
	}
	return lines.error;
}

static int open_if_type(const char *path, long type)
{
	cleanup_close int fd = file_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
	struct statfs filesystem;

	if (fd < 0)
		return fd;
	return fstatfs(fd, &filesystem) == 0 && filesystem.f_type == type ? take_fd(&fd) : -ENOENT;
}

/* The conventional places, since mountinfo takes longer to read with every container on the host. */
int cgroup_mount_open(const char *controllers)
{
	char path[sizeof(CGROUP_ROOT) + CGROUP_CONTROLLERS_SIZE], name[32];
	int fd = -ENOENT;

	if (!controllers[0]) {
		fd = open_if_type(CGROUP_ROOT, CGROUP2_SUPER_MAGIC);
		return fd == -ENOENT ? open_if_type(CGROUP_ROOT "/unified", CGROUP2_SUPER_MAGIC) : fd;
	}
	FORMAT(path, CGROUP_ROOT "/%s", skip_prefix(controllers, "name=") ?: controllers);
	fd = open_if_type(path, CGROUP_SUPER_MAGIC);
	while (fd == -ENOENT && next_word(&controllers, ",", name, sizeof(name))) {
		FORMAT(path, CGROUP_ROOT "/%s", name);
		fd = open_if_type(path, CGROUP_SUPER_MAGIC);
	}
	return fd;
}

int cgroup_path_open(const char *controllers, const char *path, uint64_t *ret_inode)
{
	cleanup_close int mount = cgroup_mount_open(controllers), fd = -1;
	struct stat status;

	if (mount < 0)
		return mount;
	fd = subdir_open(mount, path[1] ? path + 1 : ".");
	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return last_error();
	*ret_inode = status.st_ino;
	return take_fd(&fd);
}

int cgroup_dir_open(const struct cgroup_id *id, const struct cgroup_dir *dir)
{
	uint64_t inode = 0;
	cleanup_close int fd =
		cgroup_path_open(cgroup_dir_controllers(id, dir), cgroup_dir_path(id, dir), &inode);

	if (fd < 0)
		return fd;
	return inode == dir->inode ? take_fd(&fd) : -ENOENT;
}

int cgroup_id_read(int dir, const char *path, struct cgroup_id *ret)
{
	cleanup_close int fd = file_open(dir, path, O_RDONLY);

	return fd < 0 ? fd : cgroup_id_parse(fd, ret);
}

int cgroup_paths_of(pid_t pid, struct cgroup_id *ret)
{
	char path[32];

	FORMAT(path, "/proc/%d/cgroup", pid);
	return cgroup_id_read(AT_FDCWD, path, ret);
}

int cgroup_id_of(pid_t pid, struct cgroup_id *ret)
{
	int r = cgroup_paths_of(pid, ret);
	unsigned mounted = 0;

	if (r < 0)
		return r;
	for (unsigned i = 0; i < ret->count; i++) {
		struct cgroup_dir *dir = &ret->dirs[i];
		uint64_t inode = 0;
		cleanup_close int fd =
			cgroup_path_open(cgroup_dir_controllers(ret, dir), cgroup_dir_path(ret, dir), &inode);

		dir->inode = inode;
		if (fd >= 0)
			ret->dirs[mounted++] = *dir;
		else if (fd != -ENOENT)
			return fd;
	}
	ret->count = mounted;
	return 0;
}

const struct cgroup_dir *cgroup_id_find(const struct cgroup_id *id, const char *controller)
{
	for (unsigned i = 0; i < id->count; i++)
		if (streq(cgroup_dir_controllers(id, &id->dirs[i]), controller) ||
		    has_word(cgroup_dir_controllers(id, &id->dirs[i]), ",", controller))
			return &id->dirs[i];
	return NULL;
}

const struct cgroup_dir *cgroup_id_role(const struct cgroup_id *id, enum cgroup_role role)
{
	static const char controllers[CGROUP_ROLES][24] = {
		[CGROUP_MEMBERS] = "freezer pids memory",
		[CGROUP_MEMORY] = "memory",
		[CGROUP_FREEZER] = "freezer",
		[CGROUP_CPU] = "cpu",
	};
	const struct cgroup_dir *dir = NULL;
	const char *cursor = controllers[role];
	char name[32];

	while (!dir && next_word(&cursor, " ", name, sizeof(name)))
		dir = cgroup_id_find(id, name);
	return dir ?: cgroup_id_find(id, "");
}

bool cgroup_id_contains(const struct cgroup_id *outer, const struct cgroup_id *inner, enum cgroup_role role)
{
	const struct cgroup_dir *own = cgroup_id_role(outer, role);
	const struct cgroup_dir *its = own ? cgroup_id_find(inner, cgroup_dir_controllers(outer, own)) : NULL;

	return its && path_is_within(cgroup_dir_path(inner, its), cgroup_dir_path(outer, own));
}

int cgroup_open(struct cgroup *cgroup, const struct cgroup_id *id)
{
	int r = 0;

	*cgroup = (struct cgroup){ .id = id, .events = -1, .kill = -1 };
	for (enum cgroup_role role = 0; role < CGROUP_ROLES; role++) {
		const struct cgroup_dir *dir = cgroup_id_role(id, role);

		cgroup->v2[role] = dir && cgroup_dir_is_v2(id, dir);
		cgroup->dirs[role] = dir ? cgroup_dir_open(id, dir) : -ENOENT;
		if (cgroup->dirs[role] < 0 && cgroup->dirs[role] != -ENOENT)
			r = cgroup->dirs[role];
	}
	if (r == 0 && cgroup->dirs[CGROUP_UNIFIED] >= 0) {
		cgroup->kill = file_open(cgroup->dirs[CGROUP_UNIFIED], "cgroup.kill", O_WRONLY);
		cgroup->events = file_open(cgroup->dirs[CGROUP_UNIFIED], "cgroup.events", O_RDONLY);
		if (cgroup->events < 0 && !cgroup_error_means_gone(cgroup->events))
			r = cgroup->events;
	}
	if (r < 0)
		cgroup_close(cgroup);
	return r;
}

void cgroup_close(struct cgroup *cgroup)
{
	for (enum cgroup_role role = 0; role < CGROUP_ROLES; role++)
		close_fd(&cgroup->dirs[role]);
	close_fd(&cgroup->events);
	close_fd(&cgroup->kill);
}

static bool has_children(int dir)
{
	struct stat status;

	return fstat(dir, &status) < 0 || status.st_nlink > 2;
}

static int walk(int dir, cgroup_visit_fn visit, void *context, unsigned depth)
{
	cleanup_dir struct dir children = { .fd = -1 };
	int r = visit(dir, context);

	if (r != 0 || !has_children(dir))
		return r;
	if (depth == WALK_DEPTH_MAX)
		return -ELOOP;
	dir_open(&children, dir, ".");
	for (const char *name; r <= 0 && (name = dir_next(&children));) {
		cleanup_close int child = children.type == DT_DIR ? subdir_open(dir, name) : -ENOENT;
		int result = child < 0 ? child : walk(child, visit, context, depth + 1);

		/* A branch that cannot be read is reported, but hides none of the others. */
		if (result != 0 && !cgroup_error_means_gone(result))
			r = result;
	}
	return r ?: children.error;
}

int cgroup_walk(int dir, cgroup_visit_fn visit, void *context)
{
	int r = dir < 0 ? 0 : walk(dir, visit, context, 0);

	return cgroup_error_means_gone(r) ? 0 : r;
}

int cgroup_walk_up(const struct cgroup *cgroup, enum cgroup_role role, cgroup_ancestor_fn visit,
                   void *context)
{
	const struct cgroup_dir *own = cgroup_id_role(cgroup->id, role);
	char path[CGROUP_PATH_SIZE];
	int r = 0;

	if (!own)
		return 0;
	COPY(path, cgroup_dir_path(cgroup->id, own));
	for (char *slash; r == 0 && path[1] && (slash = strrchr(path, '/'));) {
		cleanup_close int dir = -1;
		uint64_t inode;

		slash[slash == path] = '\0';
		dir = cgroup_path_open(cgroup_dir_controllers(cgroup->id, own), path, &inode);
		r = visit(dir, path, context);
	}
	return r;
}

void cgroup_dir_ascend(int *dir)
{
	int parent = subdir_open(*dir, "..");

	close_fd(dir);
	*dir = parent;
	if (faccessat(parent, "cgroup.procs", F_OK, 0) < 0)
		close_fd(dir);
}

static int remove_tree(int parent, const char *name, unsigned depth)
{
	cleanup_dir struct dir children = { .fd = -1 };
	int r = or_errno(unlinkat(parent, name, AT_REMOVEDIR));

	if (r == -EBUSY && depth < WALK_DEPTH_MAX && dir_open(&children, parent, name) == 0) {
		for (const char *child; (child = dir_next(&children));)
			if (children.type == DT_DIR)
				remove_tree(children.fd, child, depth + 1);
		r = or_errno(unlinkat(parent, name, AT_REMOVEDIR));
	}
	return cgroup_error_means_gone(r) ? 0 : r;
}

void cgroup_remove_copies(const char *path)
{
	cleanup_close int mount = -1;
	char copy[CGROUP_PATH_SIZE];

	if (!strstr(path, "/" CGROUP_COPY_PREFIX))
		return;
	mount = cgroup_mount_open("");
	COPY(copy, path);
	for (char *slash; (slash = strrchr(copy, '/')); *slash = '\0')
		if (skip_prefix(slash, "/" CGROUP_COPY_PREFIX) && !has_suffix(slash, ".slice"))
			unlinkat(mount, copy + 1, AT_REMOVEDIR);
}

int cgroup_remove(const struct cgroup_id *id)
{
	int r = 0;

	for (unsigned i = 0; i < id->count; i++) {
		cleanup_close int own = cgroup_dir_open(id, &id->dirs[i]), mount = -1;

		if (own == -ENOENT)
			continue;
		mount = own < 0 ? own : cgroup_mount_open(cgroup_dir_controllers(id, &id->dirs[i]));
		r = (mount < 0 ? mount : remove_tree(mount, cgroup_dir_path(id, &id->dirs[i]) + 1, 0)) ?: r;
		cgroup_remove_copies(cgroup_dir_path(id, &id->dirs[i]));
	}
	return r;
}

bool cgroup_path_is_unused(const char *path)
{
	struct cgroup_id own;
	uint64_t inode;

	if (!stays_in_hierarchy(path) || cgroup_id_read(AT_FDCWD, "/proc/self/cgroup", &own) < 0)
		return false;
	for (unsigned i = 0; i < own.count; i++) {
		cleanup_close int dir =
			cgroup_path_open(cgroup_dir_controllers(&own, &own.dirs[i]), path, &inode);

		if (dir != -ENOENT)
			return false;
	}
	return true;
}

int cgroup_remove_path(const char *path)
{
	struct cgroup_id own;
	int r = stays_in_hierarchy(path) ? cgroup_id_read(AT_FDCWD, "/proc/self/cgroup", &own) : -EINVAL;

	if (r < 0)
		return r;
	for (unsigned i = 0; i < own.count; i++) {
		cleanup_close int mount = cgroup_mount_open(cgroup_dir_controllers(&own, &own.dirs[i]));

		if (mount >= 0 && unlinkat(mount, path + strspn(path, "/"), AT_REMOVEDIR) < 0 &&
		    errno != ENOENT)
			r = last_error();
	}
	return r;
}

bool cgroup_exists(const struct cgroup_id *id)
{
	for (unsigned i = 0; i < id->count; i++) {
		cleanup_close int fd = cgroup_dir_open(id, &id->dirs[i]);

		if (fd != -ENOENT)
			return true;
	}
	return false;
}
