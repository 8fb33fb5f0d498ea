/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/kernel_log.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "base/text.h"
#include "sys/file.h"

#define PRIORITIES_PER_FACILITY 8
/* The kernel gives it a fixed inode. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

int kernel_log_open(void)
{
	return file_open(AT_FDCWD, "/dev/kmsg", O_RDONLY | O_NONBLOCK);
}

bool kernel_log_has_our_pids(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == FIRST_PID_NAMESPACE;
}

static bool read_records(int fd, unsigned most, void (*visit)(char *record, void *context), void *context)
{
	char buffer[8 * KIB];

	for (unsigned i = 0; i < most; i++) {
		int length = or_errno(read(fd, buffer, sizeof(buffer) - 1));

		/* The log has wrapped past our place; the next read goes on from its oldest record. */
		if (length == -EPIPE)
			continue;
		if (length <= 0)
			return false;
		buffer[length] = '\0';
		for (char *rest = buffer, *line; (line = strsep(&rest, "\n"));)
			visit(line, context);
	}
	return true;
}

bool kernel_log_has_news(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) != 0;
}

/* Polls first, because the read buffer would cost every watcher a page of stack. */
bool kernel_log_read(int fd, unsigned most, void (*visit)(char *record, void *context), void *context)
{
	return kernel_log_has_news(fd) && read_records(fd, most, visit, context);
}

/* In place. The log writes a backslash, and every byte outside printable ASCII, as \xNN. */
static void unescape(char *string)
{
	char *out = string;

	for (const char *at = string; *at; at++) {
		char digits[3] = "";
		const char *cursor = digits;
		uint64_t code;

		if (skip_prefix(at, "\\x"))
			COPY(digits, at + 2);
		if (parse_digits(&cursor, 16, &code) == 0 && cursor == digits + 2) {
			*out++ = (char)code;
			at += 3;
		} else {
			*out++ = *at;
		}
	}
	*out = '\0';
}

/* "PRIORITY,SEQUENCE,TIME,FLAGS;MESSAGE" */
char *kernel_log_message(char *record, uint64_t *ret_sequence)
{
	const char *cursor = record;
	char *message = strchr(record, ';');
	uint64_t priority;

	/* Programs can write to the log too, but never with the kernel's facility. */
	if (!message || parse_digits(&cursor, 10, &priority) < 0 || priority >= PRIORITIES_PER_FACILITY)
		return NULL;
	if (ret_sequence && (*cursor++ != ',' || parse_digits(&cursor, 10, ret_sequence) < 0))
		return NULL;
	message++;
	*strchrnul(message, '\n') = '\0';
	unescape(message);
	return message;
}
