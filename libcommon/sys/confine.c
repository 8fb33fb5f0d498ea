/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/confine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/util.h"

#define CAPABILITY(name) (UINT64_C(1) << (name))
#define CHECKPOINT_RESTORE 40 /* Linux 5.9; stat() in /proc/PID/map_files needs it */

/* Signals, cgroup files that a user namespace's root owns, and /proc entries of other users' processes. */
#define WATCHING_CAPABILITIES                                                                                \
	(CAPABILITY(CAP_KILL) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_SYS_PTRACE))
/* Also opening the kernel's log, and a watcher's OOM score and priority. */
#define ADMITTING_CAPABILITIES                                                                               \
	(WATCHING_CAPABILITIES | CAPABILITY(CAP_SYSLOG) | CAPABILITY(CAP_SYS_RESOURCE) |                     \
	 CAPABILITY(CAP_SYS_NICE) | CAPABILITY(CHECKPOINT_RESTORE))
/* Root's files, and /proc entries. No signals. */
#define READING_CAPABILITIES                                                                                 \
	(CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CHECKPOINT_RESTORE))

/* make_filter.c has the list of calls. */
static const struct sock_filter filter_steps[] = {
#include "libcommon/sys/filter.inc"
};

/* Whether this process, or one that it was forked from, has loaded the filter. */
static bool filtered;

static int keep_capabilities(uint64_t wanted)
{
	cap_t capabilities = cap_get_proc();
	int r;

	if (!capabilities)
		return last_error();
	cap_clear_flag(capabilities, CAP_INHERITABLE);
	for (cap_value_t value = 0; value < MIN(cap_max_bits(), 64); value++) {
		if (wanted & CAPABILITY(value))
			continue;
		cap_set_flag(capabilities, CAP_EFFECTIVE, 1, &value, CAP_CLEAR);
		cap_set_flag(capabilities, CAP_PERMITTED, 1, &value, CAP_CLEAR);
	}
	r = or_errno(cap_set_proc(capabilities));
	cap_free(capabilities);
	return r;
}

static int load_filter(void)
{
	const struct sock_fprog program = { ARRAY_SIZE(filter_steps), (struct sock_filter *)filter_steps };
	int r = or_errno(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0));

	filtered = r == 0;
	return r;
}

int confine(enum confinement level)
{
	static const uint64_t kept[] = {
		[CONFINE_ADMITTING] = ADMITTING_CAPABILITIES,
		[CONFINE_WATCHING] = WATCHING_CAPABILITIES,
		[CONFINE_READING] = READING_CAPABILITIES,
	};
	int privileges = or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	int capabilities = keep_capabilities(kept[level]);
	int filter = filtered ? 0 : load_filter();

	return privileges ?: capabilities ?: filter;
}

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
