/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/priority.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* From Linux 6.12, a task with a shorter slice preempts others when it wakes. This is the shortest. */
#define SLICE_NS 100000
#define RESET_ON_FORK 1

/* The kernel's struct sched_attr, which glibc declares only from 2.41. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_ns, deadline_ns, period_ns;
};

static struct {
	unsigned holders;
	bool forks_handled;
	struct scheduling scheduling;
	int timer_slack_ns;
} original;

static int set_scheduling(struct scheduling scheduling)
{
	scheduling.size = sizeof(scheduling);
	return or_errno(syscall(SYS_sched_setattr, 0, &scheduling, 0));
}

/* In a child too: the kernel resets that to its own defaults, which need not be what the engine chose. */
static void restore(void)
{
	if (original.holders == 0)
		return;
	original.holders = 0;
	set_scheduling(original.scheduling);
	prctl(PR_SET_TIMERSLACK, original.timer_slack_ns);
}

void priority_raise(bool real_time)
{
	if (original.holders > 0) {
		original.holders++;
		return;
	}
	original.forks_handled = original.forks_handled || pthread_atfork(NULL, NULL, restore) == 0;
	if (!original.forks_handled ||
	    syscall(SYS_sched_getattr, 0, &original.scheduling, sizeof(original.scheduling), 0) < 0 ||
	    original.scheduling.priority > 0)
		return;
	original.holders = 1;
	original.scheduling.runtime_ns = 0; /* the default slice, which would be kept as a chosen one */
	original.timer_slack_ns = prctl(PR_GET_TIMERSLACK);
	/* A cpu cgroup may have no real-time budget. */
	if (!real_time || set_scheduling((struct scheduling){
				  .policy = SCHED_RR, .flags = RESET_ON_FORK, .priority = 1 }) < 0)
		set_scheduling((struct scheduling){ .policy = SCHED_OTHER,
		                                    .flags = RESET_ON_FORK,
		                                    .nice = PRIO_MIN,
		                                    .runtime_ns = SLICE_NS });
}

void priority_restore(void)
{
	if (original.holders > 1)
		original.holders--;
	else
		restore();
}
