/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/cgroup.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cgroup/control.h"
#include "sys/clock.h"

#define OWN_NAME "quietus-watchers"
#define SCOPE_PATH "/system.slice/" WATCHERS_SCOPE
#define ENTRY_ATTEMPTS 3
#define SCOPE_STARTS_MAX 3

/* The highest cgroup on this path that the caller may write: the root, or a user's delegated subtree. */
static int open_top(const char *controllers, const char *path)
{
	char prefix[CGROUP_PATH_SIZE];
	uint64_t inode;

	for (const char *end = path + 1; end; end = *end ? strchr(end + 1, '/') : NULL) {
		cleanup_close int dir = -1;

		FORMAT(prefix, "%.*s", (int)(end - path), path);
		dir = cgroup_path_open(controllers, prefix, &inode);
		if (dir >= 0 && faccessat(dir, "cgroup.procs", W_OK, 0) == 0)
			return take_fd(&dir);
	}
	return -EACCES;
}

static int join_scope(const char *controllers, pid_t pid)
{
	uint64_t inode;
	cleanup_close int scope = cgroup_path_open(controllers, SCOPE_PATH, &inode);

	return scope < 0 ? scope : cgroup_dir_move(scope, pid);
}

/* False if systemd has no such scope at the moment. */
static bool join_watchers_scope(pid_t pid)
{
	struct stat unit;

	/* A cgroup can outlast its unit. This link cannot. */
	if (pid <= 0 || lstat("/run/systemd/units/invocation:" WATCHERS_SCOPE, &unit) < 0)
		return false;
	return (join_scope("", pid) == 0) + (join_scope("name=systemd", pid) == 0) > 0;
}

static void enter(const struct cgroup_id *id, const struct cgroup_dir *dir, pid_t pid)
{
	const char *path = cgroup_dir_path(id, dir);
	bool tracks_services =
		cgroup_dir_is_v2(id, dir) || streq(cgroup_dir_controllers(id, dir), "name=systemd");
	cleanup_close int top = -1;

	if (has_suffix(path, "/" OWN_NAME) || streq(path, SCOPE_PATH) ||
	    (!tracks_services && streq(path, "/")))
		return;
	top = open_top(cgroup_dir_controllers(id, dir), path);
	/* The other hierarchies only limit, and their roots have no limits. */
	if (!tracks_services) {
		cgroup_dir_move(top, pid);
		return;
	}
	/* A watcher that leaves can remove it between the two steps. */
	for (int attempt = 0; top >= 0 && attempt < ENTRY_ATTEMPTS; attempt++) {
		cleanup_close int own = subdir_ensure(top, OWN_NAME);

		if (!cgroup_error_means_gone(own < 0 ? own : cgroup_dir_move(own, pid)))
			return;
	}
}

void watcher_cgroup_enter(pid_t pid)
{
	struct cgroup_id id;

	join_watchers_scope(pid);
	if (pid > 0 && cgroup_id_of(pid, &id) == 0)
		for (unsigned i = 0; i < id.count; i++)
			enter(&id, &id.dirs[i], pid);
}

/* Returns the end of a pipe that keeps the new scope alive for as long as it is open. */
static int start_scope(const struct host *host)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	launcher_run(&host->scope, ends[0], -1);
	close(ends[0]);
	return ends[1];
}

bool watcher_cgroup_move(struct host *host, bool (*pass_time)(void *context, uint64_t ms), void *context)
{
	cleanup_close int scope = -1;
	uint64_t began = now_ms();

	for (int starts = 0; host->scope.fd >= 0 && !join_watchers_scope(getpid());) {
		/* systemd refuses while the last scope of that name is still on its way out. */
		if (scope < 0 || poll(&(struct pollfd){ scope }, 1, 0) > 0) {
			close_fd(&scope);
			scope = starts++ < SCOPE_STARTS_MAX ? start_scope(host) : -1;
		}
		if (scope < 0 || now_ms() - began > SCOPE_START_LIMIT_MS)
			break;
		if (pass_time(context, MAX(backoff_ms(now_ms() - began, 500), 10)))
			return true;
	}
	launcher_close(&host->scope);
	watcher_cgroup_enter(getpid());
	return false;
}

void watcher_cgroup_leave(pid_t companion)
{
	struct cgroup_id id;

	if (cgroup_id_of(getpid(), &id) < 0)
		return;
	for (unsigned i = 0; i < id.count; i++)
		if (has_suffix(cgroup_dir_path(&id, &id.dirs[i]), "/" OWN_NAME)) {
			cleanup_close int own = cgroup_dir_open(&id, &id.dirs[i]),
					  top = subdir_open(own, "..");

			if (cgroup_dir_move(top, getpid()) == 0 && companion > 0)
				cgroup_dir_move(top, companion);
		}
}

void watcher_cgroup_tidy(void)
{
	struct cgroup_id id;

	if (cgroup_id_of(getpid(), &id) < 0)
		return;
	for (unsigned i = 0; i < id.count; i++) {
		cleanup_close int top =
			open_top(cgroup_dir_controllers(&id, &id.dirs[i]), cgroup_dir_path(&id, &id.dirs[i]));

		unlinkat(top, OWN_NAME, AT_REMOVEDIR);
	}
}
