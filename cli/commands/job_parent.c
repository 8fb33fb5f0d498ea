/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/job_parent.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli.h"
#include "sys/child.h"

/* A watcher that is stopped costs the record its exit code, and the shell no more than this. */
#define WATCHER_LIMIT_MS (5 * SECOND_MS)
#define PROBE_LIMIT_MS (5 * SECOND_MS)
#define PROBE_NAME "signals"

static sigset_t only(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return set;
}

pid_t job_parent_fork(bool detached)
{
	struct sigaction on_child;
	sigset_t all, mask;
	pid_t pid;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &on_child);
	pid = child_fork(detached ? 0 : CHILD_DIES_WITH_PARENT);
	if (pid <= 0) {
		sigaction(SIGCHLD, &on_child, NULL);
		sigprocmask(SIG_SETMASK, &mask, NULL);
	}
	return pid;
}

/*
 * A signal for the whole process group, as Ctrl-C or `kill %1`, reaches the command by itself and must not
 * come twice. Nothing in a signal says that it was one. So a probe process waits in the group with all
 * signals blocked, and tells whether it has the same one pending.
 */
struct probe {
	pid_t pid;
	int socket;
};

static _Noreturn void answer_as_probe(int socket)
{
	/* `pkill quietus` must miss it, or would be taken for a signal to the group. */
	prctl(PR_SET_NAME, PROBE_NAME);
	snprintf(program_invocation_name, strlen(program_invocation_name) + 1, PROBE_NAME);
	close_other_fds(&socket, 1);
	for (siginfo_t asked, own; read(socket, &asked, sizeof(asked)) == sizeof(asked);) {
		const sigset_t one = only(asked.si_signo);
		bool same = sigtimedwait(&one, &own, &(struct timespec){}) > 0 && own.si_pid == asked.si_pid;

		write_all(socket, &same, sizeof(same));
	}
	_exit(EXIT_SUCCESS);
}

static struct probe probe_start(void)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
		return (struct probe){ .socket = -1 };
	pid = child_fork(CHILD_DIES_WITH_PARENT);
	if (pid == 0)
		answer_as_probe(ends[1]);
	close(ends[1]);
	return (struct probe){ pid, ends[0] };
}

/* The kernel signals a group's newest process first, so the probe has its copy by now. */
static bool probe_has(struct probe *probe, const siginfo_t *signal)
{
	bool same = false;

	if (write_all(probe->socket, signal, sizeof(*signal)) < 0 ||
	    poll(&(struct pollfd){ probe->socket, POLLIN }, 1, (int)PROBE_LIMIT_MS) <= 0 ||
	    read(probe->socket, &same, sizeof(same)) <= 0)
		close_fd(&probe->socket);
	return same;
}

static void probe_stop(struct probe *probe)
{
	close_fd(&probe->socket);
	if (probe->pid > 0 && kill(probe->pid, SIGKILL) == 0)
		waitpid(probe->pid, NULL, 0);
}

static void pass_on(const siginfo_t *signal, pid_t command, struct probe *probe)
{
	char sender[COMM_SIZE];
	bool for_group;

	/* Our own is the SIGPIPE of a probe that has gone. */
	if (signal->si_pid == getpid())
		return;
	/* systemd signals every process of our cgroup, in which the command is not. */
	proc_read_comm(signal->si_pid, sender);
	for_group = probe_has(probe, signal) && !streq(sender, "systemd");
	/* A command such as `timeout` makes a group of its own. */
	if (for_group && getpgid(command) == command)
		killpg(command, signal->si_signo);
	else if (!(for_group && getpgid(command) == getpgrp()) && signal->si_pid != command)
		kill(command, signal->si_signo);
}

/* What the command has done, without reaping it: CLD_EXITED and so on, or 0 while it runs. */
static siginfo_t state_of(pid_t command)
{
	siginfo_t state = {};

	waitid(P_PID, (id_t)command, &state, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
	return state;
}

static void deliver_pending(int number)
{
	const sigset_t one = only(number);

	sigprocmask(SIG_UNBLOCK, &one, NULL);
	sigprocmask(SIG_BLOCK, &one, NULL);
}

/* The signal is made pending first, so that a SIGCONT for the group cancels it however early that comes. */
static void stop_with(pid_t command, int number)
{
	signal(number, SIG_DFL);
	raise(number);
	if (state_of(command).si_code != CLD_STOPPED)
		signal(number, SIG_IGN);
	deliver_pending(number);
	signal(number, SIG_DFL);
}

/* Returns how the command ended. */
static siginfo_t relay_signals(pid_t command)
{
	struct probe probe = probe_start();
	bool suspended = false;
	siginfo_t state;
	sigset_t all;

	sigfillset(&all);
	do {
		siginfo_t received;
		int number = sigwaitinfo(&all, &received);

		if (number > 0 && number != SIGCHLD)
			pass_on(&received, command, &probe);
		suspended = number == SIGTSTP || (suspended && number != SIGCONT);
		state = state_of(command);
		/* Whoever sent SIGSTOP to the command alone will continue it alone. */
		if (state.si_code == CLD_STOPPED && number != SIGCONT &&
		    (state.si_status != SIGSTOP || suspended))
			stop_with(command, state.si_status == SIGSTOP ? SIGTSTP : state.si_status);
	} while (state.si_code == 0 || state.si_code == CLD_STOPPED);
	probe_stop(&probe);
	return state;
}

void job_parent_wait(pid_t command, int socket, bool detached)
{
	siginfo_t end = {};

	/* A pipe must end when the command closes it. */
	close_other_fds(&socket, 1);
	detach_stdio();
	/* A logout may signal what is left of the session, and a detached job is to outlive that. */
	if (detached)
		waitid(P_PID, (id_t)command, &end, WEXITED | WNOWAIT);
	else
		end = relay_signals(command);
	/* By this byte, a watcher that is too late knows that we were not killed. */
	send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (shutdown(socket, SHUT_WR) == 0)
		poll(&(struct pollfd){ socket }, 1, (int)WATCHER_LIMIT_MS);
	waitpid(command, NULL, 0);
	if (end.si_code == CLD_EXITED)
		_exit(end.si_status);
	/* The only core worth having is the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(end.si_status, SIG_DFL);
	raise(end.si_status);
	deliver_pending(end.si_status);
	_exit(128 + end.si_status);
}
