/* SPDX-License-Identifier: Apache-2.0 */
#include "report/termination_log.h"

#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "format/oci.h"
#include "sys/mounts.h"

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

/* Opens a regular file, and says which it is. Its path then has no link that a container could change. */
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
