/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/cri.h"

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/members.h"
#include "cgroup/ownership.h"

bool cri_handler_is_sandboxed(const char *handler, const char *sandboxed)
{
	char word[256];

	while (next_word(&sandboxed, ", ", word, sizeof(word)))
		if (strcasestr(handler, word))
			return true;
	return false;
}

bool cri_init_is_native(pid_t init, const char *id)
{
	char path[CGROUP_PATH_SIZE];

	return cgroup_find_named(init, id, path) == 0;
}

static pid_t parent_of(pid_t pid)
{
	cleanup_close int process = proc_open(pid);
	struct task_status status;
	int r = process < 0 ? process : task_status_read(process, ".", &status);

	return r < 0 ? r : status.parent;
}

/* Init's parent is conmon, whose cwd is the bundle, or a shim, whose cwd is the sandbox's bundle. */
int cri_find_bundle(pid_t init, const char *id, char bundle[static PATH_MAX])
{
	pid_t pid = parent_of(init);
	cleanup_close int parent = pid < 0 ? pid : proc_open(pid);
	int r = parent < 0 ? parent : link_read(parent, "cwd", bundle, PATH_MAX);
	size_t kept;

	if (r < 0 || strstr(bundle, id))
		return MIN(r, 0);
	kept = (size_t)(base_name(bundle) - bundle);
	return string_copy(bundle + kept, PATH_MAX - kept, id) ? or_errno(access(bundle, F_OK))
	                                                       : -ENAMETOOLONG;
}

/* For systemd, "a-b.slice:prefix:name" stands for /a.slice/a-b.slice/prefix-name.scope. */
static void add_cgroup_path(struct text *path, const char *cgroups_path)
{
	const char *prefix = strstr(cgroups_path, ".slice:"), *name = strrchr(cgroups_path, ':');

	if (cgroups_path[0] == '/' || !prefix || name < prefix + strlen(".slice:")) {
		text_add(path, cgroups_path);
		return;
	}
	for (const char *end = cgroups_path; end <= prefix && cgroups_path[0] != '-'; end++)
		if (*end == '-' || end == prefix)
			text_addf(path, "/%.*s.slice", (int)(end - cgroups_path), cgroups_path);
	prefix += strlen(".slice:");
	text_addf(path, "/%.*s-%s.scope", (int)(name - prefix), prefix, name + 1);
}

/* An exec, or an orphan in a pod's PID namespace, has its parent outside too. Only the pid file tells them
 * apart. */
static bool is_init(pid_t pid, const char *id)
{
	char bundle[PATH_MAX];
	cleanup_close int dir =
		cri_find_bundle(pid, id, bundle) < 0 ? -1 : file_open(AT_FDCWD, bundle, O_PATH);
	uint64_t written = 0;

	/* CRI-O's, and containerd's. */
	return (file_read_u64(dir, "pidfile", &written) == 0 ||
	        file_read_u64(dir, "init.pid", &written) == 0) &&
	       written == (uint64_t)pid;
}

/* From a member upwards, since a cgroup does not list an init that is exiting and waits for its children. */
static int find_init_above(pid_t member, void *id)
{
	char own[CGROUP_PATH_SIZE], parents[CGROUP_PATH_SIZE];
	pid_t parent;

	if (cgroup_find_named(member, id, own) < 0)
		return 0;
	/* conmon's cgroup has the id in its name too. */
	while ((parent = parent_of(member)) > 0 && cgroup_find_named(parent, id, parents) == 0 &&
	       streq(parents, own))
		member = parent;
	return is_init(member, id) ? member : 0;
}

pid_t cri_find_init(const char *cgroups_path, const char *id)
{
	char buffer[CGROUP_PATH_SIZE];
	struct text path = TEXT(buffer);
	struct cgroup_id own;

	add_cgroup_path(&path, cgroups_path);
	if (!strstr(buffer, id) || cgroup_id_read(AT_FDCWD, "/proc/self/cgroup", &own) < 0)
		return -ESRCH;
	for (unsigned i = 0; i < own.count; i++) {
		uint64_t inode;
		cleanup_close int dir =
			cgroup_path_open(cgroup_dir_controllers(&own, &own.dirs[i]), buffer, &inode);
		pid_t init = dir < 0 ? dir : cgroup_dir_each_pid(dir, find_init_above, (void *)id);

		if (init > 0)
			return init;
	}
	return -ESRCH;
}
