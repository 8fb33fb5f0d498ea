/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Notices OOM kills anywhere in a container, and whose limit it was. It neither blocks nor allocates. */

#include "cgroup/oom_log.h"

struct oom_facts {
	uint64_t kills, events;
	enum oom_limit limit;
	uint64_t limit_bytes, peak_bytes; /* 0 if unknown */
	int32_t victim_pid;               /* 0 if unknown */
	char victim[COMM_SIZE];
};

struct oom_watch {
	const struct cgroup *cgroup;
	pid_t init;
	bool v2;
	int counters; /* memory.events, which raises POLLPRI; or memory.oom_control */
	int notifier; /* v1: an eventfd, raised at the limit of the cgroup or a parent, and at its removal */
	int log;
	bool hanging; /* at a limit with the v1 OOM killer disabled */

	/*
	 * The notifier is raised some time after the removal. So one signal that is found together with the
	 * removal may be the limit's, and only a second one, or none, tells.
	 */
	bool signal_set_aside, undecided;
	struct oom_log last_log;
	/* A parent's limit that was seen while the cgroup stood is no sign of a kill in this container. */
	uint64_t events_read;
	bool at_own_limit;

	uint64_t kills_read, own_limit_bytes;
	/* As they stood at the last kill: what has risen since tells whose limit the next one is. */
	uint64_t events_before, own_hits_before, parent_hits_before;
};

/* Goes on from an earlier watcher's `facts`, if any. Without a memory cgroup it sees nothing. */
int oom_watch_open(struct oom_watch *watch, const struct cgroup *cgroup, pid_t init,
                   const struct oom_facts *facts);
void oom_watch_close(struct oom_watch *watch);

struct oom_news {
	uint64_t kills;
	bool at_limit;    /* on v1 this comes before the kill is counted, so look again soon */
	bool only_nested; /* each of the kills was at a limit that the container set inside itself */
};

/* Brings `facts` up to date and returns what is new. */
struct oom_news oom_watch_read(struct oom_watch *watch, struct oom_facts *facts);
/* Takes the times at a limit so far as having cost no process, so that no later kill is put down to them. */
void oom_watch_acquit(struct oom_watch *watch, const struct oom_facts *facts);
/* Fills in the limit and the peak for a container that hangs. */
void oom_watch_blame_hang(struct oom_watch *watch, struct oom_facts *facts);
