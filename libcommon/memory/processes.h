/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Which of a container's processes use most memory.
 *
 * The kernel keeps a process's memory while it prints its status. An OOM victim that exits meanwhile leaves
 * the cgroup still full, and the next allocation there costs an innocent process. So sizes come from statm,
 * which keeps the memory for a few instructions.
 */

#include "cgroup/cgroup.h"
#include "model/autopsy.h"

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
