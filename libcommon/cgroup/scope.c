/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/scope.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/parse.h"
#include "cgroup/caller_limits.h"
#include "sys/child.h"
#include "sys/clock.h"

#define SLICE_SUFFIX ".slice"
#define UNIT_NAME_SIZE 256
#define ANSWER_LIMIT_MS (30 * SECOND_MS)
#define ARGUMENTS_MAX 256

/* Then come a count of properties, each with its name, type and value, and a count of other units. */
#define START_UNIT                                                                                           \
	"busctl\ncall\n--\norg.freedesktop.systemd1\n/org/freedesktop/systemd1\n"                            \
	"org.freedesktop.systemd1.Manager\nStartTransientUnit\nssa(sv)a(sa(sv))\n%s\nreplace\n"
#define SET_PROPERTIES "systemctl\nset-property\n--runtime\n--\n%s\n"

const struct cgroup_dir *scope_tracking_dir(const struct cgroup_id *id)
{
	if (access("/run/systemd/system", F_OK) < 0)
		return NULL;
	return cgroup_id_find(id, "name=systemd") ?: cgroup_id_find(id, "");
}

/* Each line is one argument. */
static int run_lines(struct text *lines, struct error *error)
{
	cleanup_arena struct arena arena = { .limit = MIB };
	const char *argv[ARGUMENTS_MAX + 1] = {};
	char *rest = lines->data, *output, path[PATH_MAX];
	sighandler_t before;
	int r;

	for (size_t i = 0; i < ARGUMENTS_MAX && rest && rest[0]; i++)
		argv[i] = strsep(&rest, "\n");
	if (lines->truncated || (rest && rest[0]))
		return fail(error, -E2BIG, "there are too many limits to pass to systemd");
	if (!argv[0] || find_program(argv[0], path, sizeof(path)) < 0)
		return fail(error, -ENOENT, "cannot find %s", lines->data);
	argv[0] = path;
	/* While SIGCHLD is ignored, the program's status would be lost. */
	before = signal(SIGCHLD, SIG_DFL);
	r = program_output(&arena, argv, ANSWER_LIMIT_MS, &output, error);
	signal(SIGCHLD, before);
	return r;
}

/* How much of a path is the system's slices. A user's own systemd has slices too, but below its service. */
static size_t slices_length(const char *path)
{
	const char *end = path;

	while (end[0] && end[1]) {
		const char *next = strchrnul(end + 1, '/'), *dot = memrchr(end, '.', (size_t)(next - end));

		if (!dot || dot + strlen(SLICE_SUFFIX) != next || !skip_prefix(dot, SLICE_SUFFIX))
			break;
		end = next;
	}
	return (size_t)(end - path);
}

/* A slice's name is its parent's and a dash, but for the children of the root. */
static int name_slice(char name[static UNIT_NAME_SIZE], const char *path, const struct limit_levels *levels,
                      struct error *error)
{
	struct text text = text_over(name, UNIT_NAME_SIZE);
	size_t length = slices_length(path);
	const char *parent = memrchr(path, '/', length);

	if (parent)
		text_add_bytes(&text, parent + 1,
		               (size_t)(path + length - parent) - 1 - strlen(SLICE_SUFFIX));
	for (unsigned i = 0; i < levels->count; i++) {
		text_separate(&text, "-");
		text_add(&text, levels->list[i].copy_name);
	}
	text_add(&text, text.length > 0 ? SLICE_SUFFIX : "-" SLICE_SUFFIX);
	return text.truncated ? fail(error, -ENAMETOOLONG, "the name of the slice of %s is too long", path)
	                      : 0;
}

/* Delegation keeps systemd from stopping the scope at its first OOM kill, which is oom_policy's to decide. */
static int request_scope(const char *unit, const char *slice, pid_t holder, struct error *error)
{
	char buffer[2 * KIB];
	struct text lines = TEXT(buffer);

	text_addf(&lines, START_UNIT "6\n", unit);
	text_add(&lines, "Description\ns\nA job of quietus run\n");
	text_addf(&lines, "Slice\ns\n%s\n", slice);
	text_addf(&lines, "PIDs\nau\n1\n%d\n", holder);
	text_addf(&lines, "TasksMax\nt\n%" PRIu64 "\n", UINT64_MAX);
	text_add(&lines, "CollectMode\ns\ninactive-or-failed\n");
	text_add(&lines, "DelegateControllers\nas\n2\nmemory\npids\n");
	text_add(&lines, "0\n");
	return run_lines(&lines, error);
}

