/* SPDX-License-Identifier: Apache-2.0 */
#include "diagnose/mount_users.h"

#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cgroup/members.h"
#include "sys/clock.h"
#include "sys/mounts.h"

#define FUSE_MAJOR 10
#define FUSE_MINOR 229
#define VIEWS_MAX 1024

/* Tasks with the same namespace and root have the same mountinfo. */
struct view {
	uint64_t namespace, root_mount, root_inode;
};

struct scan {
	const struct user_search *search;
	struct mount_users *users;
	uint64_t device, pid_namespace;
	bool fuse, missed;
	unsigned view_count, fuse_holders;
	struct view views[VIEWS_MAX];

	/* The process in hand. */
	pid_t pid;
	bool inside, listed, holds_fuse;
};

static bool was_read(struct scan *scan, int r)
{
	/* These three say that the task or its descriptor has gone meanwhile. */
	scan->missed |= r < 0 && r != -ENOENT && r != -ESRCH && r != -EINVAL;
	return r >= 0;
}

static bool is_late(struct scan *scan)
{
	bool late = now_ms() >= scan->search->deadline_ms;

	scan->missed |= late;
	return late;
}

static bool wants_user(const struct scan *scan)
{
	const struct mount_users *users = scan->users;

	return !scan->inside && !scan->listed &&
	       (scan->search->lists_all || (!users->host_path[0] && users->total == 0));
}

static void add_user(struct scan *scan, const char *use, const char *detail)
{
	struct mount_user *user;

	if (scan->inside || scan->listed)
		return;
	scan->listed = true;
	if (scan->users->total++ >= MOUNT_USERS_MAX)
		return;
	user = &scan->users->list[scan->users->total - 1];
	user->pid = scan->pid;
	proc_read_comm(scan->pid, user->comm);
	ABBREVIATE(user->use, "%s%s", use, detail);
}

static bool look_at(struct scan *scan, int dir, const char *name, struct statx *ret)
{
	return was_read(scan, file_peek(dir, name, ret));
}

static bool is_on_device(const struct scan *scan, const struct statx *file)
{
	return device_number(file->stx_dev_major, file->stx_dev_minor) == scan->device;
}

static bool is_new_view(struct scan *scan, int task)
{
	struct statx root = {};
	struct view view = { proc_namespace(task, "mnt") };

	/* A server that refuses us gives no inode. */
	if (!view.namespace || file_peek(task, "root", &root) < 0 || !root.stx_ino)
		return true;
	view.root_mount = root.stx_mnt_id;
	view.root_inode = root.stx_ino;
	for (unsigned i = 0; i < scan->view_count; i++)
		if (memcmp(&scan->views[i], &view, sizeof(view)) == 0)
			return false;
	if (scan->view_count < VIEWS_MAX)
		scan->views[scan->view_count++] = view;
	return true;
}

static bool find_mount_point(struct scan *scan, int task, char point[static PATH_MAX])
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	const struct mount_entry *mount;
	struct mount_entry *mounts = NULL;

	if (!is_new_view(scan, task) || !was_read(scan, mounts_load(&arena, task, &mounts)))
		return false;
	mount = mounts_find_device(mounts, scan->device);
	if (mount)
		string_abbreviate(point, PATH_MAX, "%s", mount->point);
	return mount;
}

static void set_server(struct scan *scan, bool is_guess)
{
	scan->users->server = scan->pid;
	scan->users->server_is_guess = is_guess;
	proc_read_comm(scan->pid, scan->users->server_comm);
}

/* Only newer kernels say which connection an open /dev/fuse belongs to. On others it can be any. */
static void examine_fuse_device(struct scan *scan, int task, const char *fd)
{
	char name[32], info[512];
	uint64_t connection;

	FORMAT(name, "fdinfo/%s", fd);
	if (!was_read(scan, file_read(task, name, info, sizeof(info))))
		return;
	if (keyed_u64(info, "fuse_connection", &connection) < 0) {
		if (!scan->holds_fuse && scan->fuse_holders++ == 0 && !scan->users->server)
			set_server(scan, true);
		scan->holds_fuse = true;
		add_user(scan, "may serve it", "");
	} else if (connection == scan->device) {
		if (!scan->users->server || scan->users->server_is_guess)
			set_server(scan, false);
		add_user(scan, "serves it", "");
	}
}

