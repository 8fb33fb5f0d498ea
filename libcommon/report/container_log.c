/* SPDX-License-Identifier: Apache-2.0 */
#include "report/container_log.h"

#include <fnmatch.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <termios.h>

#include "base/text.h"
#include "format/oci.h"
#include "report/report.h"
#include "sys/clock.h"
#include "sys/mounts.h"
#include "sys/shared_pipe.h"
#include "sys/unix_socket.h"

/* A new devpts gives this name to its first terminal, which is the one that the runtime makes for init. */
#define FIRST_TERMINAL "0"
#define PIPE_SIZE_MAX ((int)MIB)

/* The copy has flags of its own, so the workload's writes still block. */
static int reopen(int path_fd)
{
	return file_reopen(path_fd, O_WRONLY | O_NONBLOCK);
}

static bool is_pseudo_terminal(const struct stat *status)
{
	return S_ISCHR(status->st_mode) && major(status->st_rdev) == UNIX98_PTY_SLAVE_MAJOR;
}

/* Hooks run after the mounts and before the terminal is made, so only its directory can be opened. */
static int find_terminals(const struct process *init, const struct json *spec, const char *bundle)
{
	const char *root = json_string_or(json_path(spec, "root.path"), "");
	cleanup_close int dev = -1, pts = -1;
	struct stat own, hosts;
	struct statfs filesystem;
	char path[PATH_MAX];

	FORMAT(path, "root/%s/%s/dev", root[0] == '/' ? "" : bundle, root);
	dev = subdir_open(init->proc_dir, path);
	pts = subdir_open(dev, "pts");
	if (pts < 0 || fstatfs(pts, &filesystem) < 0 || filesystem.f_type != DEVPTS_SUPER_MAGIC)
		return -ENOTTY;
	/* In one that is shared, the first terminal is somebody else's. */
	if (fstat(pts, &own) < 0 || (stat("/dev/pts", &hosts) == 0 && hosts.st_dev == own.st_dev) ||
	    faccessat(pts, FIRST_TERMINAL, F_OK, 0) == 0)
		return -ENOTTY;
	return take_fd(&pts);
}

static int find_stream(const struct process *init)
{
	cleanup_close int stream = file_open(init->proc_dir, "fd/2", O_PATH);
	struct stat status;

	if (stream < 0 || fstat(stream, &status) < 0)
		return -EBADF;
	if (S_ISFIFO(status.st_mode) || is_pseudo_terminal(&status))
		return take_fd(&stream);
	/* A socket cannot be opened again. A file could, but the workload would then write over our lines. */
	if (S_ISSOCK(status.st_mode) || S_ISREG(status.st_mode))
		return or_errno(syscall(SYS_pidfd_getfd, init->pidfd, STDERR_FILENO, 0));
	return -EBADF;
}

int container_log_find(const struct process_id *id, const struct json *spec, const char *bundle)
{
	cleanup_process struct process init;
	int r = process_open(&init, id);

	if (r < 0)
		return r;
	return json_is_true(json_path(spec, "process.terminal")) ? find_terminals(&init, spec, bundle)
	                                                         : find_stream(&init);
}

static bool holds_file(pid_t pid, const char *name)
{
	cleanup_close int process = proc_open(pid);
	cleanup_dir struct dir fds;
	char other[64];

	dir_open(&fds, process, "fd");
	for (const char *fd; (fd = dir_next(&fds));)
		if (link_read(fds.fd, fd, other, sizeof(other)) >= 0 && streq(other, name))
			return true;
	return false;
}

int container_log_find_late(const struct process_id *id)
{
	cleanup_close int stream = -1;
	struct task_status status = {};
	char path[FD_PATH_SIZE], name[64];
	cleanup_process struct process init;

	if (process_open(&init, id) < 0 || task_status_read(init.proc_dir, ".", &status) < 0)
		return -EBADF;
	stream = file_open(init.proc_dir, "fd/2", O_PATH);
	/* By name, since stat() would wait for a file system that the workload has chosen. */
	if (link_read(AT_FDCWD, fd_path(stream, path), name, sizeof(name)) < 0 || !skip_prefix(name, "pipe:"))
		return -EBADF;
	return holds_file(status.parent, name) ? take_fd(&stream) : -EBADF;
}

void container_log_open(struct container_log *log, int fd)
{
	struct stat status;

	log->fd = fd;
	log->reopening = -1;
	log->type = fd >= 0 && fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
	log->by_path = log->type && (fcntl(fd, F_GETFL) & O_PATH);
}

