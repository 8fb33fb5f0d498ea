/* SPDX-License-Identifier: Apache-2.0 */
#include "install.h"

#include <sched.h>
#include <sys/stat.h>

#include "config/config_file.h"
#include "sys/procfs.h"

#define FILE_SIZE_MAX (64 * MIB)
#define DIRECTORY_LENGTH_MAX 200

/*
 * In the order of their installation. The programs lie beside this one in the image. quietus-nvml is linked
 * dynamically, so a node whose C library is older than the build's does without NVML.
 */
static const char *const programs[] = { "quietus-nvml", "quietus-hook", "containerd-shim-quietus-v2",
	                                "quietus", "quietus-nri" };

static int open_own_directory(void)
{
	char path[PATH_MAX];
	int r = link_read(AT_FDCWD, "/proc/self/exe", path, sizeof(path));

	if (r < 0)
		return r;
	path[base_name(path) - path] = '\0';
	return subdir_open(AT_FDCWD, path);
}

/* A container's parent is the engine's shim or conmon, which is where the runtime and its hooks run. */
static int join_node(struct error *error)
{
	/* The last one changes what /proc is. */
	static const char *const kinds[] = { "ns/cgroup", "ns/ipc", "ns/uts", "ns/net", "ns/mnt" };
	cleanup_close int parent = proc_open(getppid()), self = proc_open(getpid());

	if (parent < 0 || proc_namespace(parent, "mnt") == proc_namespace(self, "mnt"))
		return fail(error, -EINVAL, "--install must be the command of a container that has hostPID");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		cleanup_close int fd = file_open(parent, kinds[i], O_RDONLY);
		int r = fd < 0 ? fd : or_errno(setns(fd, 0));

		if (r < 0)
			return fail_because(error, r,
			                    "cannot join the node's %s, which needs a privileged container",
			                    kinds[i]);
	}
	return 0;
}

/* Only root may write to it, since the runtime runs the hook from there as root. */
static int open_target(const char *directory, struct error *error)
{
	cleanup_close int fd = -1;
	char path[PATH_MAX];
	struct stat status;

	FORMAT(path, "%s/.", directory);
	make_parents(path, 0755);
	fd = file_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
	if (fd == -ENOENT && mkdir(directory, 0755) < 0)
		return fail_because(error, last_error(), "cannot make %s on the node", directory);
	if (fd < 0)
		return fail_because(error, fd, "cannot open %s on the node", directory);
	if (fstat(fd, &status) < 0 || status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return fail(error, -EPERM, "%s must be a directory that only root can write to", directory);
	return take_fd(&fd);
}

/* By a rename, so that a container that starts meanwhile finds a whole hook, and a watcher keeps its own. */
static int install_file(int target, const char *name, const char *data, size_t length, mode_t mode)
{
	cleanup_arena struct arena arena = { .limit = 4 * FILE_SIZE_MAX };
	size_t old_length = 0;
	char *old = NULL;

	if (file_load_at(&arena, target, name, FILE_SIZE_MAX, &old, &old_length) == 0 &&
	    old_length == length && memcmp(old, data, length) == 0)
		return or_errno(fchmodat(target, name, mode, 0));
	return file_replace(target, name, data, length, mode, REPLACE_SYNC);
}

static int install_program(int source, int target, const char *name)
{
	cleanup_arena struct arena arena = { .limit = 4 * FILE_SIZE_MAX };
	size_t length = 0;
	char *data = NULL;
	int r = file_load_at(&arena, source, name, FILE_SIZE_MAX, &data, &length);

	return r < 0 ? r : install_file(target, name, data, length, 0755);
}

/* A bad value stops a roll-out at its first node, which keeps the settings that it has. */
static int load_config(struct arena *arena, char **ret, size_t *ret_length, struct error *error)
{
	static struct settings settings;

	settings_load(&settings, CONFIG_PATH);
	if (settings.broken)
		return fail(error, -EINVAL, "nothing was installed: %s", settings.problem.text);
	if (access(CONFIG_PATH, F_OK) < 0)
		return 0;
	return file_load_at(arena, AT_FDCWD, CONFIG_PATH, CONFIG_SIZE_MAX, ret, ret_length) < 0
	               ? fail(error, -EIO, "cannot read " CONFIG_PATH)
	               : 0;
}

int install_on_node(const char *directory, struct error *error)
{
	cleanup_arena struct arena arena = { .limit = 4 * CONFIG_SIZE_MAX };
	cleanup_close int source = open_own_directory(), target = -1;
	char none[] = "", *config = none;
	size_t config_length = 0;
	int r;

	if (directory[0] != '/' || strlen(directory) > DIRECTORY_LENGTH_MAX)
		return fail(error, -EINVAL, "--install takes an absolute path of up to %d bytes",
		            DIRECTORY_LENGTH_MAX);
	if (source < 0)
		return fail_because(error, source, "cannot find the image's programs");
	r = load_config(&arena, &config, &config_length, error);
	if (r < 0)
		return r;
	r = join_node(error);
	if (r < 0)
		return r;
	target = open_target(directory, error);
	if (target < 0)
		return target;
	remove_unfinished_files(target);
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if ((r = install_program(source, target, programs[i])) < 0)
			return fail_because(error, r, "cannot install %s in %s", programs[i], directory);
	/* Last, since an upgrade may bring a setting that the old hook does not know. */
	r = install_file(target, CONFIG_NAME, config, config_length, 0644);
	if (r < 0)
		return fail_because(error, r, "cannot write %s/" CONFIG_NAME, directory);
	if (faccessat(target, "quietus-hook", X_OK, 0) < 0)
		return fail(error, -EACCES,
		            "programs cannot run from %s: choose a directory that is not mounted noexec",
		            directory);
	return 0;
}
