/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The memory use of a cgroup and its processes, on v1 and v2. A figure is 0 where the kernel has none. */

#include "cgroup/cgroup.h"
#include "run/oom_facts.h"

/* 0 also means that there is no limit. */
uint64_t memory_dir_limit(int dir, bool v2);
/* The same for a caller that keeps the file open. */
const char *memory_limit_file(bool v2);
uint64_t memory_limit_parse(const char *text);
uint64_t memory_dir_peak(int dir, bool v2);

/* For how long, in all, every task that could run was waiting for memory. v2 only. */
uint64_t cgroup_memory_stall_us(const struct cgroup *cgroup);

/* How a cgroup's memory divides, from memory.stat or from the copy of it in the kernel's OOM report. */

/* The kernel's own figures, which overlap. */
struct memory_stat {
	uint64_t anon, cache, shmem, sockets, swap, swap_cached;
	uint64_t kernel, kernel_parts; /* v2 has their sum only from Linux 5.18 */
};

/* Parses lines of v1 or v2, and skips all others. */
void memory_stat_parse(struct memory_stat *stat, const char *lines);
struct memory_use memory_stat_divide(const struct memory_stat *stat);

/* With all that is nested in it. Zeros if the cgroup is gone. */
struct memory_use memory_use_read(const struct cgroup *cgroup);

/*
 * Which of a container's processes use most memory.
 *
 * The kernel keeps a process's memory while it prints its status or command line. An OOM victim that exits
 * meanwhile leaves the cgroup still full, and the next allocation there kills another process. So sizes come
 * from statm, which keeps the memory for a few instructions.
 */

/* False once it is exiting, or gone. This alone does not keep its memory at all. */
bool process_has_memory(pid_t pid);
/* All but the command line, and `killed` only if it has no memory left. It does not block. */
int process_use_read(int proc_dir, pid_t host_pid, struct process_use *ret);
/* The same for a process that was read before. False if it is gone, or has become another program. */
bool process_use_read_again(const struct process_use *before, struct process_use *ret);
/* Sets `killed` if it has been sent SIGKILL. This reads the status. */
int process_use_check_killed(int proc_dir, struct process_use *process);
/* Adds the largest among the first `most` processes, in the same way, and counts those. */
void largest_read(const struct cgroup *cgroup, unsigned most, struct largest_processes *largest);
/* It waits for each process's memory, which may never come, so it belongs in a helper. */
void largest_read_commands(const struct cgroup *cgroup, struct largest_processes *largest);
