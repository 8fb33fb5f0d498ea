/* SPDX-License-Identifier: Apache-2.0 */
#include "member.h"

#include "access/client.h"
#include "cli.h"
#include "sys/child.h"
#include "sys/log.h"
#include "terminal.h"

static int connect_as_member(struct error *error)
{
	cleanup_close int socket = access_socket();
	int r = access_connect(socket, error);

	if (r == 0)
		r = access_await_hello(socket, NULL, error);
	if (r < 0)
		return fail(error, -EACCES, "cannot read the host's containers: %s; try it with sudo",
		            error->text);
	return take_fd(&socket);
}

/* Returns the command's exit status, or -EACCES if the caller is not served. */
static int run_as_member(char **argv, int out, int err, struct error *error)
{
	static struct access_request request;
	cleanup_close int socket = -1;

	request.colour = out == STDOUT_FILENO && terminal_shows_colour();
	request.progress = err == STDERR_FILENO && terminal_shows_progress();
	for (request.word_count = 0; *argv; argv++, request.word_count++)
		if (request.word_count == ACCESS_WORDS_MAX ||
		    !COPY(request.words[request.word_count].text, *argv))
			return fail(error, -E2BIG,
			            "without root, a command takes up to %d arguments of %zu bytes",
			            ACCESS_WORDS_MAX - 1, sizeof(request.words[0].text) - 1);
	socket = connect_as_member(error);
	return socket < 0 ? socket : access_run_command(socket, &request, out, err, error);
}

int reader_run(char **argv)
{
	struct error error;
	int status;

	fflush(stdout);
	status = run_as_member(argv, STDOUT_FILENO, STDERR_FILENO, &error);
	if (status >= 0)
		return status;
	report_error(&error);
	return status == -EACCES ? EXIT_NOT_ROOT : EXIT_FAILED;
}

void reader_exec(char **argv)
{
	_exit(reader_run(argv));
}

int reader_output(struct arena *arena, char **argv, char **ret, struct error *error)
{
	cleanup_close int out = memory_file("", 0), err = memory_file("", 0);
	struct error cause;
	int status = run_as_member(argv, out, err, &cause);
	const char *words;

	if (status < 0)
		return fail(error, status, "%s", cause.text);
	if (status == EXIT_OK && (*ret = program_read_output(arena, out)))
		return 0;
	words = program_read_output(arena, err) ?: "";
	return fail(error, -EIO, "cannot read the host's containers: %s",
	            skip_prefix(words, "quietus: ") ?: words);
}

int reader_json(struct arena *arena, char **argv, struct json **ret, struct error *error)
{
	char *text = NULL;
	int r = reader_output(arena, argv, &text, error);

	return r < 0 ? r : json_parse(arena, text, strlen(text), "the host's state", ret, error);
}

bool is_member(void)
{
	cleanup_close int socket = connect_as_member(&(struct error){});

	return socket >= 0;
}

bool choose_state(const struct host *host, char **argv)
{
	if (!has_state(host))
		reader_exec(argv);
	return host->store.rootless && is_member();
}
