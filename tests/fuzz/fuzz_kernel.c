/* SPDX-License-Identifier: Apache-2.0 */
/* The readers of /proc, the cgroup files and the kernel's log, in all of which a container can put names. */
#include "base/parse.h"
#include "cgroup/oom_log.h"
#include "fuzz.h"
#include "lifecycle/task_mounts.h"

static void try_task(const char *text)
{
	struct task_status status;
	struct task_stat stat;
	char value[16];
	uint64_t number;

	task_status_parse(text, &status);
	require(status.parent >= 0 && status.tracer >= 0);
	task_stat_parse(text, &stat);
	keyed_u64(text, "oom_kill", &number);
	if (keyed_string(text, "Name", value, sizeof(value)) >= 0)
		require(is_terminated(value));
}

static void try_cgroups(char *text)
{
	struct cgroup_id id;

	if (cgroup_id_parse(text, &id) < 0)
		return;
	require(id.count <= CGROUP_DIRS_MAX && id.paths_length <= sizeof(id.paths));
	for (unsigned i = 0; i < id.count; i++) {
		const char *path = cgroup_dir_path(&id, &id.dirs[i]);

		require(is_terminated(id.dirs[i].controllers) && strlen(path) < CGROUP_PATH_SIZE);
		require(cgroup_path_within(path, path));
	}
	for (enum cgroup_role role = 0; role < CGROUP_ROLES; role++)
		cgroup_id_role(&id, role);
}

static void try_lines(struct arena *arena, char *text)
{
	struct mount_entry mount;
	struct oom_log log;
	unsigned count = 0;

	oom_log_init(&log, "/docker/web", 42);
	for (const char *line; (line = strsep(&text, "\n")); count++) {
		char *alone = terminated(arena, line, strlen(line));

		if (mount_entry_parse(alone, &mount) == 0)
			require(is_terminated(mount.point) && is_terminated(mount.type) &&
			        is_terminated(mount.source));
		oom_log_parse(&log, alone);
	}
	require(log.kills + log.unplaced <= count && is_terminated(log.victim));
}

static void try_printing(const char *text)
{
	char buffer[64];
	struct text printable = TEXT(buffer);

	text_add_printable(&printable, text);
	require(is_printable(buffer));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	char *text = terminated(&arena, data, size), *cgroups = terminated(&arena, data, size);

	try_task(text);
	try_printing(text);
	try_cgroups(cgroups);
	try_lines(&arena, text);
	return 0;
}
