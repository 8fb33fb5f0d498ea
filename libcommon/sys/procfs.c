/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/procfs.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "base/text.h"

int proc_open(pid_t pid)
{
	char path[32];

	FORMAT(path, "/proc/%d", pid);
	return file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
}

/* Line by line, since the list of groups in the middle can be hundreds of kilobytes long. */
int task_status_parse(int fd, struct task_status *ret)
{
	struct lines lines;

	/* Clearing the buffer too would cost every idle watcher a page of stack. */
	memset(&lines, 0, offsetof(struct lines, buffer));
	lines.fd = fd;
	*ret = (struct task_status){ .state = '?' };
	for (const char *line, *value; (line = lines_next(&lines));) {
		if ((value = skip_prefix(line, "State:")))
			ret->state = value[strspn(value, " \t")];
		else if ((value = skip_prefix(line, "PPid:")))
			ret->parent = (pid_t)MIN(next_number(&value, 10), INT_MAX);
		else if ((value = skip_prefix(line, "TracerPid:")))
			ret->tracer = (pid_t)MIN(next_number(&value, 10), INT_MAX);
		else if (skip_prefix(line, "VmSize:"))
			ret->has_memory = true;
		else if ((value = skip_prefix(line, "CoreDumping:")))
			ret->dumping_core = next_number(&value, 10) > 0;
		else if ((value = skip_prefix(line, "Threads:")))
			ret->threads = (unsigned)next_number(&value, 10);
		else if ((value = skip_prefix(line, "SigPnd:")))
			ret->kill_pending = next_number(&value, 16) >> (SIGKILL - 1) & 1;
		else if ((value = skip_prefix(line, "ShdPnd:"))) {
			ret->process_killed = next_number(&value, 16) >> (SIGKILL - 1) & 1;
			ret->kill_pending |= ret->process_killed;
			return 0;
		}
	}
	/* Half a file shows no memory, which must not pass for an exit. */
	return lines.error ?: -EBADMSG;
}

int task_status_read(int dir, const char *path, struct task_status *ret)
{
	cleanup_close int fd = -1;
	char name[64];
	struct text joined = TEXT(name);

	/* Not printf(), which would cost every idle watcher a page of stack. */
	text_add(&joined, path);
	text_add(&joined, "/status");
	fd = file_open(dir, name, O_RDONLY);
	return fd < 0 ? fd : task_status_parse(fd, ret);
}

uint64_t task_status_number(int task, const char *label, unsigned base)
{
	cleanup_close int fd = file_open(task, "status", O_RDONLY);
	struct lines lines = { .fd = fd };

	for (const char *line; (line = lines_next(&lines));)
		if ((line = skip_prefix(line, label)))
			return next_number(&line, base);
	return UINT64_MAX;
}

bool task_is_zombie(const struct task_status *status)
{
	return status->state == 'Z' || status->state == 'X';
}

bool task_is_dying(const struct task_status *status)
{
	return task_is_zombie(status) || !status->has_memory || status->kill_pending;
}

int task_stat_parse(const char *text, struct task_stat *ret)
{
	enum {
		FIRST_AFTER_NAME = 3,
		START_TIME = 22,
		EXIT_CODE = 52
	};
	/* The name may itself hold parentheses and spaces. */
	const char *cursor = strrchr(text, ')');
	struct task_stat stat = {};
	char word[32];

	if (!cursor)
		return -EBADMSG;
	cursor++;
	for (int field = FIRST_AFTER_NAME; field <= EXIT_CODE; field++) {
		uint64_t value = 0;

		if (!next_word(&cursor, " \n", word, sizeof(word)))
			return -EBADMSG;
		parse_u64(word, &value);
		if (field == START_TIME)
			stat.start_ticks = value;
		else if (field == EXIT_CODE)
			stat.wait_status = (int)(value & 0xffff);
	}
	*ret = stat;
	return 0;
}

int task_stat_read(int proc_dir, struct task_stat *ret)
{
	char text[1536];
	int r = file_read(proc_dir, "stat", text, sizeof(text));

	return r < 0 ? r : task_stat_parse(text, ret);
}

void task_read_wchan(int task, char wchan[static WCHAN_SIZE])
{
	if (file_read(task, "wchan", wchan, WCHAN_SIZE) > 0 && streq(wchan, "0"))
		wchan[0] = '\0';
}

void proc_read_comm(pid_t pid, char comm[static COMM_SIZE])
{
	char path[32];
	int length;

	FORMAT(path, "/proc/%d/comm", pid);
	length = file_read(AT_FDCWD, path, comm, COMM_SIZE);
	if (length <= 0)
		string_copy(comm, COMM_SIZE, "?");
	else if (comm[length - 1] == '\n')
		comm[length - 1] = '\0';
}

uint64_t proc_namespace(int proc_dir, const char *kind)
{
	struct stat status;
	char path[32];

	FORMAT(path, "ns/%s", kind);
	return fstatat(proc_dir, path, &status, 0) < 0 ? 0 : status.st_ino;
}

void boot_id_read(char boot_id[static BOOT_ID_SIZE])
{
	file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, BOOT_ID_SIZE);
}

bool boot_is_earlier(const char *boot_id)
{
	char current[BOOT_ID_SIZE];

	boot_id_read(current);
	return current[0] && boot_id[0] && !streq(current, boot_id);
}

int char_driver_name(unsigned major, char *name, size_t size)
{
	cleanup_close int fd = file_open(AT_FDCWD, "/proc/devices", O_RDONLY);
	struct lines lines = { .fd = fd };

	for (const char *line; (line = lines_next(&lines)) && !skip_prefix(line, "Block");)
		if (major > 0 && next_number(&line, 10) == major && next_word(&line, " ", name, size))
			return 0;
	return -ENODEV;
}
