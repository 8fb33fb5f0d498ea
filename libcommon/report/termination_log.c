/* SPDX-License-Identifier: Apache-2.0 */
#include "report/termination_log.h"

#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "format/oci.h"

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

void termination_log_find(const struct json *spec, struct termination_log *ret)
{
	const char *source = find_source(spec);
	struct stat status;

	/* Such a pod is shown the end of its log, which has our lines too. Any message would replace that. */
	if (streq(oci_annotation(spec, POLICY_ANNOTATION) ?: "", "FallbackToLogsOnError"))
		return;
	if (source && lstat(source, &status) == 0 && S_ISREG(status.st_mode) && COPY(ret->path, source))
		ret->inode = status.st_ino;
}

void termination_log_fill(const struct termination_log *log, const char *message)
{
	cleanup_close int found = file_open(AT_FDCWD, log->path, O_PATH | O_NOFOLLOW), fd = -1;
	struct stat status;

	if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_ino != log->inode || status.st_size > 0)
		return;
	fd = file_reopen(found, O_WRONLY | O_APPEND);
	/* The helpers of a kill and of the exit after it can be here together. */
	if (flock(fd, LOCK_EX) == 0 && lseek(fd, 0, SEEK_END) == 0)
		write_all(fd, message, strlen(message));
}