static void use_writer(struct container_log *log, int writer)
{
	if (writer < 0)
		return;
	close(log->fd);
	log->fd = writer;
	log->by_path = false;
}

void container_log_hold(struct container_log *log, bool workload_runs)
{
	int writer;

	if (log->type != S_IFIFO || !log->by_path)
		return;
	if (!workload_runs) {
		use_writer(log, reopen(log->fd));
		return;
	}
	if (!log->hold_tried)
		log->reopening = shared_pipe_reopen(log->fd, O_WRONLY | O_NONBLOCK);
	log->hold_tried = true;
	if (log->reopening >= 0 && (writer = socket_receive_fd(log->reopening)) != -EAGAIN) {
		close_fd(&log->reopening);
		use_writer(log, writer);
	}
}

void container_log_close(struct container_log *log, bool workload_runs)
{
	if (!log->type)
		return;
	/* The socket may have a writer in it by now. */
	if (log->reopening >= 0)
		shared_pipe_close(&log->reopening);
	if (log->type == S_IFIFO && !log->by_path && workload_runs)
		shared_pipe_close(&log->fd);
	else
		close_fd(&log->fd);
	log->type = 0;
}

bool container_log_ends_with_init(const struct container_log *log, pid_t init)
{
	struct task_status status = { .parent = init };
	char comm[COMM_SIZE];

	/* The runtime, and a script around it, can still be between the two. */
	for (int depth = 0; log->type && depth < 3; depth++) {
		cleanup_close int dir = proc_open(status.parent);

		if (task_status_read(dir, ".", &status) < 0)
			break;
		proc_read_comm(status.parent, comm);
		if (skip_prefix(comm, "conmon"))
			return true;
	}
	return log->type == S_IFDIR;
}

bool container_log_admit(struct container_log *log, const char *lines, unsigned spared, uint64_t now_ms)
{
	uint32_t now_s = (uint32_t)(now_ms / SECOND_MS) + 1;
	unsigned count = 1, room = 0; /* with the line break that goes first */

	for (; (lines = strchr(lines, '\n')); lines++)
		count++;
	for (size_t i = 0; i < LOG_LINES_PER_MINUTE; i++) {
		if (now_s - log->written_s[i] > MINUTE_MS / SECOND_MS)
			log->written_s[i] = 0;
		room += log->written_s[i] == 0;
	}
	if (count + spared > room)
		return false;
	for (size_t i = 0; count > 0 && i < LOG_LINES_PER_MINUTE; i++)
		if (log->written_s[i] == 0) {
			log->written_s[i] = now_s;
			count--;
		}
	return true;
}

/* The workload may have mounted something else over the name. */
static int open_first_terminal(int devpts)
{
	cleanup_close int terminal = file_open(devpts, FIRST_TERMINAL, O_PATH | O_NOFOLLOW);
	struct statx own, found;

	if (terminal < 0 || statx(devpts, "", AT_EMPTY_PATH, 0, &own) < 0 ||
	    statx(terminal, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &found) < 0 ||
	    found.stx_dev_major != own.stx_dev_major || found.stx_dev_minor != own.stx_dev_minor ||
	    found.stx_rdev_major != UNIX98_PTY_SLAVE_MAJOR || found.stx_rdev_minor != 0)
		return -ENOTTY;
	return reopen(terminal);
}

static bool is_raw_terminal(int fd)
{
	struct termios modes;

	return tcgetattr(fd, &modes) == 0 && (modes.c_oflag & (OPOST | ONLCR)) != (OPOST | ONLCR);
}

/* A workload that prints faster than its log is read keeps the pipe full. */
static bool enlarge_pipe(int fd)
{
	int size = fcntl(fd, F_GETPIPE_SZ);

	return size > 0 && size < PIPE_SIZE_MAX && fcntl(fd, F_SETPIPE_SZ, 2 * size) > 0;
}

void container_log_write(const struct container_log *log, const char *lines)
{
	cleanup_close int opened = log->type == S_IFDIR ? open_first_terminal(log->fd)
	                           : log->by_path       ? reopen(log->fd)
	                                                : -1;
	int fd = log->type == S_IFDIR || log->by_path ? opened : log->fd;
	const char *line_break = is_raw_terminal(fd) ? "\r\n" : "\n";
	/* A pipe takes this much whole or not at all, and never mixes it with another writer's. */
	char buffer[PIPE_BUF];
	struct text text = TEXT(buffer);

	/* Nothing tells whether the workload is in the middle of a line. */
	text_add(&text, line_break);
	for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
		text_add_bytes(&text, lines, (size_t)(end - lines));
		text_add(&text, line_break);
	}
	if (log->type == S_IFSOCK)
		send(fd, buffer, text.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	else if (write_all(fd, buffer, text.length) == -EAGAIN && enlarge_pipe(fd))
		write_all(fd, buffer, text.length);
}

