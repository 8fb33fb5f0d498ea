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

/* The two share a process group, so the command has its own copy of what a terminal sends. */
static bool command_has_it_too(const siginfo_t *signal, pid_t command)
{
	if (signal->si_code != SI_KERNEL)
		return signal->si_pid == command;
	/* A hang-up goes to the session's leader alone. */
	if (signal->si_signo == SIGHUP || signal->si_signo == SIGCONT)
		return getsid(0) != getpid();
	return signal->si_signo != SIGALRM;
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
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, number);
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

static siginfo_t relay_signals(pid_t command, bool detached)
{
	bool suspended = false;
	sigset_t all;

	sigfillset(&all);
	for (;;) {
		siginfo_t received, state;
		int number = sigwaitinfo(&all, &received);

		if (number > 0 && number != SIGCHLD && !detached && !command_has_it_too(&received, command))
			kill(command, number);
		suspended = number == SIGTSTP || (suspended && number != SIGCONT);
		state = state_of(command);
		if (state.si_code != 0 && state.si_code != CLD_STOPPED)
			return state;
		/* Whoever sent SIGSTOP to the command alone will continue it alone. */
		if (state.si_code == CLD_STOPPED && number != SIGCONT && !detached &&
		    (state.si_status != SIGSTOP || suspended))
			stop_with(command, state.si_status == SIGSTOP ? SIGTSTP : state.si_status);
	}
}

void job_parent_wait(pid_t command, int socket, bool detached)
{
	siginfo_t end;

	/* A pipe must end when the command closes it. */
	close_other_fds(&socket, 1);
	detach_stdio();
	end = relay_signals(command, detached);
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
