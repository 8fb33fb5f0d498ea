/* SPDX-License-Identifier: Apache-2.0 */
#include "loop/loop.h"

static int epoll_fd = -1;
static struct timer *timers; /* soonest first */

int loop_open(void)
{
	epoll_fd = or_errno(epoll_create1(EPOLL_CLOEXEC));
	return MIN(epoll_fd, 0);
}

void loop_turn(void)
{
	struct epoll_event event;

	if (epoll_wait(epoll_fd, &event, 1, timeout_until(timers ? timers->deadline_ms : NEVER)) == 1) {
		struct watch *watch = event.data.ptr;

		watch->ready(watch, event.events);
	}
	if (timers && timers->deadline_ms <= now_ms()) {
		struct timer *due = timers;

		timers = due->next;
		due->fire(due);
	}
}

int watch_set(struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int operation = EPOLL_CTL_MOD;

	if (events == watch->events)
		return 0;
	if (!events)
		operation = EPOLL_CTL_DEL;
	else if (!watch->events)
		operation = EPOLL_CTL_ADD;
	if (epoll_ctl(epoll_fd, operation, watch->fd, &event) < 0 && events)
		return last_error();
	watch->events = events;
	return 0;
}

void watch_close(struct watch *watch)
{
	watch_set(watch, 0);
	close_fd(&watch->fd);
}

void timer_set(struct timer *timer, uint64_t deadline_ms)
{
	struct timer **place = &timers;

	list_remove(&timers, timer);
	if (deadline_ms == NEVER)
		return;
	/* A deadline in the past counts as now, so that a timer which keeps asking for 0 starves no other. */
	timer->deadline_ms = MAX(deadline_ms, now_ms());
	while (*place && (*place)->deadline_ms <= timer->deadline_ms)
		place = &(*place)->next;
	timer->next = *place;
	*place = timer;
}