/* CRI-O passes these on. containerd does only if it is told to. */
#define PATH_ANNOTATION "io.kubernetes.container.terminationMessagePath"
#define POLICY_ANNOTATION "io.kubernetes.container.terminationMessagePolicy"

static bool is_writable(const struct json *mount)
{
	const struct json *options = json_get(mount, "options");

	return !json_find_string(options, "ro") && !json_find_string(options, "rro");
}

/* A pod may mount the file anywhere, but the kubelet keeps it as ROOT/pods/UID/containers/NAME/ID. */
static bool is_kubelets(const char *source)
{
	const char *pods = NULL;

	for (const char *at = source; (at = strstr(at, "/pods/")); at++)
		pods = at;
	return pods && fnmatch("/pods/*/containers/*/*", pods, FNM_PATHNAME) == 0;
}

static const char *find_source(const struct json *spec)
{
	const char *wanted = oci_annotation(spec, PATH_ANNOTATION) ?: "/dev/termination-log", *found = NULL;

	json_foreach(mount, json_get(spec, "mounts")) {
		const char *source = json_get_string(mount, "source");

		if (source[0] != '/' || !is_writable(mount))
			continue;
		if (is_kubelets(source))
			return source;
		if (streq(json_get_string(mount, "destination"), wanted))
			found = source;
	}
	return found;
}

/* Opens a regular file, and says which it is. Its path then has no symlink that a container could change. */
static int identify(const char *path, struct termination_log *ret)
{
	cleanup_close int fd = file_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
	char name[FD_PATH_SIZE], resolved[PATH_MAX];
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    link_read(AT_FDCWD, fd_path(fd, name), resolved, sizeof(resolved)) < 0 ||
	    !COPY(ret->path, resolved))
		return -ENOENT;
	ret->device = status.st_dev;
	ret->inode = status.st_ino;
	return take_fd(&fd);
}

void termination_log_find(const struct json *spec, struct termination_log *ret)
{
	const char *source = find_source(spec);
	struct termination_log found = {};
	cleanup_close int fd = -1;

	/* Such a pod is shown the end of its log, which has our lines too. Any message would replace that. */
	if (streq(oci_annotation(spec, POLICY_ANNOTATION) ?: "", "FallbackToLogsOnError"))
		return;
	fd = source ? identify(source, &found) : -ENOENT;
	if (fd >= 0)
		*ret = found;
}

void termination_log_confirm(struct termination_log *log, pid_t init)
{
	cleanup_close int process = proc_open(init);

	if (log->inode && !task_has_bind_mount(process, log->path))
		*log = (struct termination_log){};
}

/* An inode's number is used again, and on other file systems too. */
static bool is_same_file(const struct termination_log *log, const struct termination_log *now)
{
	return streq(now->path, log->path) && now->inode == log->inode &&
	       (!log->device || now->device == log->device);
}

void termination_log_fill(const struct termination_log *log, const char *message)
{
	struct termination_log now = {};
	cleanup_close int found = identify(log->path, &now), fd = -1;
	struct stat status;

	if (found < 0 || !is_same_file(log, &now) || fstat(found, &status) < 0 || status.st_size > 0)
		return;
	fd = file_reopen(found, O_WRONLY | O_APPEND);
	/* The helpers of a kill and of the exit after it can be here together. */
	if (flock(fd, LOCK_EX) == 0 && lseek(fd, 0, SEEK_END) == 0)
		write_all(fd, message, strlen(message));
}

void runtime_log_append(const char *path, bool as_json, const char *level, const char *message)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_close int fd = file_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK);
	struct json *entry = as_json ? json_new(&arena, JSON_OBJECT) : NULL;
	char line[2 * sizeof(struct error)];

	if (fd < 0)
		return;
	FORMAT(line, "quietus: %s%s", message, as_json ? "" : "\n");
	if (!as_json) {
		write_all(fd, line, strlen(line));
		return;
	}
	json_add_string(entry, "level", level);
	json_add_string(entry, "msg", line);
	report_add_time(entry, "time", wall_ms());
	json_write(entry, NULL, fd);
}
