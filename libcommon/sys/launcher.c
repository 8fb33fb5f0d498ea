/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/launcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "sys/child.h"
#include "sys/file.h"
#include "sys/unix_socket.h"

static void run_with_deadline(const char *const *argv, const int fds[2], uint64_t limit_ms)
{
	static char *const environment[] = { "PATH=" SYSTEM_PATH, NULL };
	char program[PATH_MAX];
	pid_t pid = fork();

	if (pid == 0) {
		setpgid(0, 0);
		/* The program must not inherit the watcher's immunity from the OOM killer. */
		file_write(AT_FDCWD, "/proc/self/oom_score_adj", "0");
		if (find_program(argv[0], program, sizeof(program)) == 0 && dup2(fds[0], STDIN_FILENO) >= 0 &&
		    (fds[1] < 0 || dup2(fds[1], STDOUT_FILENO) >= 0))
			execve(program, (char *const *)argv, environment);
		_exit(127);
	}
	close_other_fds(NULL, 0);
	program_wait(pid, limit_ms);
}

/* A message carries the program's standard input and, optionally, its standard output. */
static void serve(int socket_fd, const char *const *argv, uint64_t limit_ms)
{
	for (int fds[2] = { -1, -1 }; socket_receive_fds(socket_fd, fds, ARRAY_SIZE(fds), 0) > 0;) {
		if (fds[0] >= 0 && fork() == 0) {
			signal(SIGCHLD, SIG_DFL);
			run_with_deadline(argv, fds, limit_ms);
			_exit(0);
		}
		close_fd(&fds[0]);
		close_fd(&fds[1]);
	}
}

int launcher_open(struct launcher *launcher, const char *const *argv, uint64_t limit_ms)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	pid = or_errno(fork());
	if (pid == 0) {
		setsid();
		prctl(PR_SET_NAME, "quietus-launch");
		close_other_fds(&ends[1], 1);
		detach_stdio();
		reset_signals();
		signal(SIGCHLD, SIG_IGN);
		if (chdir("/") == 0)
			serve(ends[1], argv, limit_ms);
		_exit(0);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return pid;
	}
	*launcher = (struct launcher){ .fd = ends[0], .pid = pid };
	return 0;
}

int launcher_run(const struct launcher *launcher, int input, int output)
{
	int r = socket_send_fds(launcher->fd, (int[]){ input, output }, output < 0 ? 1 : 2);

	return MIN(r, 0);
}

pid_t launcher_pid(const struct launcher *launcher)
{
	struct pollfd hung_up = { .fd = launcher->fd };

	return launcher->fd >= 0 && poll(&hung_up, 1, 0) == 0 ? launcher->pid : 0;
}

void launcher_close(struct launcher *launcher)
{
	close_fd(&launcher->fd);
	launcher->pid = 0;
}
