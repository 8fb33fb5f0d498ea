/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/inherited.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/util.h"

#define DEFAULT_TIMER_SLACK_NS 50000
#define IOPRIO_OF_PROCESS 1

static int raise_limits(void)
{
	static const struct {
		int resource;
		rlim_t least;
	} needs[] = {
		{ RLIMIT_FSIZE, RLIM_INFINITY }, { RLIMIT_CPU, RLIM_INFINITY }, { RLIMIT_AS, RLIM_INFINITY },
		{ RLIMIT_DATA, RLIM_INFINITY },  { RLIMIT_STACK, 8 * MIB },     { RLIMIT_NOFILE, 1024 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		struct rlimit limit;

		if (getrlimit(needs[i].resource, &limit) < 0)
			return last_error();
		limit = (struct rlimit){ MAX(limit.rlim_cur, needs[i].least),
			                 MAX(limit.rlim_max, needs[i].least) };
		if (setrlimit(needs[i].resource, &limit) < 0)
			return last_error();
	}
	return 0;
}

int reset_inherited(void)
{
	sigset_t signals;
	cpu_set_t cpus;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){}, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){}, NULL);
	umask(022);

	memset(&cpus, 0xff, sizeof(cpus));
	sched_setaffinity(0, sizeof(cpus), &cpus);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){});
	setpriority(PRIO_PROCESS, 0, 0);
	syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, 0);
	prctl(PR_SET_TIMERSLACK, DEFAULT_TIMER_SLACK_NS);
	return raise_limits();
}
