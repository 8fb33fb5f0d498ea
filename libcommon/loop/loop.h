/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A process's one epoll loop. A turn delivers one event, so a callback may free any watch or timer. */

#include <sys/epoll.h>

#include "sys/clock.h"

struct watch {
	int fd;
	uint32_t events; /* what is being waited for; 0 is nothing, not even a hang-up */
	void (*ready)(struct watch *watch, uint32_t events);
};

struct timer {
	void (*fire)(struct timer *timer);
	uint64_t deadline_ms;
	struct timer *next;
};

int loop_open(void);
void loop_turn(void);

int watch_set(struct watch *watch, uint32_t events);
/* A worker may hold a copy of the descriptor, so close() alone would not take it out of the loop. */
void watch_close(struct watch *watch);

/* It fires once. NEVER cancels it, and 0 means the next turn. */
void timer_set(struct timer *timer, uint64_t deadline_ms);
