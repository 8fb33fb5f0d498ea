/* SPDX-License-Identifier: Apache-2.0 */
#include "base/parse.h"
#include "base/text.h"
#include "stats/report.h"

enum {
	METRICS_PIDS = 1,
	METRICS_CPU = 2,
	METRICS_MEMORY = 4,
	METRICS_RDMA = 5,
	METRICS_IO = 6,
	METRICS_HUGETLB = 7,
	METRICS_MEMORY_EVENTS = 8,
};
enum {
	CPU_PRESSURE = 7,
	MEMORY_FIRST_FILE = 32,
	MEMORY_PRESSURE = 38
};
enum {
	IO_USAGE = 1,
	IO_PRESSURE
};
enum {
	ENTRY_MAJOR = 1,
	ENTRY_MINOR
};
enum {
	HUGETLB_PAGE_SIZE = 3
};

#define CPU_KEYS                                                                                             \
	"usage_usec|user_usec|system_usec|nr_periods|nr_throttled|throttled_usec|-|nr_bursts|burst_usec"
#define MEMORY_KEYS                                                                                          \
	"anon|file|kernel_stack|slab|sock|shmem|file_mapped|file_dirty|file_writeback|anon_thp|"             \
	"inactive_anon|active_anon|inactive_file|active_file|unevictable|slab_reclaimable|"                  \
	"slab_unreclaimable|pgfault|pgmajfault|workingset_refault|workingset_activate|"                      \
	"workingset_nodereclaim|pgrefill|pgscan|pgsteal|pgactivate|pgdeactivate|pglazyfree|"                 \
	"pglazyfreed|thp_fault_alloc|thp_collapse_alloc"
#define MEMORY_FILES                                                                                         \
	"memory.current|memory.max|memory.swap.current|memory.swap.max|memory.peak|memory.swap.peak"

/* "some avg10=0.00 avg60=0.00 avg300=0.00 total=0" */
static void report_stall(struct report *report, unsigned field, const char *line)
{
	size_t stall = report_open(report, skip_prefix(line, "some") ? field : field + 1);

	report_pairs(report, line, "avg10|avg60|avg300|total");
	report_close(report, stall);
}

static void report_pressure(struct report *report, unsigned field, int dir, const char *file)
{
	size_t pressure;

	if (dir < 0 || faccessat(dir, file, F_OK, 0) < 0)
		return;
	pressure = report_open(report, field);
	report_lines(report, 1, dir, file, report_stall);
	report_close(report, pressure);
}

static void report_memory(struct report *report, int dir)
{
	size_t opened = report_open(report, METRICS_MEMORY);
	const char *files = MEMORY_FILES;
	uint64_t bytes;
	char file[32];

	report_keys(report, dir, "memory.stat", MEMORY_KEYS);
	for (unsigned field = MEMORY_FIRST_FILE; dir >= 0 && next_word(&files, "|", file, sizeof(file));
	     field++)
		if (file_read_u64(dir, file, &bytes) == 0)
			report_number(report, field, bytes);
	report_pressure(report, MEMORY_PRESSURE, dir, "memory.pressure");
	report_close(report, opened);
	opened = report_open(report, METRICS_MEMORY_EVENTS);
	report_keys(report, dir, "memory.events", "low|high|max|oom|oom_kill|oom_group_kill");
	report_close(report, opened);
}

/* "8:0 rbytes=4096 wbytes=0 rios=1 wios=0" */
static void report_io_entry(struct report *report, unsigned field, const char *line)
{
	uint64_t major, minor;
	size_t entry;

	if (!parse_device(&line, &major, &minor))
		return;
	entry = report_open(report, field);
	report_number(report, ENTRY_MAJOR, major);
	report_number(report, ENTRY_MINOR, minor);
	report_pairs(report, line, "-|-|rbytes|wbytes|rios|wios");
	report_close(report, entry);
}

static void report_page_size(struct report *report, int dir, const char *prefix, const char *size)
{
	char events[64];

	report_files(report, dir, prefix, "current|max");
	report_string(report, HUGETLB_PAGE_SIZE, size, strlen(size));
	FORMAT(events, "%sevents", prefix);
	report_keys(report, dir, events, "-|-|-|max");
}

void report_v2(struct report *report, const struct cgroup_id *cgroup)
{
	cleanup_close int dir = open_controller(cgroup, "");
	size_t opened = report_open(report, METRICS_PIDS);

	report_files(report, dir, "pids.", "current|max");
	report_close(report, opened);

	opened = report_open(report, METRICS_CPU);
	report_keys(report, dir, "cpu.stat", CPU_KEYS);
	report_pressure(report, CPU_PRESSURE, dir, "cpu.pressure");
	report_close(report, opened);

	opened = report_open(report, METRICS_IO);
	report_lines(report, IO_USAGE, dir, "io.stat", report_io_entry);
	report_pressure(report, IO_PRESSURE, dir, "io.pressure");
	report_close(report, opened);

	report_memory(report, dir);
	report_rdma(report, METRICS_RDMA, dir);
	report_page_sizes(report, METRICS_HUGETLB, dir, "current", report_page_size);
}
