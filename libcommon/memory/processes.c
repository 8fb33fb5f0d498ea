/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/processes.h"

#include <signal.h>

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/members.h"

static uint64_t next_number(const char **cursor, unsigned base)
{
	uint64_t number = 0;

	*cursor += strspn(*cursor, " \t");
	parse_digits(cursor, base, &number);
	return number;
}

/* Our own number comes first, then the container's, and then those of namespaces inside it. */
static pid_t container_pid(const char *numbers)
{
	uint64_t ours = next_number(&numbers, 10), theirs = next_number(&numbers, 10) ?: ours;

	return theirs <= INT_MAX ? (pid_t)theirs : 0;
}

int process_use_read(int proc_dir, pid_t host_pid, struct process_use *ret)
{
	cleanup_close int fd = file_open(proc_dir, "status", O_RDONLY);
	struct lines lines = { .fd = fd };

	*ret = (struct process_use){ .host_pid = host_pid };
	for (const char *line, *value; fd >= 0 && (line = lines_next(&lines));) {
		if ((value = skip_prefix(line, "NSpid:"))) {
			ret->pid = container_pid(value);
		} else if ((value = skip_prefix(line, "VmRSS:"))) {
			ret->rss_bytes = next_number(&value, 10) * KIB;
		} else if ((value = skip_prefix(line, "ShdPnd:"))) {
			int length = file_read(proc_dir, "comm", ret->comm, sizeof(ret->comm));

			ret->killed = next_number(&value, 16) >> (SIGKILL - 1) & 1;
			ret->comm[MAX(length, 1) - 1] = '\0';
			return MIN(length, 0);
		}
	}
	return -ESRCH;
}

struct search {
	struct largest_processes *largest;
	unsigned left;
};

static int consider(pid_t pid, void *context)
{
	struct search *search = context;
	cleanup_close int dir = proc_open(pid);
	struct process_use process;

	if (!largest_find(search->largest, pid) && process_use_read(dir, pid, &process) == 0 &&
	    (process.rss_bytes > 0 || process.killed))
		largest_add(search->largest, &process);
	return --search->left == 0;
}

void largest_read(const struct cgroup *cgroup, unsigned most, struct largest_processes *largest)
{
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
		struct process process;

		/* The pid may have passed to a stranger, whose arguments are not for this report. */
		if (process_open_pid(&process, largest->list[i].host_pid) == 0 &&
		    cgroup_contains(cgroup, &process))
			read_command(process.proc_dir, largest->list[i].command);
		process_close(&process);
	}
}
