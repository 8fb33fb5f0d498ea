/* SPDX-License-Identifier: Apache-2.0 */
#include "processes.h"

#include <sys/stat.h>

#include "base/parse.h"
#include "sys/procfs.h"

static bool load_strings(struct arena *arena, pid_t pid, const char *file, struct host_process *ret)
{
	cleanup_close int dir = proc_open(pid);
	char *data = NULL;
	size_t length = 0;

	if (dir < 0 || file_load_at(arena, dir, file, 4 * MIB, &data, &length) < 0)
		return false;
	*ret = (struct host_process){ pid, data, data + length };
	return length > 0;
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
	struct host_process *first = NULL, **last = &first, process;
	char comm[COMM_SIZE];

	dir_open(&proc, AT_FDCWD, "/proc");
	for (pid_t pid; (pid = dir_next_pid(&proc));) {
		proc_read_comm(pid, comm);
		if (!has_word(names, "|", comm) || !is_beside_us(pid) ||
		    !load_strings(arena, pid, "cmdline", &process) ||
		    !(*last = arena_alloc(arena, sizeof(process))))
			continue;
		**last = process;
		last = &(*last)->next;
	}
	return first;
}

const char *process_option(const struct host_process *process, const char *name)
{
	const char *value = NULL;

	if (!process)
		return NULL;
	for (const char *word = process->arguments; word < process->end; word += strlen(word) + 1) {
		const char *rest = skip_prefix(word, name);

		if (rest && rest < process->end - 1 && (!*rest || *rest == '='))
			value = rest + 1;
	}
	return value;
}

bool process_has_variable(struct arena *arena, const struct host_process *process, const char *name)
{
	struct host_process environment;

	return load_strings(arena, process->pid, "environ", &environment) &&
	       (process_option(&environment, name) ?: "")[0];
}
