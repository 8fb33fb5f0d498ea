/* SPDX-License-Identifier: Apache-2.0 */
/* The readers of /proc, the cgroup files and the kernel's log, in all of which a container can put names. */
#include <sys/mman.h>

#include "base/parse.h"
#include "fuzz.h"
#include "gpu/devices/xid.h"
#include "oom/kernel_report.h"
#include "sys/mounts.h"

static void try_task(const char *text, int fd)
{
	struct task_status status;
	struct task_stat stat;
	char value[16];
	uint64_t number;

	task_status_parse(fd, &status);
	require(status.parent >= 0 && status.tracer >= 0);
	task_stat_parse(text, &stat);
	keyed_u64(text, "oom_kill", &number);
	if (keyed_string(text, "Name", value, sizeof(value)) >= 0)
		require(is_terminated(value));
}

static void try_cgroups(int fd)
{
	struct cgroup_id id;

	if (cgroup_id_parse(fd, &id) < 0)
		return;
	require(id.count <= CGROUP_DIRS_MAX && id.strings_length <= sizeof(id.strings));
	for (unsigned i = 0; i < id.count; i++) {
		const char *path = cgroup_dir_path(&id, &id.dirs[i]);

		require(strlen(cgroup_dir_controllers(&id, &id.dirs[i])) < CGROUP_CONTROLLERS_SIZE &&
		        strlen(path) < CGROUP_PATH_SIZE);
		require(path_is_within(path, path));
	}
	for (enum cgroup_role role = 0; role < CGROUP_ROLES; role++)
		cgroup_id_role(&id, role);
}

static void try_lines(struct arena *arena, char *text)
{
	struct mount_entry mount;
	struct oom_log log = { .path = "/docker/web", .init = 42 };
	struct xid xid;
	unsigned count = 0;

	for (const char *line; (line = strsep(&text, "\n")); count++) {
		if (mount_entry_parse(terminated(arena, line, strlen(line)), &mount) == 0)
			require(strlen(mount.point) + strlen(mount.type) + strlen(mount.source) <
			        strlen(line));
		oom_log_parse(&log, terminated(arena, line, strlen(line)));
		if (xid_parse(terminated(arena, line, strlen(line)), &xid))
			require(xid.pid >= 0 && is_terminated(xid.comm) && xid.slot[0] &&
			        !xid.slot[strspn(xid.slot, "0123456789abcdef:")]);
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
	char *text = terminated(&arena, data, size);
	cleanup_close int fd = memfd_create("input", 0);

	require(pwrite(fd, data, size, 0) == (ssize_t)size);
	try_task(text, fd);
	lseek(fd, 0, SEEK_SET);
	try_printing(text);
	try_cgroups(fd);
	try_lines(&arena, text);
	return 0;
}
