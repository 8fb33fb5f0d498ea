/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/create.h"

#include <sys/stat.h>

#include "base/text.h"
#include "cgroup/control.h"

/* The parent may be delegated to a user, who could put a cgroup of their own in the place of the new one. */
static int make_and_enter(int parent, const char *name, pid_t pid, uint64_t *ret_inode)
{
	cleanup_close int dir = or_errno(mkdirat(parent, name, 0755)) ?: subdir_open(parent, name);
	struct stat status;
	int r;

	if (dir < 0)
		return dir;
	r = or_errno(fstat(dir, &status));
	if (r == 0 && status.st_uid != geteuid())
		return -EPERM;
	r = r ?: cgroup_dir_move(dir, pid);
	if (r == 0)
		*ret_inode = status.st_ino;
	else
		unlinkat(parent, name, AT_REMOVEDIR);
	return r;
}

int cgroup_create_for(pid_t pid, const char *name, struct cgroup_id *ret, struct error *error)
{
	cleanup_close int parent = -1;
	const struct cgroup_dir *members;
	char path[CGROUP_PATH_SIZE];
	struct cgroup_id present;
	const char *parent_path;
	int r = cgroup_id_of(pid, &present);

	if (r < 0 || !(members = cgroup_id_role(&present, CGROUP_MEMBERS)))
		return fail_because(error, r ?: -ENOENT, "cannot find the cgroup of process %d", pid);
	parent_path = cgroup_dir_path(&present, members);
	r = FORMAT(path, "%s/%s", parent_path[1] ? parent_path : "", name)
	            ? cgroup_id_add(ret, cgroup_dir_controllers(&present, members), path, 0)
	            : -ENAMETOOLONG;
	parent = r ?: cgroup_dir_open(&present, members);
	r = parent < 0 ? parent : make_and_enter(parent, name, pid, &ret->dirs[0].inode);
	if (r == 0)
		return 0;
	ret->count = 0;
	return fail_because(error, r, "cannot make the cgroup %s", path);
}

void cgroup_undo_create(pid_t pid, const struct cgroup_id *id)
{
	cleanup_close int own = id->count > 0 ? cgroup_dir_open(id, &id->dirs[0]) : -1,
			  parent = subdir_open(own, "..");

	cgroup_dir_move(parent, pid);
	cgroup_remove(id);
}
