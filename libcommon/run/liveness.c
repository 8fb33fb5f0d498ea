/* SPDX-License-Identifier: Apache-2.0 */
#include "run/liveness.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cgroup/members.h"
#include "run/live.h"

#define LINKS "cgroups"
#define LINK_NAME_SIZE 24

/* Each is a symbolic link, named for the cgroup's inode, whose target reads "TOKEN/ID". */
static int open_links(const struct store *store, const struct cgroup_id *cgroup, bool create,
                      char name[static LINK_NAME_SIZE])
{
	const struct cgroup_dir *members = cgroup_id_role(cgroup, CGROUP_MEMBERS);

	string_format(name, LINK_NAME_SIZE, "%" PRIu64, members ? members->inode : 0);
	return members ? (create ? store_ensure : store_open)(store, STORE_RUN, LINKS) : -ENOENT;
}

static int read_owner(int dir, const char *name, struct run *ret)
{
	char target[sizeof(*ret)];
	int length = dir < 0 ? dir : link_read(dir, name, target, sizeof(target));

	if (length < 0)
		return length;
	if (length <= TOKEN_SIZE)
		return -EBADMSG;
	COPY(ret->token, target);
	COPY(ret->id, target + TOKEN_SIZE);
	return token_is_valid(ret->token) && id_is_valid(ret->id) ? 0 : -EBADMSG;
}

int cgroup_owner_get(const struct store *store, const struct cgroup_id *cgroup, struct run *ret)
{
	char name[LINK_NAME_SIZE];
	cleanup_close int dir = open_links(store, cgroup, false, name);

	return read_owner(dir, name, ret);
}

int cgroup_owner_set(const struct store *store, const struct cgroup_id *cgroup, const struct run *run)
{
	char name[LINK_NAME_SIZE], target[sizeof(*run)];
	cleanup_close int dir = open_links(store, cgroup, true, name);

	if (dir < 0)
		return dir;
	FORMAT(target, "%s/%s", run->token, run->id);
	return link_replace(dir, name, target);
}

bool cgroup_owner_changed(const struct store *store, const struct cgroup_id *cgroup, const struct run *run)
{
	struct run owner;

	return cgroup_owner_get(store, cgroup, &owner) == 0 && !streq(owner.token, run->token);
}

void cgroup_owner_clear(const struct store *store, const struct cgroup_id *cgroup, const struct run *run)
{
	char name[LINK_NAME_SIZE];
	cleanup_close int dir = open_links(store, cgroup, false, name);
	struct run owner;

	if (read_owner(dir, name, &owner) == 0 && streq(owner.token, run->token))
		unlinkat(dir, name, 0);
}

static int has_inode(int dir, void *inode)
{
	struct stat status;

	return fstat(dir, &status) < 0 || status.st_ino == *(const uint64_t *)inode;
}

static bool cgroup_is_gone(const char *name)
{
	cleanup_close int mount = -1, top = -1;
	const struct cgroup_dir *members;
	struct cgroup_id own;
	uint64_t inode;

	if (parse_u64(name, &inode) < 0)
		return true;
	if (cgroup_id_of(getpid(), &own) < 0 || !(members = cgroup_id_role(&own, CGROUP_MEMBERS)))
		return false;
	mount = cgroup_mount_open(cgroup_dir_controllers(&own, members));
	top = subdir_open(mount, ".");
	return top >= 0 && cgroup_walk(top, has_inode, &inode) <= 0;
}

void cgroup_owner_tidy(const struct store *store)
{
	cleanup_dir struct dir links = { .fd = store_open(store, STORE_RUN, LINKS) };
	struct run owner;

	remove_unfinished_files(links.fd);
	for (const char *name; (name = dir_next(&links));) {
		int r = name[0] == '.' ? -ENOENT : read_owner(links.fd, name, &owner);

		/* A run has its link before its record, and can wait long for GPUs in between. */
		if (r == -EBADMSG || r == -EINVAL ||
		    (r == 0 && !live_exists(store, &owner) && cgroup_is_gone(name)))
			unlinkat(links.fd, name, 0);
	}
}

int run_processes_open(struct run_processes *processes, const struct store *store, const struct run *run,
                       const char *boot_id, const struct process_id *init, const struct cgroup_id *cgroup)
{
	static const struct cgroup_id no_cgroup;
	bool rebooted = boot_is_earlier(boot_id);
	int r;

	*processes = (struct run_processes){ store, run, PROCESS_NONE };
	r = cgroup_open(&processes->cgroup, rebooted ? &no_cgroup : cgroup);
	if (r == 0 && !rebooted)
		r = process_open(&processes->init, init);
	return r == -ESRCH ? 0 : r;
}

void run_processes_close(struct run_processes *processes)
{
	process_close(&processes->init);
	cgroup_close(&processes->cgroup);
}

enum liveness run_processes_liveness(const struct run_processes *processes)
{
	if (!process_is_dead(&processes->init))
		return RUN_ALIVE;
	/* In this order: a later run becomes the owner before its workload starts in the cgroup. */
	if (cgroup_is_populated(&processes->cgroup) &&
	    !cgroup_owner_changed(processes->store, processes->cgroup.id, processes->run))
		return RUN_ORPHANED;
	return RUN_GONE;
}

enum liveness run_liveness(const struct store *store, const struct run *run, const char *boot_id,
                           const struct process_id *init, const struct cgroup_id *cgroup)
{
	struct run_processes processes;
	int r = run_processes_open(&processes, store, run, boot_id, init, cgroup);
	enum liveness liveness = r < 0 ? RUN_ALIVE : run_processes_liveness(&processes);

	run_processes_close(&processes);
	return liveness;
}
