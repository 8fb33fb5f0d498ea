/* SPDX-License-Identifier: Apache-2.0 */
#include "processes.h"

#include <sys/stat.h>

#include "base/parse.h"

static bool load_words(struct arena *arena, pid_t pid, const char *file, struct proc_words *ret)
{
	cleanup_close int dir = proc_open(pid);

	return proc_load_words(arena, dir, file, ret) == 0;
}

static bool is_beside_us(pid_t pid)
{
	cleanup_close int dir = proc_open(pid), self = proc_open(getpid());
	struct stat status;

	return dir >= 0 && fstat(dir, &status) == 0 && status.st_uid == geteuid() &&
	       proc_namespace(dir, "pid") == proc_namespace(self, "pid");
}

struct host_process *find_processes(struct arena *arena, const char *names)
{
	cleanup_dir struct dir proc = { .fd = -1 };
	struct host_process *first = NULL, **last = &first;
	struct proc_words arguments;
	char comm[COMM_SIZE];

	dir_open(&proc, AT_FDCWD, "/proc");
	for (pid_t pid; (pid = dir_next_pid(&proc));) {
		proc_read_comm(pid, comm);
		if (!has_word(names, "|", comm) || !is_beside_us(pid) ||
		    !load_words(arena, pid, "cmdline", &arguments) ||
		    !(*last = arena_alloc(arena, sizeof(**last))))
			continue;
		**last = (struct host_process){ pid, arguments };
		last = &(*last)->next;
	}
	return first;
}

const char *process_option(const struct host_process *process, const char *name)
{
	return process ? proc_words_option(&process->arguments, name) : NULL;
}

bool process_has_variable(struct arena *arena, const struct host_process *process, const char *name)
{
	struct proc_words environment;

	return load_words(arena, process->pid, "environ", &environment) &&
	       (proc_words_option(&environment, name) ?: "")[0];
}
