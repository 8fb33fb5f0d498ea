/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/stat.h"

#include "base/parse.h"

/* No sum of figures below this overflows, and no machine has as much. */
#define BYTES_MAX (UINT64_C(1) << 56)

void memory_stat_parse(struct memory_stat *stat, const char *lines)
{
	static const struct {
		char key[15];
		uint8_t offset;
	} figures[] = {
		{ "anon", offsetof(struct memory_stat, anon) },
		{ "total_rss", offsetof(struct memory_stat, anon) },
		{ "file", offsetof(struct memory_stat, cache) },
		{ "total_cache", offsetof(struct memory_stat, cache) },
		{ "shmem", offsetof(struct memory_stat, shmem) },
		{ "total_shmem", offsetof(struct memory_stat, shmem) },
		{ "sock", offsetof(struct memory_stat, sockets) },
		{ "kernel", offsetof(struct memory_stat, kernel) },
		{ "total_swap", offsetof(struct memory_stat, swap) },
		{ "swapcached", offsetof(struct memory_stat, swap_cached) },
	};
	static const char parts[][16] = { "kernel_stack", "pagetables", "percpu", "slab" };
	uint64_t bytes;

	/* v1 gives the cgroup's own figures first, and then the totals. */
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		if (keyed_u64(lines, figures[i].key, &bytes) >= 0)
			*(uint64_t *)(void *)((char *)stat + figures[i].offset) = MIN(bytes, BYTES_MAX);
	for (size_t i = 0; stat->kernel == 0 && i < ARRAY_SIZE(parts); i++)
		if (keyed_u64(lines, parts[i], &bytes) >= 0)
			stat->kernel_parts = MIN(stat->kernel_parts + MIN(bytes, BYTES_MAX), BYTES_MAX);
}

struct memory_use memory_stat_divide(const struct memory_stat *stat)
{
	return (struct memory_use){
		.anon_bytes = stat->anon,
		.shmem_bytes = stat->shmem,
		.file_bytes = stat->cache - MIN(stat->cache, stat->shmem),
		.kernel_bytes = (stat->kernel ?: stat->kernel_parts) + stat->sockets,
		/* A page that is in both places counts as memory. */
		.swap_bytes = stat->swap - MIN(stat->swap, stat->swap_cached),
	};
}

/* Not inlined, so that a poll which takes no sample does not dirty the stack for it. */
__attribute__((noinline)) struct memory_use memory_use_read(const struct cgroup *cgroup)
{
	int dir = cgroup->dirs[CGROUP_MEMORY];
	struct memory_stat stat = {};
	char lines[3 * KIB];

	if (file_read(dir, "memory.stat", lines, sizeof(lines)) > 0)
		memory_stat_parse(&stat, lines);
	if (cgroup->v2[CGROUP_MEMORY])
		file_read_u64(dir, "memory.swap.current", &stat.swap);
	else
		file_read_u64(dir, "memory.kmem.usage_in_bytes", &stat.kernel);
	return memory_stat_divide(&stat);
}
