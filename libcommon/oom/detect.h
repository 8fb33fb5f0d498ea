/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Detects OOM kills anywhere in a container, and whose limit caused them. It does not allocate.
 *
 * A cgroup can be removed before it is read, and then only the kernel's log decides. So such a kill can be
 * missed if the log cannot be read; or if it is rate-limited, the victim is not init, and the host has v2 or
 * the limit is a parent's.
 */

#include "oom/kernel_report.h"

struct oom_watch {
	const struct cgroup *cgroup;
	bool v2;
	int counters; /* memory.events, which raises POLLPRI; or memory.oom_control */
	int notifier; /* v1: an eventfd, raised at the limit of the cgroup or a parent, and at its removal */
	struct oom_log log;
	bool hanging;      /* at a limit with the v1 OOM killer disabled */
	bool has_own_kill; /* one that was not nested, and not from before this watch */
	uint64_t kills_read, own_limit_bytes;
	uint64_t removal_signal_ms; /* when the notifier's signal for the removal was discounted, or 0 */

	/* The counts at the last kill or quiet period. What has risen since tells whose limit a kill is. */
	struct {
		uint64_t events, hits[OOM_LIMIT_HOST];
	} baseline;

	/* The kills since the last quiet period. Counters and log each miss some, so the larger counts. */
	struct oom_burst {
		uint64_t counted, logged, reported;
		uint64_t last_ms; /* of the latest sign of an OOM, or 0 */
	} burst;
};

/* Goes on from an earlier watcher's `facts`, if any. Without a memory cgroup it sees nothing. */
int oom_watch_open(struct oom_watch *watch, const struct cgroup *cgroup, pid_t init,
                   const struct oom_facts *facts);
void oom_watch_close(struct oom_watch *watch);
/*
 * Has the kernel kill every process along with its victim, on v2. That leaves only the kernel's log to say
 * who the victim was, so without the log it is not done.
 */
void oom_watch_set_group_kill(struct oom_watch *watch);

struct oom_events {
	uint64_t kills;
	bool at_limit;
	bool at_own_limit; /* at the container's own limit, with no kill counted yet */
	bool only_nested;  /* each of the kills was at a limit that the container set inside itself */
	bool undecided;    /* the kernel has yet to tell whether a removed cgroup's last moment had an OOM */
	uint64_t next_ms;  /* when to read again although no descriptor is ready, or NEVER */
};

/* Brings `facts` up to date and returns what is new. */
struct oom_events oom_watch_read(struct oom_watch *watch, struct oom_facts *facts, uint64_t now_ms);
/* The first reading of a container that has run unwatched, whose limits' events nobody has seen. */
void oom_watch_read_earlier(struct oom_watch *watch, struct oom_facts *facts, uint64_t now_ms);
/* Fills in the limit and the peak for a container that hangs. */
void oom_watch_note_hang(struct oom_watch *watch, struct oom_facts *facts);
