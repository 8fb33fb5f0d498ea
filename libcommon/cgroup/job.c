/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/job.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "cgroup/caller_limits.h"
#include "cgroup/control.h"
#include "cgroup/devices.h"
#include "cgroup/scope.h"

#define CREATE_ATTEMPTS 5

/* Moves the job into a cgroup that exists, and notes that as its own. */
static int enter(struct job_cgroup *cgroup, const char *controllers, const char *path)
{
	const struct process *process = cgroup->process;
	uint64_t inode = 0;
	cleanup_close int dir = cgroup_path_open(controllers, path, &inode);
	struct stat status;
	int r = dir < 0 ? dir : or_errno(fstat(dir, &status));

	/* The parent may be delegated to a user, who could put a cgroup of their own in its place. */
	if (r == 0 && status.st_uid != geteuid())
		r = -EPERM;
	if (r == 0 && process_is_dead(process))
		r = -ESRCH;
	if (r == 0)
		r = cgroup_dir_move(dir, process->pid);
	return r < 0 ? r : cgroup_id_add(&cgroup->own, controllers, path, inode);
}

/* `parent_path` is "" or "/" for the root. */
static int enter_child(struct job_cgroup *cgroup, const char *controllers, const char *parent_path)
{
	cleanup_close int mount = cgroup_mount_open(controllers);
	char path[CGROUP_PATH_SIZE];
	int r;

	if (!FORMAT(path, "%s/" JOB_CGROUP_PREFIX "%s", streq(parent_path, "/") ? "" : parent_path,
	            cgroup->id))
		return -ENAMETOOLONG;
	r = mount < 0 ? mount : or_errno(mkdirat(mount, path + 1, 0755));
	if (r == 0 && (r = enter(cgroup, controllers, path)) < 0)
		unlinkat(mount, path + 1, AT_REMOVEDIR);
	return r;
}

static int enter_scope(struct job_cgroup *cgroup, const struct cgroup_dir *tracked, struct error *error)
{
	const struct cgroup_id *callers = &cgroup->callers;
	cleanup_scope struct scope scope = {};
	char unit[sizeof(JOB_CGROUP_PREFIX ".scope") + ID_SIZE];
	int r;

	FORMAT(unit, JOB_CGROUP_PREFIX "%s.scope", cgroup->id);
	r = scope_start(&scope, unit, cgroup_dir_path(callers, tracked), cgroup_dir_is_v2(callers, tracked),
	                error);
	if (r < 0)
		return r;
	cgroup->is_scope = true;
	/* The other hierarchies of v1 get children of the caller's cgroups, whose limits then hold. */
	if (cgroup_id_find(callers, "name=systemd"))
		r = enter(cgroup, "name=systemd", scope.path);
	if (r == 0 && cgroup_id_find(callers, ""))
		r = enter(cgroup, "", scope.path);
	return r < 0 ? fail_because(error, r, "cannot move the job to %s", scope.path) : 0;
}

static bool gives_children_memory(const char *path)
{
	uint64_t inode;
	cleanup_close int dir = cgroup_path_open("", path[0] ? path : "/", &inode);
	char controllers[256];

	file_read(dir, "cgroup.subtree_control", controllers, sizeof(controllers));
	return has_word(controllers, " \n", "memory");
}

/* The nearest cgroup on this v2 path whose children have memory accounting, or else the path itself. */
static void find_base(char base[static CGROUP_PATH_SIZE], const char *path)
{
	string_copy(base, CGROUP_PATH_SIZE, path[1] ? path : "");
	for (char *slash; !gives_children_memory(base); *slash = '\0')
		if (!(slash = strrchr(base, '/'))) {
			string_copy(base, CGROUP_PATH_SIZE, path[1] ? path : "");
			return;
		}
}

static int make_copy(const char *path, int original)
{
	cleanup_close int mount = cgroup_mount_open(""), copy = -1;
	char controllers[256], change[32] = "+";
	const char *cursor = controllers;

	if (mkdirat(mount, path + 1, 0755) < 0 && errno != EEXIST)
		return last_error();
	copy = subdir_open(mount, path + 1);
	if (copy < 0)
		return copy;
	file_read(copy, "cgroup.controllers", controllers, sizeof(controllers));
	while (next_word(&cursor, " \n", change + 1, sizeof(change) - 1))
		file_write(copy, "cgroup.subtree_control", change);
	return limits_copy(original, copy);
}

static int enter_below_copies(struct job_cgroup *cgroup, const char *base, const struct limit_levels *levels)
{
	char path[CGROUP_PATH_SIZE];
	struct text text = TEXT(path);
	int r = 0;

	text_add(&text, base);
	for (unsigned i = 0; r == 0 && i < levels->count; i++) {
		text_addf(&text, "/%s", levels->list[i].copy_name);
		r = text.truncated ? -ENAMETOOLONG : make_copy(path, levels->list[i].dir);
	}
	if (r == 0)
		r = enter_child(cgroup, "", path);
	if (r < 0)
		cgroup_remove_copies(path);
	return r;
}

/* For v2 without systemd. */
static int enter_beside(struct job_cgroup *cgroup, const char *callers_path, struct error *error)
{
	cleanup_levels struct limit_levels levels = {};
	char base[CGROUP_PATH_SIZE];
	int r;

	find_base(base, callers_path);
	r = limit_levels_open(&levels, callers_path, strlen(base), error);
	if (r < 0)
		return r;
	/* The caller's last job removes the copies as it ends, which may be just now. */
	for (int attempt = 0; attempt < CREATE_ATTEMPTS; attempt++)
		if (!cgroup_error_means_gone(r = enter_below_copies(cgroup, base, &levels)))
			break;
	return r < 0 ? fail_because(error, r, "cannot make a cgroup for the job in %s/", base) : 0;
}

