/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/launcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "sys/child.h"
#include "sys/file.h"
#include "sys/unix_socket.h"

static void prepare_program(const void *unused)
{
	static char *environment[] = { "PATH=" SYSTEM_PATH, NULL };

	environ = environment;
	/* The program must not inherit the watcher's immunity from the OOM killer. */
	file_write(AT_FDCWD, "/proc/self/oom_score_adj", "0");
}

/* In a child of the launcher, which enforces the time limit. */
static _Noreturn void run_program(const struct launcher_program *wanted, int input, int output)
{
	char path[PATH_MAX];
	const struct program program = {
		.argv = wanted->argv,
		.stdio = (int[]){ input, output, -1 },
		.flags = CHILD_OWN_GROUP,
		.limit_ms = wanted->limit_ms,
		.path = path,
		.prepare = prepare_program,
	};
	pid_t pid;

	signal(SIGCHLD, SIG_DFL);
	close_other_fds((int[]){ input, output }, 2);
	pid = find_program(wanted->argv[0], path, sizeof(path)) < 0 ? -ENOENT : program_spawn(&program);
	close_other_fds(NULL, 0);
	program_wait(&program, pid);
	_exit(EXIT_SUCCESS);
}

/* A request carries the program's standard input and, optionally, its standard output. False at hang-up. */
static bool serve_request(int socket, const struct launcher_program *program)
{
	int fds[2] = { -1, -1 };

	if (socket_receive_fds(socket, fds, ARRAY_SIZE(fds), 0) <= 0)
		return false;
	if (fds[0] >= 0 && child_fork(0) == 0)
		run_program(program, fds[0], fds[1]);
	close_fd(&fds[0]);
	close_fd(&fds[1]);
	return true;
}

static _Noreturn void serve(const struct launcher_program *programs, const int *sockets, size_t count)
{
	struct pollfd polled[LAUNCHER_PROGRAMS_MAX];
	size_t open_count = count;

	prctl(PR_SET_NAME, "quietus-launch");
	close_other_fds(sockets, count);
	detach_stdio();
	reset_signals();
	signal(SIGCHLD, SIG_IGN);
	if (chdir("/") < 0)
		_exit(EXIT_FAILURE);
	for (size_t i = 0; i < count; i++)
		polled[i] = (struct pollfd){ .fd = sockets[i], .events = POLLIN };
	while (open_count > 0 && poll(polled, count, -1) > 0)
		for (size_t i = 0; i < count; i++)
			if (polled[i].revents && !serve_request(polled[i].fd, &programs[i])) {
				close_fd(&polled[i].fd);
				open_count--;
			}
	_exit(EXIT_SUCCESS);
}

int launcher_open(const struct launcher_program *programs, size_t count)
{
	int sockets[LAUNCHER_PROGRAMS_MAX], ends[2];
	size_t opened = 0;
	pid_t pid;

	if (count == 0)
		return 0;
	if (count > LAUNCHER_PROGRAMS_MAX)
		return -E2BIG;
	for (; opened < count && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0; opened++) {
		programs[opened].handle->fd = ends[0];
		sockets[opened] = ends[1];
	}
	pid = opened < count ? last_error() : child_fork(CHILD_OWN_SESSION);
	if (pid == 0)
		serve(programs, sockets, opened);
	for (size_t i = 0; i < opened; i++) {
		close(sockets[i]);
		programs[i].handle->pid = pid;
		if (pid < 0)
			launcher_close(programs[i].handle);
	}
	return MIN(pid, 0);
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
