/* SPDX-License-Identifier: Apache-2.0 */
#include "base/parse.h"
#include "base/text.h"
#include "stats/fill.h"
#include "stats/stats.h"

static void read_pids(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	Api__Pids *pids = message_child(arena, metrics, "pids");

	fill_from_files(pids, dir, "pids.");
	if (pids && pids->max == UINT64_MAX)
		pids->max = 0; /* how the v1 message spells no limit */
}

static void read_per_cpu(struct arena *arena, Api__CpuUsage *usage, int dir)
{
	cleanup_close int fd = file_open(dir, "cpuacct.usage_percpu", O_RDONLY);
	char *numbers;
	size_t length;

	if (fd < 0 || file_load(arena, fd, MIB, &numbers, &length) < 0)
		return;
	usage->per_cpu = arena_alloc(arena, (length / 2 + 1) * sizeof(*usage->per_cpu));
	for (const char *cursor = numbers;
	     usage->per_cpu && parse_digits(&cursor, 10, &usage->per_cpu[usage->n_per_cpu]) >= 0;
	     cursor += strspn(cursor, " "))
		usage->n_per_cpu++;
}

static void read_cpu_usage(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	Api__CpuUsage *usage = message_child(arena, message_child(arena, metrics, "cpu"), "usage");
	uint64_t tick_ns = 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK);

	if (!usage)
		return;
	file_read_u64(dir, "cpuacct.usage", &usage->total);
	fill_from_keys(usage, dir, "cpuacct.stat");
	usage->user *= tick_ns;
	usage->system *= tick_ns;
	read_per_cpu(arena, usage, dir);
}

static void read_throttling(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	fill_from_keys(message_child(arena, message_child(arena, metrics, "cpu"), "throttling"), dir,
	               "cpu.stat");
}

static void read_memory(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	void *memory = message_child(arena, metrics, "memory");

	fill_from_keys(memory, dir, "memory.stat");
	fill_from_files(message_child(arena, memory, "usage"), dir, "memory.");
	fill_from_files(message_child(arena, memory, "swap"), dir, "memory.memsw.");
	fill_from_files(message_child(arena, memory, "kernel"), dir, "memory.kmem.");
	fill_from_files(message_child(arena, memory, "kernel_tcp"), dir, "memory.kmem.tcp.");
	fill_from_keys(message_child(arena, metrics, "oom_control"), dir, "memory.oom_control");
}

static char *device_path(struct arena *arena, uint64_t major, uint64_t minor)
{
	char link[64], target[1024];

	FORMAT(link, "/sys/dev/block/%u:%u", (unsigned)major, (unsigned)minor);
	return link_read(AT_FDCWD, link, target, sizeof(target)) > 0
	               ? arena_format(arena, "/dev/%s", base_name(target))
	               : "";
}

/* "8:0 Read 4096", or "8:0 4096". */
static void add_blkio_entry(struct arena *arena, void *blkio, const char *field, const char *line)
{
	Api__BlkioEntry *entry;
	uint64_t major, minor;
	const char *value;

	if (!parse_device(&line, &major, &minor) || !(value = strrchr(line, ' ')) ||
	    !(entry = message_append(arena, blkio, field)))
		return;
	entry->major = major;
	entry->minor = minor;
	entry->device = device_path(arena, major, minor);
	if (value > line)
		entry->op = arena_copy(arena, line + 1, (size_t)(value - line - 1));
	parse_u64(value + 1, &entry->value);
}

static void read_blkio(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	Api__Blkio *blkio = message_child(arena, metrics, "blkio");
	char file[64];

	for (unsigned i = 0; i < api__blkio__descriptor.n_fields; i++) {
		const char *field = api__blkio__descriptor.fields[i].name;

		FORMAT(file, "blkio.%s_recursive", field);
		fill_lines(arena, blkio, field, dir, file, add_blkio_entry);
	}
	/* Only the CFQ scheduler keeps those. */
	if (blkio && blkio->n_io_serviced == 0) {
		fill_lines(arena, blkio, "io_serviced", dir, "blkio.throttle.io_serviced", add_blkio_entry);
		fill_lines(arena, blkio, "io_service_bytes", dir, "blkio.throttle.io_service_bytes",
		           add_blkio_entry);
	}
}

static void read_rdma(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	fill_rdma(arena, metrics, dir);
}

static void read_hugetlb(struct arena *arena, Api__MetricsV1 *metrics, int dir)
{
	fill_hugetlb(arena, metrics, dir, "usage_in_bytes");
}

static const struct {
	char name[8];
	void (*read)(struct arena *arena, Api__MetricsV1 *metrics, int dir);
} controllers[] = {
	{ "pids", read_pids },       { "cpuacct", read_cpu_usage }, { "cpu", read_throttling },
	{ "memory", read_memory },   { "blkio", read_blkio },       { "rdma", read_rdma },
	{ "hugetlb", read_hugetlb },
};

void *stats_read_v1(struct arena *arena, const struct cgroup_id *cgroup)
{
	Api__MetricsV1 *metrics = message_new(arena, &api__metrics_v1__descriptor);

	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
		cleanup_close int dir = stats_open_controller(cgroup, controllers[i].name);

		if (dir >= 0)
			controllers[i].read(arena, metrics, dir);
	}
	return metrics;
}