/* With use_hierarchy off, a child in v1's memory hierarchy would escape its parent's limit. */
static bool is_flat(const struct cgroup_id *id, const struct cgroup_dir *dir)
{
	cleanup_close int fd = cgroup_dir_open(id, dir);
	uint64_t hierarchical = 1;

	file_read_u64(fd, "memory.use_hierarchy", &hierarchical);
	return !hierarchical;
}

/* The other controllers are left alone, since a child cgroup changes how the job is scheduled. */
static int enter_children(struct job_cgroup *cgroup, struct error *error)
{
	static const char wanted[][8] = { "freezer", "pids", "memory", "devices", "" };
	const struct cgroup_id *callers = &cgroup->callers;

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		const struct cgroup_dir *dir = cgroup_id_find(callers, wanted[i]);
		int r;

		if (!dir || cgroup_id_find(&cgroup->own, wanted[i]) || is_flat(callers, dir))
			continue;
		/* On a hybrid host Podman moves conmon in v1 alone, and the job must not keep it in v2. */
		if (cgroup_dir_is_v2(callers, dir) && dir != cgroup_id_role(callers, CGROUP_MEMBERS))
			continue;
		r = enter_child(cgroup, cgroup_dir_controllers(callers, dir), cgroup_dir_path(callers, dir));
		if (r < 0 && dir == cgroup_id_role(callers, CGROUP_MEMBERS))
			return fail_because(error, r, "cannot make a cgroup for the job in %s",
			                    cgroup_dir_path(callers, dir));
	}
	return 0;
}

static int place(struct job_cgroup *cgroup, struct error *error)
{
	const struct cgroup_dir *memory = cgroup_id_role(&cgroup->callers, CGROUP_MEMORY);
	const struct cgroup_dir *tracked = scope_tracking_dir(&cgroup->callers);
	bool nested = cgroup->nested;
	int r = 0;

	if (!nested && tracked)
		r = enter_scope(cgroup, tracked, error);
	if (r == -ENOLINK) {
		cgroup->scope_error = *error;
		r = 0;
	}
	if (r == 0 && !nested && cgroup->own.count == 0 && memory &&
	    cgroup_dir_is_v2(&cgroup->callers, memory))
		r = enter_beside(cgroup, cgroup_dir_path(&cgroup->callers, memory), error);
	return r < 0 ? r : enter_children(cgroup, error);
}

static int keep_callers_programs(const struct job_cgroup *cgroup, struct error *error)
{
	const struct cgroup_dir *callers = cgroup_id_find(&cgroup->callers, "");
	const struct cgroup_dir *own = cgroup_id_find(&cgroup->own, "");
	cleanup_close int from = -1, to = -1;
	int r;

	if (!callers || !own)
		return 0;
	from = cgroup_dir_open(&cgroup->callers, callers);
	to = cgroup_dir_open(&cgroup->own, own);
	r = from < 0 || to < 0 ? MIN(from, to) : cgroup_copy_programs(from, to);
	return r < 0 ? fail_because(error, r, "cannot give the job its caller's device and network rules")
	             : 0;
}

int job_cgroup_create(struct job_cgroup *cgroup, struct error *error)
{
	int r = cgroup_id_of(cgroup->process->pid, &cgroup->callers);

	if (r == 0 && !cgroup_id_role(&cgroup->callers, CGROUP_MEMBERS))
		r = -ENOENT;
	if (r < 0)
		return fail_because(error, r, "cannot find the cgroup of process %d", cgroup->process->pid);
	r = place(cgroup, error);
	return r < 0 ? r : keep_callers_programs(cgroup, error);
}

/* It gets no swap beyond that, or a leak would fill the host's before it ended the job. */
int job_cgroup_limit_memory(const struct job_cgroup *cgroup, uint64_t bytes, struct error *error)
{
	const struct cgroup_dir *memory = cgroup_id_role(&cgroup->own, CGROUP_MEMORY);
	cleanup_close int dir = memory ? cgroup_dir_open(&cgroup->own, memory) : -1;
	bool v2 = memory && cgroup_dir_is_v2(&cgroup->own, memory);
	char value[24];
	int r;

	FORMAT(value, "%" PRIu64, bytes);
	r = dir < 0 ? -ENOENT : file_write(dir, v2 ? "memory.max" : "memory.limit_in_bytes", value);
	if (r == -ENOENT)
		return fail(error, r, "cannot limit the job's memory: its cgroup has no memory controller");
	if (r < 0)
		return fail_because(error, r, "cannot limit the job's memory");
	if (v2)
		file_write(dir, "memory.swap.max", "0");
	else if (file_write(dir, "memory.memsw.limit_in_bytes", value) < 0)
		file_write(dir, "memory.swappiness", "0");
	return v2 && cgroup->is_scope
	               ? scope_limit_memory(cgroup_dir_path(&cgroup->own, memory), bytes, error)
	               : 0;
}

void job_cgroup_undo(struct job_cgroup *cgroup)
{
	const struct cgroup_id *own = &cgroup->own;

	for (unsigned i = 0; i < own->count && !process_is_dead(cgroup->process); i++) {
		const struct cgroup_dir *before =
			cgroup_id_find(&cgroup->callers, cgroup_dir_controllers(own, &own->dirs[i]));
		cleanup_close int dir = before ? cgroup_dir_open(&cgroup->callers, before) : -1;

		cgroup_dir_move(dir, cgroup->process->pid);
	}
	cgroup_remove(own);
}
