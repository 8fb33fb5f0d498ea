/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/launcher.h"

#include <poll.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "sys/child.h"
#include "sys/clock.h"
#include "sys/file.h"

/* A message carries the program's standard input and, optionally, its standard output. */
struct envelope {
	struct msghdr header;
	struct iovec payload;
	char byte;
	alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
};

static void envelope_init(struct envelope *envelope, size_t fd_count)
{
	*envelope = (struct envelope){
		.header = { .msg_iov = &envelope->payload,
		            .msg_iovlen = 1,
		            .msg_control = envelope->control,
		            .msg_controllen = CMSG_SPACE(fd_count * sizeof(int)) },
		.payload = { &envelope->byte, 1 },
	};
}

static void run_with_deadline(const char *const *argv, const int fds[2], uint64_t limit_ms)
{
	static char *const environment[] = { "PATH=" SYSTEM_PATH, NULL };
	uint64_t began = now_ms();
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
	while (pid > 0 && waitpid(pid, NULL, WNOHANG) == 0) {
		if (now_ms() - began >= limit_ms) {
			kill(-pid, SIGKILL);
			return;
		}
		sleep_ms(backoff_ms(now_ms() - began, 100));
	}
}

static void serve(int socket_fd, const char *const *argv, uint64_t limit_ms)
{
	for (;;) {
		struct envelope envelope;
		const struct cmsghdr *rights = (void *)envelope.control;
		int fds[2] = { -1, -1 };

		envelope_init(&envelope, ARRAY_SIZE(fds));
		if (recvmsg(socket_fd, &envelope.header, MSG_CMSG_CLOEXEC) <= 0)
			return;
		if (envelope.header.msg_controllen == 0)
			continue;
		memcpy(fds, CMSG_DATA(rights), MIN(sizeof(fds), rights->cmsg_len - CMSG_LEN(0)));
		if (fork() == 0) {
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
	const int fds[2] = { input, output };
	size_t count = output < 0 ? 1 : 2;
	struct envelope envelope;
	struct cmsghdr *rights = (void *)envelope.control;

	envelope_init(&envelope, count);
	rights->cmsg_len = CMSG_LEN(count * sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), fds, count * sizeof(int));
	return sendmsg(launcher->fd, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? last_error() : 0;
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
