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

static int status_number(const char *text, const char *key)
{
	uint64_t value = 0;

	keyed_u64(text, key, &value);
	return (int)MIN(value, INT_MAX);
}

static bool has_sigkill(const char *text, const char *key)
{
	const char *mask = keyed_find(text, key);
	uint64_t signals = 0;

	return mask && parse_digits(&mask, 16, &signals) == 0 && (signals >> (SIGKILL - 1) & 1);
}

void task_status_parse(const char *text, struct task_status *ret)
{
	const char *state = keyed_find(text, "State");

	*ret = (struct task_status){
		.state = (char)(state && *state ? *state : '?'),
		.parent = status_number(text, "PPid"),
		.tracer = status_number(text, "TracerPid"),
		.threads = (unsigned)status_number(text, "Threads"),
		/* A long list of groups can push the rest out of the buffer. That is no sign of death. */
		.has_memory = keyed_find(text, "VmSize") || !keyed_find(text, "Threads"),
		.kill_pending = has_sigkill(text, "SigPnd") || has_sigkill(text, "ShdPnd"),
		.dumping_core = status_number(text, "CoreDumping") > 0,
	};
}

int task_status_read(int dir, const char *path, struct task_status *ret)
{
	char name[64], text[4096];
	struct text joined = TEXT(name);
	int r;

	/* Every idle watcher comes here, and printf() would cost it another page of stack. */
	text_add(&joined, path);
	text_add(&joined, "/status");
	r = file_read(dir, name, text, sizeof(text));
	if (r < 0)
		return r;
	task_status_parse(text, ret);
	return 0;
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

	for (char *line; (line = lines_next(&lines)) && !skip_prefix(line, "Block");) {
		const char *cursor = string_trim(line);
		uint64_t number;

		if (parse_digits(&cursor, 10, &number) == 0 && number == major &&
		    next_word(&cursor, " ", name, size))
			return 0;
	}
	return -ENODEV;
}
