/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/usage.h"

#include "base/parse.h"

/* v1 spells "no limit" as the largest count of pages. */
#define UNLIMITED_FROM (UINT64_C(1) << 60)

static uint64_t read_bytes(int dir, const char *name)
{
	uint64_t bytes = 0;

	file_read_u64(dir, name, &bytes);
	return bytes < UNLIMITED_FROM ? bytes : 0;
}

const char *memory_limit_file(bool v2)
{
	return v2 ? "memory.max" : "memory.limit_in_bytes";
}

uint64_t memory_limit_parse(const char *text)
{
	uint64_t bytes = next_number(&text, 10);

	return bytes < UNLIMITED_FROM ? bytes : 0;
}

uint64_t memory_dir_limit(int dir, bool v2)
{
	return read_bytes(dir, memory_limit_file(v2));
}

uint64_t memory_dir_peak(int dir, bool v2)
{
	return read_bytes(dir, v2 ? "memory.peak" : "memory.max_usage_in_bytes");
}

uint64_t cgroup_memory_used(const struct cgroup *cgroup)
{
	return read_bytes(cgroup->dirs[CGROUP_MEMORY],
	                  cgroup->v2[CGROUP_MEMORY] ? "memory.current" : "memory.usage_in_bytes");
}

uint64_t cgroup_memory_stall_us(const struct cgroup *cgroup)
{
	char pressure[256];
	const char *full;

	file_read(cgroup->dirs[CGROUP_UNIFIED], "memory.pressure", pressure, sizeof(pressure));
	full = skip_prefix(strstr(keyed_find(pressure, "full") ?: "", "total=") ?: "", "total=");
	return full ? next_number(&full, 10) : 0;
}
