/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/log.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.h"
#include "sys/file.h"

#define LINE_SIZE 1400 /* below PIPE_BUF, so a pipe that has any room takes a whole line */

static void write_without_waiting(int fd, const char *line, size_t length)
{
	struct pollfd ready = { .fd = fd, .events = POLLOUT };
	struct sigaction ignore = { .sa_handler = SIG_IGN }, previous;

	/* O_NONBLOCK would also change the descriptor for the engine that shares it. */
	if (poll(&ready, 1, 0) <= 0 || ready.revents != POLLOUT)
		return;
	sigaction(SIGPIPE, &ignore, &previous);
	write_all(fd, line, length);
	sigaction(SIGPIPE, &previous, NULL);
}

void log_line(const char *format, ...)
{
	char raw_buffer[LINE_SIZE], buffer[LINE_SIZE];
	struct text raw = TEXT(raw_buffer), line = text_over(buffer, sizeof(buffer) - 1);

	text_add_varargs(&raw, format);
	text_add(&line, "quietus: ");
	text_add_printable(&line, raw_buffer);
	buffer[line.length] = '\n';
	write_without_waiting(STDERR_FILENO, buffer, line.length + 1);
}

void log_to_syslog(int priority, const char *message)
{
	static const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = "/dev/log" };
	cleanup_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	char line[LINE_SIZE];

	FORMAT(line, "<%d>quietus[%d]: %s", LOG_DAEMON | priority, getpid(), message);
	if (fd >= 0)
		sendto(fd, line, strlen(line), MSG_NOSIGNAL, (const struct sockaddr *)&address,
		       sizeof(address));
}

static void (*warning_sink)(const char *message);

void log_divert_warnings(void (*sink)(const char *message))
{
	warning_sink = sink;
}

void log_warning(const char *format, ...)
{
	char raw_buffer[LINE_SIZE], buffer[LINE_SIZE];
	struct text raw = TEXT(raw_buffer), message = TEXT(buffer);

	text_add_varargs(&raw, format);
	text_add_printable(&message, raw_buffer);
	log_to_syslog(LOG_WARNING, buffer);
	if (warning_sink)
		warning_sink(buffer);
	else
		log_line("warning: %s", buffer);
}
