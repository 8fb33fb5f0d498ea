/* SPDX-License-Identifier: Apache-2.0 */
#include "base/parse.h"
#include "base/text.h"
#include "stats/report.h"

enum {
	METRICS_HUGETLB = 1,
	METRICS_PIDS = 2,
	METRICS_CPU = 3,
	METRICS_MEMORY = 4,
	METRICS_BLKIO = 5,
	METRICS_RDMA = 6,
	METRICS_OOM_CONTROL = 9,
};
enum {
	PIDS_LIMIT = 2,
	HUGETLB_PAGE_SIZE = 4,
	MEMORY_FIRST_COUNTER = 33
};
enum {
	CPU_USAGE = 1,
	CPU_THROTTLING
};
enum {
	USAGE_KERNEL = 2,
	USAGE_USER,
	USAGE_PER_CPU
};
enum {
	BLKIO_SERVICE_BYTES = 1,
	BLKIO_SERVICED
};
enum {
	ENTRY_OPERATION = 1,
	ENTRY_DEVICE,
	ENTRY_MAJOR,
	ENTRY_MINOR,
	ENTRY_VALUE
};

#define MEMORY_KEYS                                                                                          \
	"cache|rss|rss_huge|mapped_file|dirty|writeback|pgpgin|pgpgout|pgfault|pgmajfault|inactive_anon|"    \
	"active_anon|inactive_file|active_file|unevictable|hierarchical_memory_limit|"                       \
	"hierarchical_memsw_limit|total_cache|total_rss|total_rss_huge|total_mapped_file|total_dirty|"       \
	"total_writeback|total_pgpgin|total_pgpgout|total_pgfault|total_pgmajfault|total_inactive_anon|"     \
	"total_active_anon|total_inactive_file|total_active_file|total_unevictable"
#define MEMORY_COUNTERS "memory.|memory.memsw.|memory.kmem.|memory.kmem.tcp."
#define BLKIO_LISTS                                                                                          \
	"io_service_bytes|io_serviced|io_queued|io_service_time|io_wait_time|io_merged|time|sectors"

static void report_page_size(struct report *report, int dir, const char *prefix, const char *size)
{
	report_files(report, dir, prefix, "usage_in_bytes|max_usage_in_bytes|failcnt");
	report_string(report, HUGETLB_PAGE_SIZE, size, strlen(size));
}

static void report_pids(struct report *report, int dir)
{
	size_t pids = report_open(report, METRICS_PIDS);
	uint64_t limit;

	report_files(report, dir, "pids.", "current");
	if (file_read_u64(dir, "pids.max", &limit) == 0 && limit != UINT64_MAX)
		report_number(report, PIDS_LIMIT, limit);
	report_close(report, pids);
}

static void report_cpu_time(struct report *report, int dir)
{
	cleanup_arena struct arena arena = { .limit = 4 * MIB };
	uint64_t tick_ns = 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK), number;
	char ticks[128], *per_cpu;

	report_files(report, dir, "cpuacct.", "usage");
	file_read(dir, "cpuacct.stat", ticks, sizeof(ticks));
	if (keyed_u64(ticks, "system", &number) == 0)
		report_number(report, USAGE_KERNEL, number * tick_ns);
	if (keyed_u64(ticks, "user", &number) == 0)
		report_number(report, USAGE_USER, number * tick_ns);
	if (file_load_at(&arena, dir, "cpuacct.usage_percpu", MIB, &per_cpu, NULL) < 0)
		return;
	for (const char *cursor = per_cpu; parse_digits(&cursor, 10, &number) >= 0;
	     cursor += strspn(cursor, " "))
		report_repeated_number(report, USAGE_PER_CPU, number);
}

