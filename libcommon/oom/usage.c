/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/usage.h"

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/members.h"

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

uint64_t cgroup_memory_stall_us(const struct cgroup *cgroup)
{
	char pressure[256];
	const char *full;

	file_read(cgroup->dirs[CGROUP_UNIFIED], "memory.pressure", pressure, sizeof(pressure));
	full = skip_prefix(strstr(keyed_find(pressure, "full") ?: "", "total=") ?: "", "total=");
	return full ? next_number(&full, 10) : 0;
}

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

struct memory_use memory_use_read(const struct cgroup *cgroup)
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

bool process_has_memory(pid_t pid)
{
	cleanup_close int dir = proc_open(pid);
	char first;

	return dir >= 0 && (readlinkat(dir, "exe", &first, 1) >= 0 || errno == EACCES);
}

int process_use_check_killed(int proc_dir, struct process_use *process)
{
	struct task_status status;
	int r = task_status_read(proc_dir, ".", &status);

	process->killed = r == 0 && status.process_killed;
	return r;
}

int process_use_read(int proc_dir, pid_t host_pid, struct process_use *ret)
{
	char statm[128];
	const char *pages = statm;
	int r = file_read(proc_dir, "statm", statm, sizeof(statm));

	if (r < 0)
		return r;
	next_number(&pages, 10);
	*ret = (struct process_use){
		.host_pid = host_pid,
		.pid = proc_inner_pid(proc_dir, host_pid),
		.rss_bytes = next_number(&pages, 10) * (uint64_t)getpagesize(),
	};
	ret->shared_bytes = next_number(&pages, 10) * (uint64_t)getpagesize();
	if (ret->rss_bytes == 0)
		process_use_check_killed(proc_dir, ret);
	/* Last, since it fails if the pid has been reused meanwhile. */
	r = file_read(proc_dir, "comm", ret->comm, sizeof(ret->comm));
	ret->comm[MAX(r, 1) - 1] = '\0';
	return MIN(r, 0);
}

bool process_use_read_again(const struct process_use *before, struct process_use *ret)
{
	cleanup_close int dir = proc_open(before->host_pid);

	return process_use_read(dir, before->host_pid, ret) == 0 && is_same_program(before, ret);
}

struct search {
	struct largest_processes *largest;
	unsigned most;
};

static int consider(pid_t pid, void *context)
{
	struct search *search = context;
	cleanup_close int dir = proc_open(pid);
	struct process_use process;

	if (!largest_find(search->largest, pid) && process_use_read(dir, pid, &process) == 0 &&
	    (process.rss_bytes > 0 || process.killed))
		largest_add(search->largest, &process);
	return ++search->largest->total == search->most;
}

void largest_read(const struct cgroup *cgroup, unsigned most, struct largest_processes *largest)
{
	largest->total = 0;
	cgroup_each_pid(cgroup, consider, &(struct search){ largest, most });
}

/* Workers often differ only in their last arguments, so a long line loses its middle. */
static void read_command(int proc_dir, char command[static COMMAND_SIZE])
{
	const int half = (COMMAND_SIZE - (int)sizeof(" ... ")) / 2;
	char line[16 * KIB];
	int length = file_read(proc_dir, "cmdline", line, sizeof(line));
	const char *words;

	if (length <= 0)
		return;
	for (int i = 0; i < length; i++)
		if (!line[i])
			line[i] = ' ';
	words = string_trim(line);
	if (!string_copy(command, COMMAND_SIZE, words))
		string_format(command, COMMAND_SIZE, "%.*s ... %s", half, words,
		              length == sizeof(line) - 1 ? "" : words + strlen(words) - half);
}

void largest_read_commands(const struct cgroup *cgroup, struct largest_processes *largest)
{
	for (unsigned i = 0; i < largest->count; i++) {
		cleanup_process struct process process;

		/* The pid may have been reused outside the container, whose arguments must not be shown. */
		if (process_open_pid(&process, largest->list[i].host_pid) == 0 &&
		    cgroup_contains(cgroup, &process))
			read_command(process.proc_dir, largest->list[i].command);
	}
}
