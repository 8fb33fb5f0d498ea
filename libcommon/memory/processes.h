/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which of a container's processes use most memory. */

#include "cgroup/cgroup.h"
#include "model/autopsy.h"

/* All but the command line. `killed` means that it has been sent SIGKILL. It does not block. */
int process_use_read(int proc_dir, pid_t host_pid, struct process_use *ret);
/* Adds the largest among the first `most` processes, in the same way. */
void largest_read(const struct cgroup *cgroup, unsigned most, struct largest_processes *largest);
/* It waits for each process's memory, which may never come, so it belongs in a helper. */
void largest_read_commands(const struct cgroup *cgroup, struct largest_processes *largest);
