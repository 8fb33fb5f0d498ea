/* SPDX-License-Identifier: Apache-2.0 */
#include "rootfs/idmap.h"

#include <linux/mount.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sys/procfs.h"

static int write_map(int proc_dir, const char *name, const char *map)
{
	char lines[4096];

	if (!COPY(lines, map))
		return -E2BIG;
	for (char *cursor = lines; (cursor = strpbrk(cursor, ":,"));)
		*cursor = *cursor == ':' ? ' ' : '\n';
	return file_write(proc_dir, name, lines);
}

/* A user namespace can only be made by a process, which is needed no longer once the namespace is open. */
static int open_user_namespace(const char *uid_map, const char *gid_map)
{
	cleanup_close int proc_dir = -1;
	pid_t pid = or_errno(fork());
	int status, r;

	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(unshare(CLONE_NEWUSER) < 0 ? errno : raise(SIGSTOP));
	}
	if (pid < 0 || waitpid(pid, &status, WUNTRACED) < 0)
		return last_error();
	if (!WIFSTOPPED(status))
		return -(WEXITSTATUS(status) ?: ECHILD);
	r = proc_dir = proc_open(pid);
	if (r >= 0)
		r = write_map(proc_dir, "uid_map", uid_map);
	if (r >= 0)
		r = write_map(proc_dir, "gid_map", gid_map);
	if (r >= 0)
		r = file_open(proc_dir, "ns/user", O_RDONLY);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return r;
}

int idmap_mount(const char *source, const char *target, const char *uid_map, const char *gid_map,
                bool read_only, struct error *error)
{
	cleanup_close int users = open_user_namespace(uid_map, gid_map), tree = -1;
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_IDMAP | (read_only ? MOUNT_ATTR_RDONLY : 0),
		.propagation = MS_PRIVATE,
		.userns_fd = (uint64_t)users,
	};

	if (users < 0)
		return fail_because(error, users, "cannot map users %s and groups %s", uid_map, gid_map);
	tree = (int)syscall(SYS_open_tree, AT_FDCWD, source,
	                    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	if (tree < 0 ||
	    syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
	            sizeof(attributes)) < 0 ||
	    syscall(SYS_move_mount, tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_because(error, last_error(), "cannot make an idmapped mount of %s", source);
	return 0;
}
