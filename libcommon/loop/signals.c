/* SPDX-License-Identifier: Apache-2.0 */
#include "loop/signals.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "loop/loop.h"
#include "loop/reaper.h"

static void (*on_stop)(void);

static void signalled(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo signal;

	if (read(watch->fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGCHLD)
		reaper_collect();
	else if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT)
		on_stop();
}

int loop_handle_signals(void (*stop)(void), const int *ignored)
{
	static struct watch watch = { .ready = signalled };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	for (; *ignored; ignored++)
		sigaddset(&signals, *ignored);
	signal(SIGCHLD, SIG_DFL); /* were it ignored, no exit status would be kept */
	sigprocmask(SIG_SETMASK, &signals, NULL);
	on_stop = stop;
	watch.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return watch.fd < 0 ? last_error() : watch_set(&watch, EPOLLIN);
}
