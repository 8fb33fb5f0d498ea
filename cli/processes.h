/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The engines' own processes, and how they were started. */

#include "sys/procfs.h"

struct host_process {
	pid_t pid;
	struct proc_words arguments;
	struct host_process *next;
};

/* This user's, in this PID namespace, with one of the names in "a|b" as the kernel shortens them. */
struct host_process *find_processes(struct arena *arena, const char *names);
/* The last value of an option, given as NAME=VALUE or NAME VALUE. NULL if it has none, or for no process. */
const char *process_option(const struct host_process *process, const char *name);
bool process_has_variable(struct arena *arena, const struct host_process *process, const char *name);
