/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/program.h"

#include <signal.h>
#include <sys/wait.h>

#include "sys/child.h"
#include "sys/clock.h"
#include "sys/file.h"

char *program_read_output(struct arena *arena, int fd)
{
	char *text = NULL;

	lseek(fd, 0, SEEK_SET);
	return file_load(arena, fd, 16 * MIB, &text, NULL) < 0 ? NULL : string_trim(text);
}

void program_exec(const char *const *argv, const int *stdio)
{
	if (stdio)
		detach_stdio();
	for (int fd = STDIN_FILENO; stdio && fd <= STDERR_FILENO; fd++)
		if (stdio[fd] >= 0)
			dup2(stdio[fd], fd);
	close_other_fds(NULL, 0);
	reset_signals();
	execv(argv[0], (char *const *)argv);
	_exit(errno == ENOENT ? 127 : 126);
}

int program_run(const char *const *argv, const int *stdio)
{
	pid_t pid = fork();
	int status = 0;

	if (pid == 0)
		program_exec(argv, stdio);
	return pid < 0 || waitpid(pid, &status, 0) < 0 ? last_error() : status;
}

int program_wait(pid_t pid, uint64_t limit_ms)
{
	int status = -ECHILD;

	for (uint64_t began = now_ms(); pid > 0 && waitpid(pid, &status, WNOHANG) == 0;) {
		if (now_ms() - began >= limit_ms) {
			kill(-pid, SIGKILL);
			return -ETIMEDOUT;
		}
		sleep_ms(backoff_ms(now_ms() - began, 50));
	}
	return status;
}

int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error)
{
	cleanup_close int out = memory_file("", 0), err = memory_file("", 0);
	pid_t pid = out < 0 || err < 0 ? -1 : fork();
	const char *words;
	int status;

	if (pid == 0) {
		setsid();
		program_exec(argv, (int[]){ -1, out, err });
	}
	status = program_wait(pid, limit_ms);
	if (status == -ETIMEDOUT)
		return fail(error, status, "%s did not answer within %u s", argv[0],
		            (unsigned)(limit_ms / SECOND_MS));
	if (status == 0 && (*ret = program_read_output(arena, out)))
		return 0;
	words = program_read_output(arena, err) ?: "";
	return fail(error, -EIO, "%s failed%s%s", argv[0], words[0] ? ": " : "",
	            strrchr(words, '\n') ? strrchr(words, '\n') + 1 : words);
}
