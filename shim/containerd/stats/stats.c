/* SPDX-License-Identifier: Apache-2.0 */
#include "stats/stats.h"

#include "stats/fill.h"

/* Beside v1, a v2 hierarchy has no controllers worth reading. */
static bool has_v1(const struct cgroup_id *cgroup)
{
	for (unsigned i = 0; i < cgroup->count; i++)
		if (!cgroup_dir_is_v2(&cgroup->dirs[i]) && !skip_prefix(cgroup->dirs[i].controllers, "name="))
			return true;
	return false;
}

int stats_open_controller(const struct cgroup_id *cgroup, const char *controller)
{
	const struct cgroup_dir *dir = cgroup_id_find(cgroup, controller);

	return dir ? cgroup_dir_open(cgroup, dir) : -ENOENT;
}

int stats_collect(struct scratch *scratch, const struct cgroup_id *cgroup, Api__Any *ret)
{
	bool v1 = has_v1(cgroup);
	const void *metrics =
		v1 ? stats_read_v1(&scratch->arena, cgroup) : stats_read_v2(&scratch->arena, cgroup);

	if (scratch->arena.exhausted)
		return -ENOMEM;
	ret->type_url = v1 ? "io.containerd.cgroups.v1.Metrics" : "io.containerd.cgroups.v2.Metrics";
	return message_pack(scratch, metrics, &ret->value);
}

uint64_t stats_oom_kills(const struct cgroup_id *cgroup)
{
	bool v1 = has_v1(cgroup);
	cleanup_close int dir = stats_open_controller(cgroup, v1 ? "memory" : "");
	Api__MemoryEvents events = API__MEMORY_EVENTS__INIT;

	fill_from_keys(&events, dir, v1 ? "memory.oom_control" : "memory.events");
	return events.oom_kill;
}
