/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* How close a container is to its memory limit, page cache apart, and the events that say to look again. */

#include "cgroup/cgroup.h"

struct headroom {
	int dir;
	bool v2;
	int limit, stat; /* held open, since a reading races the workload */
	int changes;     /* an inotify instance, readable once a limit has been written; or negative */
	int notifier;    /* v1: an eventfd; or negative. On v2, memory.events tells of the throttle. */
};

int headroom_open(struct headroom *headroom, const struct cgroup *cgroup);
/* It can take some milliseconds. */
void headroom_close(struct headroom *headroom);

/* The limit is 0 if there is none. What is used is what reclaim cannot free, or has moved to swap. */
int headroom_read(const struct headroom *headroom, uint64_t *ret_limit_bytes, uint64_t *ret_used_bytes);
/* Empties both descriptors, and returns whether the notifier had fired. */
bool headroom_take_events(const struct headroom *headroom);
/* Replaces the notifier, or only closes it for a threshold of 0. It waits for a few RCU grace periods. */
void headroom_notify_from(struct headroom *headroom, uint64_t threshold_bytes, uint64_t limit_bytes);

/* The same measure for one process: 0 once it is exiting. */
uint64_t process_unreclaimable_bytes(pid_t pid);