static int await_scope(struct scope *scope, const char *unit, bool v2, struct error *error)
{
	for (uint64_t began = now_ms(); now_ms() - began < ANSWER_LIMIT_MS;
	     sleep_ms(backoff_ms(now_ms() - began, 100))) {
		struct cgroup_id id;
		const struct cgroup_dir *dir = cgroup_paths_of(scope->holder, &id) == 0
		                                       ? cgroup_id_find(&id, v2 ? "" : "name=systemd")
		                                       : NULL;

		if (dir && streq(base_name(cgroup_dir_path(&id, dir)), unit)) {
			COPY(scope->path, cgroup_dir_path(&id, dir));
			return 0;
		}
	}
	return fail(error, -ETIMEDOUT, "systemd did not start %s", unit);
}

/* Through systemd, which would undo a write to the cgroup at its next reload. */
static int limit_slice(const char *path, int original, struct error *error)
{
	char buffer[16 * KIB], transient[UNIT_NAME_SIZE + 32];
	const char *slice = base_name(path);
	struct text lines = TEXT(buffer);
	uint64_t inode;
	cleanup_close int copy = cgroup_path_open("", path, &inode);

	/* So that it goes with its last job. This fails if another job has just done the same. */
	FORMAT(transient, "/run/systemd/transient/%s", slice);
	text_addf(&lines, START_UNIT "2\nStopWhenUnneeded\nb\ntrue\n", slice);
	text_add(&lines, "Description\ns\nThe jobs of one caller of quietus run\n0\n");
	if (access(transient, F_OK) < 0)
		run_lines(&lines, NULL);
	if (limits_are_copied(original, copy))
		return 0;
	lines = TEXT(buffer);
	text_addf(&lines, SET_PROPERTIES, slice);
	limits_add_properties(&lines, original);
	return run_lines(&lines, error);
}

static int limit_slices(const struct scope *scope, const struct limit_levels *levels, struct error *error)
{
	char path[CGROUP_PATH_SIZE], *slash;
	int r = 0;

	COPY(path, scope->path);
	for (unsigned i = levels->count; r == 0 && i > 0 && (slash = strrchr(path, '/')); i--) {
		*slash = '\0';
		r = limit_slice(path, levels->list[i - 1].dir, error);
	}
	return r < 0 ? fail(error, r, "cannot give the job its caller's limits: %s", error->text) : 0;
}

int scope_start(struct scope *scope, const char *unit, const char *path, bool v2, struct error *error)
{
	cleanup_levels struct limit_levels levels = {};
	char slice[UNIT_NAME_SIZE];
	int r = v2 ? limit_levels_open(&levels, path, slices_length(path), error) : 0;

	if (r == 0)
		r = name_slice(slice, path, &levels, error);
	if (r < 0)
		return r;
	/* systemd gets a child's pid, because the job's could be another process's by the time it acts. */
	r = child_fork(CHILD_DIES_WITH_PARENT);
	if (r < 0)
		return fail_because(error, r, "cannot start the job's scope");
	if (r == 0)
		for (;;)
			pause();
	scope->holder = r;
	if (request_scope(unit, slice, scope->holder, error) < 0)
		return -ENOLINK;
	r = await_scope(scope, unit, v2, error);
	return r < 0 ? r : limit_slices(scope, &levels, error);
}

int scope_limit_memory(const char *path, uint64_t bytes, struct error *error)
{
	char buffer[2 * UNIT_NAME_SIZE];
	struct text lines = TEXT(buffer);

	text_addf(&lines, SET_PROPERTIES "MemoryMax=%" PRIu64 "\nMemorySwapMax=0\n", base_name(path), bytes);
	return run_lines(&lines, error);
}

void scope_release(struct scope *scope)
{
	/* With SIGCHLD ignored the wait fails, but only once the holder has gone. */
	if (scope->holder > 0 && kill(scope->holder, SIGKILL) == 0)
		waitpid(scope->holder, NULL, 0);
	scope->holder = 0;
}
