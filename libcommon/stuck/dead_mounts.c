/* SPDX-License-Identifier: Apache-2.0 */
#include "stuck/dead_mounts.h"

#include <linux/capability.h>
#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cgroup/members.h"
#include "stuck/blockage.h"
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

	/* The process that is being examined. */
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

	/* A FUSE server that denies access gives no inode. */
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

/* A working server soon has no unanswered requests. */
#define SAMPLES 25
#define SAMPLE_INTERVAL_MS 2
#define STALLED_MAX 1024

_Static_assert(SURVIVORS_MAX <= 64, "a survivor's bit must fit in uint64_t");

struct search {
	const struct record *record;
	struct mount_waits *waits;
	unsigned survivor;
	/* The machine's FUSE connections that have unanswered requests in every sample. */
	bool sampled, all_listed;
	unsigned stalled_count;
	uint64_t stalled[STALLED_MAX];
};

static void find_stalled(struct search *search)
{
	cleanup_close int fusectl = fusectl_open();
	cleanup_dir struct dir connections;
	const char *name = NULL;
	uint64_t device;

	search->sampled = true;
	dir_open(&connections, fusectl, ".");
	while (search->stalled_count < STALLED_MAX && (name = dir_next(&connections)))
		if (parse_u64(name, &device) == 0 && fuse_unanswered(fusectl, device) > 0)
			search->stalled[search->stalled_count++] = device;
	search->all_listed = !name && connections.error == 0;
	for (unsigned sample = 0; sample < SAMPLES && search->stalled_count > 0; sample++) {
		sleep_ms(SAMPLE_INTERVAL_MS);
		for (unsigned i = search->stalled_count; i-- > 0;)
			if (fuse_unanswered(fusectl, search->stalled[i]) == 0)
				search->stalled[i] = search->stalled[--search->stalled_count];
	}
}

static bool is_stalled(struct search *search, uint64_t device)
{
	if (!search->sampled)
		find_stalled(search);
	for (unsigned i = 0; i < search->stalled_count; i++)
		if (search->stalled[i] == device)
			return true;
	return false;
}

static void add_wait(struct search *search, enum mount_kind kind, uint64_t device, enum wait_proof proof)
{
	struct mount_waits *waits = search->waits;
	unsigned i = 0;

	while (i < waits->count && waits->list[i].device != device)
		i++;
	if (i == DEAD_MOUNTS_MAX)
		return;
	if (i == waits->count)
		waits->list[waits->count++] = (struct mount_wait){ kind, device };
	waits->list[i].proof = MAX(waits->list[i].proof, proof);
	waits->list[i].survivors |= UINT64_C(1) << search->survivor;
}

/* virtiofs waits as FUSE does, but has no entry in fusectl. It may lie below an overlay. */
static bool may_use_virtiofs(struct arena *arena, const struct mount_entry *mounts)
{
	cleanup_close int self = proc_open(getpid());
	struct mount_entry *host = NULL;

	return mounts_load(arena, self, &host) < 0 || mounts_find_type(host, "virtiofs") ||
	       mounts_find_type(mounts, "virtiofs");
}

static void deduce_fuse(struct search *search, struct arena *arena, const struct mount_entry *mounts)
{
	for (const struct mount_entry *mount = mounts; mount; mount = mount->next)
		if (mount_is_fuse(mount) && is_stalled(search, mount_device(mount))) {
			bool only = search->stalled_count == 1 && search->all_listed &&
			            !may_use_virtiofs(arena, mounts);

			add_wait(search, MOUNT_FUSE, mount_device(mount),
			         only ? PROOF_CERTAIN : PROOF_IF_UNSHARED);
		}
}

static void deduce_nfs(struct search *search, struct arena *arena, int task, const struct mount_entry *mounts)
{
	const struct mount_entry *mount = task_mount_find_only(arena, mounts, search->record->bundle, "nfs");
	uint64_t capabilities = 0;
	struct task_status status;

	/* Late in an exit only the spec is left, which does not show what the container mounted itself. */
	if (!mounts)
		capabilities = task_status_read(task, ".", &status) == 0 ? status.bounding_set : UINT64_MAX;
	if (mount && mount_device(mount) && nfs_count_volumes() == 1 && !(capabilities >> CAP_SYS_ADMIN & 1))
		add_wait(search, MOUNT_NFS, mount_device(mount), PROOF_CERTAIN);
}

static void examine_thread(struct search *search, int task, const struct survivor *survivor)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	struct mount_entry *mounts = NULL;
	const struct mount_entry *mount;
	struct task_status status;
	enum wait_type type;
	uint64_t device;
	char wchan[WCHAN_SIZE];

	if (task_status_read(task, ".", &status) < 0 || !task_is_dying(&status))
		return;
	task_read_wchan(task, wchan);
	if (!blockage_holds(&status, wchan))
		return;
	type = blockage_wait_type(wchan);
	mounts_load(&arena, task, &mounts);
	/* The path was in its memory, which has been released since the first diagnosis. */
	device = survivor->device && survivor->wait_id == blockage_wait_id(task)
	                 ? survivor->device
	                 : blockage_device(task, mounts);
	mount = device ? mounts_find_device(mounts, device) : NULL;

	if ((type == WAIT_FUSE || type == WAIT_IN_VFS) && device && is_stalled(search, device))
		add_wait(search, MOUNT_FUSE, device, PROOF_CERTAIN);
	else if ((type == WAIT_NFS || type == WAIT_IN_VFS) && mount && mount_is_nfs(mount))
		add_wait(search, MOUNT_NFS, device, PROOF_CERTAIN);
	else if (type == WAIT_FUSE)
		deduce_fuse(search, &arena, mounts);
	else if (type == WAIT_NFS)
		deduce_nfs(search, &arena, task, mounts);
}

void mount_waits_find(const struct record *record, const struct survivors *survivors, struct mount_waits *ret)
{
	struct search search = { record, ret };

	ret->count = 0;
	for (; search.survivor < survivors->count; search.survivor++) {
		const struct survivor *survivor = &survivors->list[search.survivor];
		cleanup_close int process = proc_open(survivor->pid);
		cleanup_dir struct dir threads;

		dir_open(&threads, process, "task");
		for (const char *thread; (thread = dir_next(&threads));) {
			cleanup_close int task = subdir_open(threads.fd, thread);

			examine_thread(&search, task, survivor);
		}
	}
}
