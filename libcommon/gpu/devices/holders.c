/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/holders.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/process.h"

#define SCAN_LIMIT_MS (5 * SECOND_MS)

/* The vendors' daemons keep every GPU open, but run no work on it. */
static const char vendor_daemons[] = "/usr/bin/nvidia-persistenced\n"
				     "/usr/bin/nvidia-powerd\n"
				     "/usr/bin/nvidia-gridd\n"
				     "/usr/bin/nvidia-imex\n"
				     "/usr/bin/nvidia-cuda-mps-control\n"
				     "/usr/bin/nvidia-cuda-mps-server\n"
				     "/usr/bin/nv-fabricmanager\n"
				     "/usr/bin/nv-hostengine\n"
				     "/usr/bin/dcgm-exporter\n"
				     "/usr/lib/xorg/Xorg\n"
				     "/usr/libexec/Xorg\n";

struct scan {
	struct holders *holders;
	const struct inventory *inventory;
	const char *ignored;
	const struct pid_set *skipped;
	pid_t pid;
	bool finished;
	/* Mapped files that are not devices. Most processes map the same few, so this halves a scan. */
	struct file_id {
		uint64_t filesystem, inode;
	} plain_files[512];
};

static bool is_program(const char *link, const char *path, const char *program)
{
	struct stat running, status;

	return streq(program, path) || (stat(program, &status) == 0 && stat(link, &running) == 0 &&
	                                status.st_dev == running.st_dev && status.st_ino == running.st_ino);
}

/* By its executable, since a process can give itself any name. */
static bool is_ignored(pid_t pid, const char *ignored)
{
	static const char upgraded[] = " (deleted)";
	const char *cursor = ignored[0] ? ignored : vendor_daemons;
	char link[32], path[PATH_MAX], listed[PATH_MAX];

	FORMAT(link, "/proc/%d/exe", pid);
	if (link_read(AT_FDCWD, link, path, sizeof(path)) < 0)
		return false;
	if (has_suffix(path, upgraded))
		path[strlen(path) - strlen(upgraded)] = '\0';
	while (next_word(&cursor, "\n", listed, sizeof(listed)))
		if (is_program(link, path, listed))
			return true;
	/* The NVML helper opens every GPU, whether this process or another started it. */
	return is_program(link, path, INSTALLED(NVML_HELPER_PATH));
}

struct holder *holders_add(struct holders *holders, pid_t pid, unsigned gpu, const char *ignored)
{
	struct holder *holder = holders->list;

	while (holder < holders->list + holders->count && holder->pid != pid)
		holder++;
	if (holder == holders->list + HOLDERS_MAX) {
		FORMAT(holders->failure, "more than %d processes have GPUs open", HOLDERS_MAX);
		return NULL;
	}
	if (holder == holders->list + holders->count) {
		*holder = (struct holder){ .pid = pid, .ignored = is_ignored(pid, ignored) };
		proc_read_comm(pid, holder->comm);
		if (cgroup_id_of(pid, &holder->cgroup) < 0)
			holder->cgroup.count = 0;
		holders->count++;
	}
	holder->gpus.has[gpu] = true;
	return holder;
}

bool holder_has_ended(const struct holder *holder)
{
	cleanup_process struct process process;
	int r = process_open_pid(&process, holder->pid);

	return r == -ESRCH || (r == 0 && process_is_dead(&process));
}

static void note_failure(struct scan *scan, int code)
{
	if (code < 0 && code != -ENOENT && code != -ESRCH && !scan->holders->failure[0])
		FORMAT(scan->holders->failure, "cannot look into pid %d: %s", scan->pid, strerror(-code));
}

/* Returns whether the path leads to a character device. Opening it would wake the GPU. */
static int check_file(struct scan *scan, int dir, const char *path)
{
	struct statx status;
	int gpu;

	/* Cached attributes only, or a file on a dead network or FUSE mount would hang the scan. */
	if (statx(dir, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) < 0)
		return last_error();
	if (!S_ISCHR(status.stx_mode))
		return false;
	gpu = inventory_find_device(scan->inventory, makedev(status.stx_rdev_major, status.stx_rdev_minor));
	if (gpu >= 0)
		holders_add(scan->holders, scan->pid, (unsigned)gpu, scan->ignored);
	return true;
}

