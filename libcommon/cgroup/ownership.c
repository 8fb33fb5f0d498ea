/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/ownership.h"

#include <ctype.h>

#include "base/text.h"
#include "cgroup/members.h"

#define ANCESTRY_MAX 256

struct foreign_search {
	pid_t init, foreign;
};

static int find_foreign(pid_t pid, void *context)
{
	struct foreign_search *search = context;
	struct task_status status = { .parent = pid };
	char path[32];

	/* A restored container starts with all of its processes, so descendants count. */
	for (int generation = 0; generation < ANCESTRY_MAX && status.parent > 0; generation++) {
		pid_t ancestor = status.parent;
		int r;

		if (ancestor == search->init)
			return 0;
		FORMAT(path, "/proc/%d", ancestor);
		r = task_status_read(AT_FDCWD, path, &status);
		if (r < 0 && r != -ENOENT && r != -ESRCH)
			return r;
		if (r < 0 && ancestor == pid)
			return 0;
		/* If an ancestor has just exited, the process has been reparented. */
		if (r < 0)
			status.parent = pid;
	}
	search->foreign = pid;
	return 1;
}

bool cgroup_has_payload(const char *path)
{
	return has_suffix(path, ".scope");
}

static bool is_root_or_callers(const struct cgroup_id *callers, const char *controllers, const char *path)
{
	const struct cgroup_dir *caller = cgroup_id_find(callers, controllers);

	return streq(path, "/") || (caller && path_is_within(cgroup_dir_path(callers, caller), path));
}

static int check_dir(const struct cgroup_id *all, const struct cgroup_dir *dir,
                     const struct cgroup_id *callers, struct foreign_search *search, struct cgroup_id *owned)
{
	const char *controllers = cgroup_dir_controllers(all, dir);
	cleanup_close int fd = -1;
	char path[CGROUP_PATH_SIZE];
	uint64_t inode = 0;
	int r;

	COPY(path, cgroup_dir_path(all, dir));
	if (has_suffix(path, ".scope/" CGROUP_PAYLOAD))
		path[strlen(path) - strlen("/" CGROUP_PAYLOAD)] = '\0';
	if (is_root_or_callers(callers, controllers, path))
		return 0;
	fd = cgroup_path_open(controllers, path, &inode);
	r = fd < 0 ? fd : cgroup_dir_each_pid(fd, find_foreign, search);
	if (r != 0)
		return r > 0 || r == -ENOENT ? 0 : r;
	return cgroup_id_add(owned, controllers, path, inode);
}

int cgroup_check_ownership(pid_t init, struct cgroup_id *ret, struct error *error)
{
	struct foreign_search search = { .init = init };
	const struct cgroup_dir *members;
	struct cgroup_id all, callers;
	char comm[COMM_SIZE];
	int r = cgroup_paths_of(init, &all);

	if (r == 0)
		r = cgroup_id_read(AT_FDCWD, "/proc/self/cgroup", &callers);
	ret->count = 0;
	ret->strings_length = 0;
	for (unsigned i = 0; r == 0 && i < all.count; i++)
		r = check_dir(&all, &all.dirs[i], &callers, &search, ret);
	if (r < 0)
		return fail_because(error, r, "cannot read the cgroups of process %d", init);
	if (cgroup_id_role(ret, CGROUP_MEMBERS))
		return 0;

	members = cgroup_id_role(&all, CGROUP_MEMBERS);
	if (!members || !search.foreign || cgroup_id_of(init, ret) < 0)
		return fail(error, -EPERM,
		            "it has no cgroup of its own: %s is a root cgroup or the runtime's",
		            members ? cgroup_dir_path(&all, members) : "/");
	proc_read_comm(search.foreign, comm);
	return fail(error, -EEXIST, "its cgroup %s also holds process %d (%s)",
	            cgroup_dir_path(&all, members), search.foreign, comm);
}

/* The end of the first component of an absolute path that has this word, or NULL. */
static const char *after_name(const char *path, const char *word)
{
	for (const char *at = path; *at && (at = strstr(at + 1, word));)
		if (!isalnum((unsigned char)at[-1]) && !isalnum((unsigned char)at[strlen(word)]))
			return strchrnul(at, '/');
	return NULL;
}

int cgroup_find_named(pid_t init, const char *id, char ret[static CGROUP_PATH_SIZE])
{
	struct cgroup_id all;
	int r = cgroup_paths_of(init, &all);

	/* Any hierarchy will do, since v1 shows a process that is exiting in the root. */
	for (unsigned i = 0; r == 0 && id[0] && i < all.count; i++) {
		const char *path = cgroup_dir_path(&all, &all.dirs[i]), *end = after_name(path, id);
		struct text text = text_over(ret, CGROUP_PATH_SIZE);

		if (end) {
			text_addf(&text, "%.*s", (int)(end - path), path);
			return 0;
		}
	}
	return r ?: -ENOENT;
}

int cgroup_check_name(pid_t init, const char *id, struct cgroup_id *ret, struct error *error)
{
	char path[CGROUP_PATH_SIZE];
	struct cgroup_id callers;
	int r = cgroup_find_named(init, id, path);

	if (r == 0)
		r = cgroup_id_read(AT_FDCWD, "/proc/self/cgroup", &callers);
	ret->count = 0;
	ret->strings_length = 0;
	/* A runtime uses one path in every hierarchy. */
	for (unsigned i = 0; r == 0 && i < callers.count; i++) {
		const char *controllers = cgroup_dir_controllers(&callers, &callers.dirs[i]);
		uint64_t inode = 0;
		cleanup_close int fd = cgroup_path_open(controllers, path, &inode);

		if (fd < 0)
			r = fd == -ENOENT ? 0 : fd;
		else if (!is_root_or_callers(&callers, controllers, path))
			r = cgroup_id_add(ret, controllers, path, inode);
	}
	if (r < 0)
		return fail_because(error, r, "cannot find the cgroup of process %d", init);
	if (!cgroup_id_role(ret, CGROUP_MEMBERS))
		return fail(error, -EPERM, "its cgroup %s is gone, or holds quietus itself", path);
	return 0;
}