static void report_cpu(struct report *report, const struct cgroup_id *cgroup)
{
	cleanup_close int time = open_controller(cgroup, "cpuacct"), quota = open_controller(cgroup, "cpu");
	size_t cpu = report_open(report, METRICS_CPU), part = report_open(report, CPU_USAGE);

	if (time >= 0)
		report_cpu_time(report, time);
	report_close(report, part);
	part = report_open(report, CPU_THROTTLING);
	report_keys(report, quota, "cpu.stat", "nr_periods|nr_throttled|throttled_time");
	report_close(report, part);
	report_close(report, cpu);
}

static void report_memory(struct report *report, int dir)
{
	size_t opened = report_open(report, METRICS_MEMORY);
	const char *counters = MEMORY_COUNTERS;
	char prefix[32];

	report_keys(report, dir, "memory.stat", MEMORY_KEYS);
	for (unsigned field = MEMORY_FIRST_COUNTER; next_word(&counters, "|", prefix, sizeof(prefix));
	     field++) {
		size_t counter = report_open(report, field);

		report_files(report, dir, prefix, "limit_in_bytes|usage_in_bytes|max_usage_in_bytes|failcnt");
		report_close(report, counter);
	}
	report_close(report, opened);
	opened = report_open(report, METRICS_OOM_CONTROL);
	report_keys(report, dir, "memory.oom_control", "oom_kill_disable|under_oom|oom_kill");
	report_close(report, opened);
}

/* "8:0 Read 4096", or "8:0 4096". */
static void report_blkio_entry(struct report *report, unsigned field, const char *line)
{
	char path[64], target[1024];
	uint64_t major, minor, number;
	const char *value;
	size_t entry;

	if (!parse_device(&line, &major, &minor) || !(value = strrchr(line, ' ')) ||
	    parse_u64(value + 1, &number) < 0)
		return;
	entry = report_open(report, field);
	if (value > line)
		report_string(report, ENTRY_OPERATION, line + 1, (size_t)(value - line - 1));
	FORMAT(path, "/sys/dev/block/%u:%u", (unsigned)major, (unsigned)minor);
	if (link_read(AT_FDCWD, path, target, sizeof(target)) > 0 &&
	    FORMAT(path, "/dev/%s", base_name(target)))
		report_string(report, ENTRY_DEVICE, path, strlen(path));
	report_number(report, ENTRY_MAJOR, major);
	report_number(report, ENTRY_MINOR, minor);
	report_number(report, ENTRY_VALUE, number);
	report_close(report, entry);
}

static void report_blkio(struct report *report, int dir)
{
	size_t blkio = report_open(report, METRICS_BLKIO);
	const char *lists = BLKIO_LISTS;
	char name[32], file[64];

	for (unsigned field = 1; next_word(&lists, "|", name, sizeof(name)); field++) {
		FORMAT(file, "blkio.%s_recursive", name);
		report_lines(report, field, dir, file, report_blkio_entry);
	}
	/* Only the CFQ scheduler keeps those. */
	if (report->length == blkio) {
		report_lines(report, BLKIO_SERVICED, dir, "blkio.throttle.io_serviced", report_blkio_entry);
		report_lines(report, BLKIO_SERVICE_BYTES, dir, "blkio.throttle.io_service_bytes",
		             report_blkio_entry);
	}
	report_close(report, blkio);
}

void report_v1(struct report *report, const struct cgroup_id *cgroup)
{
	cleanup_close int hugetlb = open_controller(cgroup, "hugetlb"),
			  pids = open_controller(cgroup, "pids");
	cleanup_close int memory = open_controller(cgroup, "memory"),
			  blkio = open_controller(cgroup, "blkio");
	cleanup_close int rdma = open_controller(cgroup, "rdma");

	report_page_sizes(report, METRICS_HUGETLB, hugetlb, "usage_in_bytes", report_page_size);
	if (pids >= 0)
		report_pids(report, pids);
	report_cpu(report, cgroup);
	if (memory >= 0)
		report_memory(report, memory);
	if (blkio >= 0)
		report_blkio(report, blkio);
	report_rdma(report, METRICS_RDMA, rdma);
}
