/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/state.h"

#include <sys/epoll.h>

int watcher_listen(struct watcher *watcher, int fd, uint32_t events)
{
	/* By edge, since a dead process and a removed cgroup stay ready for ever. */
	struct epoll_event event = { .events = events | EPOLLET, .data.fd = fd };

	return fd < 0 ? 0 : or_errno(epoll_ctl(watcher->epoll, EPOLL_CTL_ADD, fd, &event));
}

int watcher_start_helper(struct watcher *watcher, struct helper *helper, uint64_t limit_ms,
                         void (*job)(void *), int keep)
{
	int r = helper_start(helper, limit_ms, job, watcher, &keep, 1);

	/* If this fails, the helper's end is noticed at its deadline. */
	if (r == 0)
		watcher_listen(watcher, helper->fd, EPOLLIN);
	return r;
}

/* A run's own thrash_timeout and grace together may take as long as the host's. */
static void limit_thrashing(struct watcher *watcher)
{
	const struct run_settings *settings = &watcher->record.settings;
	struct escalation *escalation = &watcher->termination.escalation;
	uint64_t left_ms = settings->host_thrash_timeout_ms - settings->thrash_timeout_ms;

	if (settings->host_thrash_timeout_ms > 0)
		escalation->kill_by_ms = MIN(escalation->kill_by_ms,
		                             watcher->now_ms + left_ms + grace_at_host_limit_ms(settings));
}

void watcher_apply_policy(struct watcher *watcher, enum oom_policy policy, enum cause cause)
{
	struct record *record = &watcher->record;
	bool graceful = policy == OOM_POLICY_STOP;

	if (policy == OOM_POLICY_REPORT ||
	    (record->initiator != INITIATOR_NONE && record->initiator != INITIATOR_RECOVERY))
		return;
	if (!mode_enforces(&record->settings)) {
		watcher_note(watcher, graceful ? STEP_WOULD_STOP : STEP_WOULD_KILL);
		return;
	}
	record->initiator = INITIATOR_POLICY;
	record->cause = cause;
	if (cause == CAUSE_THRASH)
		limit_thrashing(watcher);
	escalation_stop(&watcher->termination.escalation, watcher->now_ms,
	                graceful ? record->settings.stop_grace_ms : 0);
}
