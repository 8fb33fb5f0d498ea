/* SPDX-License-Identifier: Apache-2.0 */
#include "base/parse.h"
#include "stats/fill.h"
#include "stats/stats.h"

/* "some avg10=0.00 avg60=0.00 avg300=0.00 total=0" */
static void add_stall(struct arena *arena, void *parent, const char *field, const char *line)
{
	char kind[8];

	if (next_word(&line, " ", kind, sizeof(kind)))
		fill_from_pairs(message_child(arena, message_child(arena, parent, field), kind), line);
}

/* "8:0 rbytes=4096 wbytes=0 rios=1 wios=0" */
static void add_io_entry(struct arena *arena, void *io, const char *field, const char *line)
{
	Api__IoEntry *entry;
	uint64_t major, minor;

	if (!parse_device(&line, &major, &minor) || !(entry = message_append(arena, io, field)))
		return;
	entry->major = major;
	entry->minor = minor;
	fill_from_pairs(entry, line);
}

static void read_memory(struct arena *arena, Api__MemoryV2 *memory, int dir)
{
	if (!memory || dir < 0)
		return;
	fill_from_keys(memory, dir, "memory.stat");
	file_read_u64(dir, "memory.current", &memory->current);
	file_read_u64(dir, "memory.max", &memory->max);
	file_read_u64(dir, "memory.peak", &memory->peak);
	file_read_u64(dir, "memory.swap.current", &memory->swap_current);
	file_read_u64(dir, "memory.swap.max", &memory->swap_max);
	file_read_u64(dir, "memory.swap.peak", &memory->swap_peak);
	fill_lines(arena, memory, "pressure", dir, "memory.pressure", add_stall);
}

void *stats_read_v2(struct arena *arena, const struct cgroup_id *cgroup)
{
	cleanup_close int dir = stats_open_controller(cgroup, "");
	void *metrics = message_new(arena, &api__metrics_v2__descriptor);
	void *cpu = message_child(arena, metrics, "cpu"), *io = message_child(arena, metrics, "io");

	fill_from_files(message_child(arena, metrics, "pids"), dir, "pids.");
	fill_from_keys(cpu, dir, "cpu.stat");
	fill_lines(arena, cpu, "pressure", dir, "cpu.pressure", add_stall);
	read_memory(arena, message_child(arena, metrics, "memory"), dir);
	fill_from_keys(message_child(arena, metrics, "memory_events"), dir, "memory.events");
	fill_lines(arena, io, "usage", dir, "io.stat", add_io_entry);
	fill_lines(arena, io, "pressure", dir, "io.pressure", add_stall);
	fill_rdma(arena, metrics, dir);
	fill_hugetlb(arena, metrics, dir, "current");
	return metrics;
}
