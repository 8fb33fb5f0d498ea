/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/control.h"

#include "base/parse.h"
#include "base/text.h"

/* A cgroup setting that can delay a kill: how to detect it, and how to clear it. */
struct obstacle {
	char read_from[24], blocking[24], harmless[4], write_to[24], remedy[8];
};

/* Indexed by "is it v2". */
static const struct obstacle freezers[2] = {
	{ "freezer.self_freezing", "1", "0", "freezer.state", "THAWED" },
	{ "cgroup.freeze", "1", "0", "cgroup.freeze", "0" },
};
static const struct obstacle quotas[2] = {
	{ "cpu.cfs_quota_us", "", "-1", "cpu.cfs_quota_us", "-1" },
	{ "cpu.max", "", "max", "cpu.max", "max" },
};
static const struct obstacle disabled_oom_killer = { "memory.oom_control", "oom_kill_disable 1", "0",
	                                             "memory.oom_control", "0" };

static bool stands_in(int dir, const struct obstacle *obstacle)
{
	char value[64];

	return file_read(dir, obstacle->read_from, value, sizeof(value)) > 0 &&
	       skip_prefix(value, obstacle->blocking) && !skip_prefix(value, obstacle->harmless);
}

struct clearing {
	const struct obstacle *obstacle;
	bool changed;
};

static int clear_dir(int dir, void *context)
{
	struct clearing *clearing = context;
	const struct obstacle *obstacle = clearing->obstacle;

	if (stands_in(dir, obstacle) && file_write(dir, obstacle->write_to, obstacle->remedy) == 0)
		clearing->changed = true;
	return 0;
}

static bool clear(int dir, const struct obstacle *obstacle)
{
	struct clearing clearing = { obstacle, false };

	cgroup_walk(dir, clear_dir, &clearing);
	return clearing.changed;
}

int cgroup_kill(const struct cgroup *cgroup)
{
	return cgroup->kill < 0 ? -ENOSYS : write_all(cgroup->kill, "1", 1);
}

int cgroup_freeze(const struct cgroup *cgroup)
{
	bool v2 = cgroup->v2[CGROUP_FREEZER];

	return file_write(cgroup->dirs[CGROUP_FREEZER], freezers[v2].write_to, v2 ? "1" : "FROZEN");
}

bool cgroup_is_frozen(const struct cgroup *cgroup)
{
	bool v2 = cgroup->v2[CGROUP_FREEZER];
	char state[256];

	file_read(cgroup->dirs[CGROUP_FREEZER], v2 ? "cgroup.events" : "freezer.state", state, sizeof(state));
	return strstr(state, v2 ? "frozen 1" : "FROZEN");
}

bool cgroup_thaw(const struct cgroup *cgroup)
{
	bool v2 = cgroup->v2[CGROUP_FREEZER];
	bool changed = clear(cgroup->dirs[CGROUP_FREEZER], &freezers[v2]);

	/* A hybrid host has both freezers. */
	return (!v2 && clear(cgroup->dirs[CGROUP_UNIFIED], &freezers[true])) || changed;
}

bool cgroup_lift_cpu_quota(const struct cgroup *cgroup)
{
	return clear(cgroup->dirs[CGROUP_CPU], &quotas[cgroup->v2[CGROUP_CPU]]);
}

bool cgroup_enable_oom_killer(const struct cgroup *cgroup)
{
	return !cgroup->v2[CGROUP_MEMORY] && clear(cgroup->dirs[CGROUP_MEMORY], &disabled_oom_killer);
}

bool cgroup_dir_freezes(int dir, bool v2)
{
	return stands_in(dir, &freezers[v2]);
}

uint64_t cgroup_dir_throttled_periods(int dir, bool v2)
{
	uint64_t periods = 0;
	char stat[512];

	if (!stands_in(dir, &quotas[v2]))
		return NEVER;
	file_read(dir, "cpu.stat", stat, sizeof(stat));
	keyed_u64(stat, "nr_throttled", &periods);
	return periods;
}

int cgroup_dir_move(int dir, pid_t pid)
{
	char number[16];

	FORMAT(number, "%d", pid);
	return file_write(dir, "cgroup.procs", number);
}
