/* SPDX-License-Identifier: Apache-2.0 */
#include "io/logger.h"

#include <ctype.h>
#include <poll.h>
#include <sys/prctl.h>

#include "api.h"
#include "sys/child.h"
#include "sys/log.h"

#define FIRST_LOGGER_FD 3

enum log_scheme log_scheme_of(const char *address)
{
	if (skip_prefix(address, "file:"))
		return LOG_FILE;
	if (skip_prefix(address, "binary:"))
		return LOG_BINARY;
	if (skip_prefix(address, "binary-v2:"))
		return LOG_BINARY_V2;
	return address[0] == '/' || !strstr(address, "://") ? LOG_PATH : LOG_UNKNOWN;
}

static char *decode(char *word, bool plus_is_space)
{
	char *to = word;

	for (const char *from = word; *from; from++)
		if (from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
			*to++ = (char)strtol((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += 2;
		} else {
			*to++ = (char)(plus_is_space && *from == '+' ? ' ' : *from);
		}
	*to = '\0';
	return word;
}

int log_uri_split(struct arena *arena, const char *uri, char *words[static LOGGER_ARGUMENTS_MAX])
{
	char *rest = arena_copy(arena, uri, strcspn(uri, "#")), *path;
	size_t count = 0;

	if (!rest)
		return -ENOMEM;
	strsep(&rest, ":");
	path = strsep(&rest, "?");
	if (path && skip_prefix(path, "//"))
		path = strchr(path + 2, '/');
	if (!path || path[0] != '/')
		return -EINVAL;
	words[count++] = decode(path, false);
	for (char *value; (value = strsep(&rest, "&"));) {
		if (!value[0])
			continue;
		if (count + 3 > LOGGER_ARGUMENTS_MAX)
			return -E2BIG;
		words[count++] = decode(strsep(&value, "="), true);
		words[count++] = value ? decode(value, true) : "";
	}
	words[count] = NULL;
	return 0;
}

/* Returns false at the end of the input. What cannot be written is dropped, so the container goes on. */
static bool append_some(int input, int file, bool *failing)
{
	char bytes[32 * KIB];
	ssize_t count = read(input, bytes, sizeof(bytes));
	int r = count > 0 ? write_all(file, bytes, (size_t)count) : 0;

	if (r < 0 && !*failing)
		log_line("a container's output is being lost: cannot write its log: %s", strerror(-r));
	*failing = r < 0;
	return count > 0;
}

/* The shim's signals stay blocked, so the SIGTERM that ends other loggers does not cut this one short. */
static _Noreturn void run_copier(const int inputs[2], const int files[2])
{
	struct pollfd ready[] = { { inputs[0], POLLIN }, { inputs[1], POLLIN } };
	bool failing = false;

	prctl(PR_SET_NAME, "quietus-log");
	close_other_fds((int[]){ inputs[0], inputs[1], files[0], files[1] }, 4);
	memory_trim();
	while (ready[0].fd >= 0 || ready[1].fd >= 0) {
		if (poll(ready, 2, -1) < 0)
			continue;
		for (int i = 0; i < 2; i++)
			if (ready[i].revents && !append_some(ready[i].fd, files[i], &failing))
				ready[i].fd = -1;
	}
	_exit(EXIT_SUCCESS);
}

static int open_log(struct arena *arena, const char *address, struct error *error)
{
	char *words[LOGGER_ARGUMENTS_MAX];
	int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY, r = 0;
	const char *path = address;

	if (log_scheme_of(address) == LOG_FILE) {
		r = log_uri_split(arena, address, words);
		if (r == 0) {
			path = words[0];
			flags |= O_CREAT;
			r = make_parents(path, 0755);
		}
	}
	if (r >= 0)
		r = or_errno(open(path, flags, 0644));
	return r < 0 ? fail_because(error, r, "cannot open the log %s", path) : r;
}

static int start_copier(struct arena *arena, const char *const addresses[2], const int inputs[2],
                        pid_t *ret_pid, struct error *error)
{
	cleanup_close int output = -1, errors = -1;
	pid_t pid;

	if (inputs[0] >= 0 && (output = open_log(arena, addresses[0], error)) < 0)
		return output;
	if (inputs[1] >= 0 && (errors = open_log(arena, addresses[1], error)) < 0)
		return errors;
	pid = child_fork(0);
	if (pid == 0)
		run_copier(inputs, (int[]){ output, errors });
	if (pid < 0)
		return fail_because(error, pid, "cannot start the log copier");
	*ret_pid = pid;
	return 0;
}

/* `report` gets the errno of a failed exec. */
static _Noreturn void run_program(char **words, char **environment, const int given[3], int report)
{
	int moved[3];

	detach_stdio();
	report = fcntl(report, F_DUPFD_CLOEXEC, FIRST_LOGGER_FD + 3);
	for (int i = 0; i < 3; i++)
		moved[i] =
			fcntl(given[i] >= 0 ? given[i] : STDIN_FILENO, F_DUPFD_CLOEXEC, FIRST_LOGGER_FD + 3);
	for (int i = 0; i < 3; i++)
		dup2(moved[i], FIRST_LOGGER_FD + i);
	reset_signals();
	execve(words[0], words, environment);
	write_all(report, &(int){ last_error() }, sizeof(int));
	_exit(EXIT_FAILURE);
}

static int start_program(struct arena *arena, const char *uri, const int inputs[2], const char *id,
                         pid_t *ret_pid, struct error *error)
{
	char *words[LOGGER_ARGUMENTS_MAX], byte;
	char *environment[] = { arena_format(arena, "CONTAINER_ID=%s", id),
		                arena_format(arena, "CONTAINER_NAMESPACE=%s", shim.namespace_name), NULL };
	int ready[2], report[2], r = log_uri_split(arena, uri, words);
	pid_t pid;

	if (r < 0)
		return fail_because(error, r, "bad logger address %s", uri);
	if (pipe2(ready, O_CLOEXEC) < 0 || pipe2(report, O_CLOEXEC) < 0)
		return fail_because(error, last_error(), "cannot start the logger %s", words[0]);
	pid = child_fork(0);
	if (pid < 0)
		return fail_because(error, pid, "cannot start the logger %s", words[0]);
	if (pid == 0)
		run_program(words, environment, (int[]){ inputs[0], inputs[1], ready[1] }, report[1]);
	*ret_pid = pid;
	close(ready[1]);
	close(report[1]);
	if (read(report[0], &r, sizeof(r)) == sizeof(r))
		return fail_because(error, r, "cannot start the logger %s", words[0]);
	if (read(ready[0], &byte, 1) != 1 && log_scheme_of(uri) == LOG_BINARY_V2)
		return fail(error, -EPIPE, "the logger %s ended before it was ready", words[0]);
	return 0;
}

int logger_start(const char *const addresses[2], const int inputs[2], const char *id, pid_t *ret_pid,
                 struct error *error)
{
	cleanup_arena struct arena arena = { .limit = 16 * MIB };
	enum log_scheme scheme = log_scheme_of(addresses[0]);

	if (scheme == LOG_BINARY || scheme == LOG_BINARY_V2)
		return start_program(&arena, addresses[0], inputs, id, ret_pid, error);
	return start_copier(&arena, addresses, inputs, ret_pid, error);
}
