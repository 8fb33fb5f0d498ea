/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/program.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "sys/child.h"
#include "sys/clock.h"
#include "sys/file.h"

static char *read_output(struct arena *arena, int fd)
{
	char *text = NULL;
	size_t length;

	lseek(fd, 0, SEEK_SET);
	return file_load(arena, fd, 16 * MIB, &text, &length) < 0 ? NULL : string_trim(text);
}

int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error)
{
	cleanup_close int out = memfd_create("output", MFD_CLOEXEC),
			  err = memfd_create("errors", MFD_CLOEXEC);
	uint64_t start_ms = now_ms();
	pid_t pid = out < 0 || err < 0 ? -1 : fork();
	const char *words;
	int status = -1;

	if (pid == 0) {
		setsid();
		detach_stdio();
		reset_signals();
		if (dup2(out, STDOUT_FILENO) == STDOUT_FILENO && dup2(err, STDERR_FILENO) == STDERR_FILENO)
			execv(argv[0], (char **)argv);
		_exit(127);
	}
	while (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) {
		if (now_ms() - start_ms > limit_ms) {
			kill(-pid, SIGKILL);
			return fail(error, -ETIMEDOUT, "%s did not answer within %u s", argv[0],
			            (unsigned)(limit_ms / SECOND_MS));
		}
		sleep_ms(backoff_ms(now_ms() - start_ms, 50));
	}
	if (status == 0 && (*ret = read_output(arena, out)))
		return 0;
	words = read_output(arena, err) ?: "";
	return fail(error, -EIO, "%s failed%s%s", argv[0], words[0] ? ": " : "",
	            strrchr(words, '\n') ? strrchr(words, '\n') + 1 : words);
}
