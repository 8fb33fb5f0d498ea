/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/procfs.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/parse.h"
#include "base/text.h"

#define DEVICES_PATH "/proc/devices"
#define WORDS_SIZE_MAX (4 * MIB)

int proc_open(pid_t pid)
{
	char path[32];

	FORMAT(path, "/proc/%d", pid);
	return file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
}

static pid_t parse_pid(const char *value)
{
	return (pid_t)MIN(next_number(&value, 10), INT_MAX);
}

/* NSpid lists the pid in our namespace, then in the container's, then in those inside it. */
static pid_t parse_inner_pid(const char *value)
{
	uint64_t ours = next_number(&value, 10), inner = next_number(&value, 10) ?: ours;

	return inner <= INT_MAX ? (pid_t)inner : 0;
}

static bool has_sigkill(const char *mask)
{
	return next_number(&mask, 16) & signal_bit(SIGKILL);
}

static void parse_status_line(const char *line, struct task_status *status)
{
	const char *value;

	if ((value = skip_prefix(line, "State:")))
		status->state = value[strspn(value, " \t")];
	else if ((value = skip_prefix(line, "Pid:")))
		status->pid = parse_pid(value);
	else if ((value = skip_prefix(line, "PPid:")))
		status->parent = parse_pid(value);
	else if ((value = skip_prefix(line, "TracerPid:")))
		status->tracer = parse_pid(value);
	else if ((value = skip_prefix(line, "Uid:")))
		status->real_uid = (uid_t)next_number(&value, 10);
	else if ((value = skip_prefix(line, "NSpid:")))
		status->inner_pid = parse_inner_pid(value);
	else if (skip_prefix(line, "VmSize:"))
		status->has_memory = true;
	else if ((value = skip_prefix(line, "RssAnon:")) || (value = skip_prefix(line, "RssShmem:")) ||
	         (value = skip_prefix(line, "VmSwap:")))
		status->held_kib += next_number(&value, 10);
	else if ((value = skip_prefix(line, "VmPTE:")))
		status->page_tables_kib = next_number(&value, 10);
	else if ((value = skip_prefix(line, "HugetlbPages:")))
		status->hugetlb_kib = next_number(&value, 10);
	else if ((value = skip_prefix(line, "CoreDumping:")))
		status->dumping_core = next_number(&value, 10) > 0;
	else if ((value = skip_prefix(line, "Threads:")))
		status->threads = (unsigned)next_number(&value, 10);
	else if ((value = skip_prefix(line, "SigPnd:")))
		status->kill_pending = has_sigkill(value);
	else if ((value = skip_prefix(line, "SigBlk:")))
		status->blocked_signals = next_number(&value, 16);
	else if ((value = skip_prefix(line, "SigIgn:")))
		status->ignored_signals = next_number(&value, 16);
	else if ((value = skip_prefix(line, "SigCgt:")))
		status->caught_signals = next_number(&value, 16);
	else if ((value = skip_prefix(line, "CapBnd:")))
		status->bounding_set = next_number(&value, 16);
}

/* Line by line, since the list of groups in the middle can be hundreds of kilobytes long. */
int task_status_parse(int fd, struct task_status *ret)
{
	bool has_signals = false;
	struct lines lines;

	/* Clearing the buffer too would cost every idle watcher a page of stack. */
	memset(&lines, 0, offsetof(struct lines, buffer));
	lines.fd = fd;
	*ret = (struct task_status){ .state = '?' };
	for (const char *line, *value; (line = lines_next(&lines));) {
		if ((value = skip_prefix(line, "ShdPnd:"))) {
			ret->pending_signals = next_number(&value, 16);
			ret->process_killed = ret->pending_signals & signal_bit(SIGKILL);
			ret->kill_pending |= ret->process_killed;
			has_signals = true;
		} else if ((value = skip_prefix(line, "voluntary_ctxt_switches:"))) {
			ret->voluntary_switches = next_number(&value, 10);
			break;
		} else {
			parse_status_line(line, ret);
		}
	}
	/* A truncated file shows no memory, which must not be taken for an exit. */
	return has_signals ? 0 : lines.error ?: -EBADMSG;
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

pid_t proc_inner_pid(int proc_dir, pid_t pid)
{
	cleanup_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	char path[40], info[512];
	struct task_status status;
	const char *pids;
	pid_t inner = 0;

	FORMAT(path, "/proc/self/fdinfo/%d", pidfd);
	if (file_read(AT_FDCWD, path, info, sizeof(info)) > 0 && (pids = keyed_find(info, "NSpid")))
		inner = parse_inner_pid(pids);
	/* Before Linux 5.5, only the status file has it. */
	if (inner == 0 && task_status_read(proc_dir, ".", &status) == 0)
		inner = status.inner_pid;
	return inner;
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

int proc_load_words(struct arena *arena, int proc_dir, const char *file, struct proc_words *ret)
{
	char *data = NULL;
	size_t length = 0;
	int r = file_load_at(arena, proc_dir, file, WORDS_SIZE_MAX, &data, &length);

	if (r < 0)
		return r;
	*ret = (struct proc_words){ data, data + length };
	return length > 0 ? 0 : -ENODATA;
}

const char *proc_words_option(const struct proc_words *words, const char *name)
{
	const char *value = NULL;

	for (const char *word = words->first; word < words->end; word += strlen(word) + 1) {
		const char *rest = skip_prefix(word, name);

		if (rest && rest < words->end - 1 && (!*rest || *rest == '='))
			value = rest + 1;
	}
	return value;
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

/* The name of the next character driver in /proc/devices, or NULL. */
static const char *next_char_driver(struct lines *devices, unsigned *ret_major)
{
	for (const char *line; (line = lines_next(devices)) && !skip_prefix(line, "Block");) {
		*ret_major = (unsigned)next_number(&line, 10);
		if (*ret_major > 0 && *line == ' ')
			return line + 1;
	}
	return NULL;
}

unsigned char_driver_major(const char *name)
{
	cleanup_close int fd = file_open(AT_FDCWD, DEVICES_PATH, O_RDONLY);
	struct lines devices = { .fd = fd };
	unsigned major;

	for (const char *driver; (driver = next_char_driver(&devices, &major));)
		if (streq(driver, name))
			return major;
	return 0;
}

int char_driver_name(unsigned major, char *name, size_t size)
{
	cleanup_close int fd = file_open(AT_FDCWD, DEVICES_PATH, O_RDONLY);
	struct lines devices = { .fd = fd };
	unsigned found;

	for (const char *driver; (driver = next_char_driver(&devices, &found));)
		if (found == major && next_word(&driver, " ", name, size))
			return 0;
	return -ENODEV;
}