static void examine_descriptors(struct scan *scan, int task)
{
	cleanup_dir struct dir fds;
	struct statx file;

	if (!was_read(scan, dir_open(&fds, task, "fd")))
		return;
	for (const char *fd; !is_late(scan) && (fd = dir_next(&fds));) {
		if (!look_at(scan, fds.fd, fd, &file))
			continue;
		if (is_on_device(scan, &file))
			add_user(scan, "has a file on it open", "");
		else if (scan->fuse && S_ISCHR(file.stx_mode) && file.stx_rdev_major == FUSE_MAJOR &&
		         file.stx_rdev_minor == FUSE_MINOR)
			examine_fuse_device(scan, task, fd);
	}
	was_read(scan, fds.error);
}

/* "ADDRESSES PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
static void examine_mappings(struct scan *scan, int task)
{
	cleanup_close int fd = file_open(task, "maps", O_RDONLY);
	struct lines lines = { .fd = fd };
	char device[32];

	if (!was_read(scan, fd))
		return;
	FORMAT(device, " %02x:%02x ", device_major(scan->device), device_minor(scan->device));
	for (const char *line; (line = lines_next(&lines));)
		if (strstr(line, device))
			add_user(scan, "has a file on it mapped", "");
	was_read(scan, lines.error);
}

static void examine_directories(struct scan *scan, int task)
{
	char point[PATH_MAX];
	struct statx file;

	if (look_at(scan, task, "cwd", &file) && is_on_device(scan, &file))
		add_user(scan, "has its working directory on it", "");
	else if (look_at(scan, task, "root", &file) && is_on_device(scan, &file))
		add_user(scan, "has its root on it", "");
	else if (find_mount_point(scan, task, point))
		add_user(scan, "has it in its mount namespace, at ", point);
}

static bool is_inside(const struct scan *scan, const struct process *process)
{
	const struct survivors *survivors = scan->search->survivors;
	struct task_status status;

	if (cgroup_contains(&scan->search->container->cgroup, process) ||
	    (scan->pid_namespace && proc_namespace(process->proc_dir, "pid") == scan->pid_namespace))
		return true;
	/* v1 shows a task that is exiting in the root cgroup. */
	for (unsigned i = 0; i < survivors->count; i++)
		if (survivors->list[i].pid == process->pid)
			return task_status_read(process->proc_dir, ".", &status) == 0 &&
			       task_is_dying(&status);
	return false;
}

/* A thread can have its own directories, mounts and descriptors, and can outlive the main one. */
static void examine_process(struct scan *scan, const struct process *process)
{
	cleanup_dir struct dir threads;
	pid_t previous = 0;

	scan->pid = process->pid;
	scan->inside = is_inside(scan, process);
	scan->listed = scan->holds_fuse = false;
	was_read(scan, dir_open(&threads, process->proc_dir, "task"));
	for (const char *name; !is_late(scan) && (name = dir_next(&threads));) {
		cleanup_close int task = subdir_open(threads.fd, name);
		uint64_t thread = 0;

		if (!was_read(scan, task) || parse_u64(name, &thread) < 0)
			continue;
		if (!previous || syscall(SYS_kcmp, previous, (pid_t)thread, KCMP_FILES, 0, 0) != 0)
			examine_descriptors(scan, task);
		if (wants_user(scan) &&
		    (!previous || syscall(SYS_kcmp, previous, (pid_t)thread, KCMP_VM, 0, 0) != 0))
			examine_mappings(scan, task);
		if (wants_user(scan))
			examine_directories(scan, task);
		previous = (pid_t)thread;
	}
	was_read(scan, threads.error);
}

void mount_users_find(const struct user_search *search, uint64_t device, bool fuse, struct mount_users *ret)
{
	struct scan scan = { search, ret, device, .fuse = fuse };
	cleanup_close int self = proc_open(getpid());
	cleanup_dir struct dir processes;
	struct process process;

	memory_assign(ret, NULL, sizeof(*ret));
	if (search->own_pid_namespace && !process_is_dead(&search->container->init))
		scan.pid_namespace = proc_namespace(search->container->init.proc_dir, "pid");
	find_mount_point(&scan, self, ret->host_path);
	scan.missed |= dir_open(&processes, AT_FDCWD, "/proc") < 0 || self < 0;
	for (pid_t pid; !is_late(&scan) && (pid = dir_next_pid(&processes));)
		if (pid != getpid() && was_read(&scan, process_open_pid(&process, pid))) {
			examine_process(&scan, &process);
			process_close(&process);
		}
	if (ret->server_is_guess && scan.fuse_holders > 1)
		ret->server = 0;
	ret->all_seen = !scan.missed && processes.error == 0;
}
