/* SPDX-License-Identifier: Apache-2.0 */
#include "kill/watched_run.h"

#include <sys/epoll.h>

int watched_listen(struct watched_run *run, int fd, uint32_t events)
{
	/* Edge-triggered, since a dead process and a removed cgroup stay ready for ever. */
	struct epoll_event event = { .events = events | EPOLLET, .data.fd = fd };

	return fd < 0 ? 0 : or_errno(epoll_ctl(run->epoll, EPOLL_CTL_ADD, fd, &event));
}

void watched_unlisten(struct watched_run *run, int fd)
{
	epoll_ctl(run->epoll, EPOLL_CTL_DEL, fd, NULL);
}

int watched_start_helper(struct watched_run *run, struct helper *helper, uint64_t limit_ms,
                         void (*job)(void *), void *context, int keep)
{
	int r = helper_start(helper, limit_ms, job, context, &keep, 1);

	/* If this fails, the helper's end is noticed at its deadline. */
	if (r == 0)
		watched_listen(run, helper->fd, EPOLLIN);
	return r;
}

void watched_apply_policy(struct watched_run *run, enum oom_policy policy, enum cause cause)
{
	struct record *record = &run->record;
	bool graceful = policy == OOM_POLICY_STOP;

	if (policy == OOM_POLICY_REPORT ||
	    (record->initiator != INITIATOR_NONE && record->initiator != INITIATOR_RECOVERY))
		return;
	if (!mode_enforces(&record->settings)) {
		watched_note(run, graceful ? STEP_WOULD_STOP : STEP_WOULD_KILL);
		return;
	}
	record->initiator = INITIATOR_POLICY;
	record->cause = cause;
	escalation_stop(&run->termination.escalation, run->now_ms,
	                graceful ? record->settings.stop_grace_ms : 0);
}