static void scan_descriptors(struct scan *scan, int task)
{
	cleanup_dir struct dir fds;
	char target[8];

	dir_open(&fds, task, "fd");
	for (const char *name; (name = dir_next(&fds));)
		/* If the link can be read, the error came from a file system, and not from /proc. */
		if (check_file(scan, fds.fd, name) < 0)
			note_failure(scan, link_read(fds.fd, name, target, sizeof(target)));
	note_failure(scan, fds.error);
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH", where the numbers are the file system's. */
static void check_mapping(struct scan *scan, int task, const char *line)
{
	char word[32], filesystem[32], path[PATH_MAX];
	uint64_t start = 0, end = 0;
	struct file_id file, *known;
	int r;

	if (parse_digits(&line, 16, &start) < 0 || *line++ != '-' || parse_digits(&line, 16, &end) < 0 ||
	    !next_word(&line, " ", word, sizeof(word)) || !next_word(&line, " ", word, sizeof(word)) ||
	    !next_word(&line, " ", filesystem, sizeof(filesystem)) ||
	    !next_word(&line, " ", word, sizeof(word)) || parse_u64(word, &file.inode) < 0 || file.inode == 0)
		return;
	file.filesystem = string_hash(HASH_SEED, filesystem);
	known = &scan->plain_files[(file.filesystem ^ file.inode) % ARRAY_SIZE(scan->plain_files)];
	if (known->filesystem == file.filesystem && known->inode == file.inode)
		return;
	FORMAT(path, "map_files/%" PRIx64 "-%" PRIx64, start, end);
	r = check_file(scan, task, path);
	if (r == 0)
		*known = file;
	/* Before Linux 5.9 map_files needs CAP_SYS_ADMIN, which quietus drops. */
	line += strspn(line, " ");
	if (r == -EPERM && skip_prefix(line, "/dev/") && FORMAT(path, "root%s", line))
		check_file(scan, task, path);
}

/* A mapping outlives the descriptor that it was made from. */
static void scan_mappings(struct scan *scan, int task)
{
	cleanup_close int fd = file_open(task, "maps", O_RDONLY);
	struct lines lines = { .fd = fd };

	note_failure(scan, fd);
	for (const char *line; (line = lines_next(&lines));)
		check_mapping(scan, task, line);
}

/* Returns whether the task has memory. One without does not show its process's files or mappings. */
static bool scan_task(struct scan *scan, pid_t tid)
{
	cleanup_close int task = proc_open(tid);
	struct task_status status = { 0 };
	unsigned before = scan->holders->count;

	note_failure(scan, task < 0 ? task : task_status_read(task, ".", &status));
	if (!status.has_memory)
		return false;
	scan_descriptors(scan, task);
	scan_mappings(scan, task);
	if (scan->holders->count == before ||
	    (task_status_read(task, ".", &status) == 0 && status.has_memory))
		return true;
	/* It ended meanwhile, perhaps before its executable could show that it is to be ignored. */
	scan->holders->count = before;
	return false;
}

static void scan_process(struct scan *scan, int proc, pid_t pid)
{
	cleanup_dir struct dir threads = { .fd = -1 };
	char path[32];

	scan->pid = pid;
	if (scan_task(scan, pid))
		return;
	FORMAT(path, "%d/task", pid);
	dir_open(&threads, proc, path);
	for (pid_t tid; (tid = dir_next_pid(&threads));)
		if (tid != pid && scan_task(scan, tid))
			return;
}

/* An open /dev/kfd does not say which AMD GPU is in use, but the driver's per-process files do. */
static void scan_kfd(struct scan *scan)
{
	cleanup_dir struct dir processes;
	struct holder *holder;
	uint64_t bytes = 0;
	char path[64];

	dir_open(&processes, AT_FDCWD, KFD_SYS_PATH "/proc");
	for (pid_t pid; (pid = dir_next_pid(&processes));)
		for (unsigned i = 0; i < scan->inventory->count; i++) {
			FORMAT(path, "%d/vram_%" PRIu64, pid, scan->inventory->gpus[i].kfd_id);
			if (file_read_u64(processes.fd, path, &bytes) == 0 && bytes > 0 &&
			    (holder = holders_add(scan->holders, pid, i, scan->ignored)))
				holder->works_on.has[i] = holder->computes_on.has[i] = true;
		}
	scan->holders->kfd_listed = processes.error == 0;
}

static void run_scan(void *argument)
{
	struct scan *scan = argument;
	cleanup_dir struct dir proc;

	dir_open(&proc, AT_FDCWD, "/proc");
	for (pid_t pid; (pid = dir_next_pid(&proc));)
		if (!pid_set_has(scan->skipped, (uint64_t)pid))
			scan_process(scan, proc.fd, pid);
	scan_kfd(scan);
	scan->finished = proc.error == 0;
}

void holders_scan(struct holders *holders, const struct inventory *inventory, const char *ignored,
                  const struct pid_set *skipped)
{
	cleanup_helper struct helper helper = HELPER_NONE;
	struct scan *scan = helper_share(&helper, sizeof(*scan));
	int r = -ENOMEM;

	if (scan) {
		*scan = (struct scan){ holders, inventory, ignored, skipped };
		r = helper_start(&helper, SCAN_LIMIT_MS, run_scan, scan, NULL, 0);
	}
	if (r < 0) {
		FORMAT(holders->failure, "cannot start it: %s", strerror(-r));
	} else {
		helper_wait(&helper);
		if (!scan->finished)
			FORMAT(holders->failure, "it did not get past pid %d", scan->pid);
	}
}
