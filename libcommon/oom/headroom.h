/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* How close a container is to a memory limit, not counting page cache, and the throttle near that limit. */

#include "cgroup/cgroup.h"
#include "oom/policy.h"
#include "run/record.h"
#include "sys/child.h"

/* One cgroup's files, held open since a reading races the workload. Each is negative if it is missing. */
struct headroom_files {
	int dir, limit, charged, stat;
	int swap;   /* v2 */
	int kernel; /* v1 */
};

struct headroom {
	const struct cgroup *cgroup;
	bool v2;
	uint64_t stat_lag_bytes; /* by how much memory.stat can be behind */
	bool has_unlisted;       /* the last reading had more than that unexplained, as huge pages are */
	struct headroom_files own, parent;
	int pressure; /* v2 with PSI; or negative */
	int changes;  /* an inotify instance, readable once a limit has been written; or negative */
	int notifier; /* v1: an eventfd; or negative. On v2, memory.events tells of the throttle. */
};

/* Memory of which a cgroup's files do not tell whether reclaim can free it. Its processes' files do. */
struct unclear_memory {
	uint64_t kernel_bytes;    /* v1 has one figure for dentries and page tables alike */
	uint64_t lazy_free_bytes; /* given up with MADV_FREE, and perhaps used again since */
};

int headroom_open(struct headroom *headroom, const struct cgroup *cgroup);
/* It can take some milliseconds. */
void headroom_close(struct headroom *headroom);

/* Fills in `seen`, except `throttled`, and drains both descriptors. Unclear memory counts as free. */
int headroom_read(struct headroom *headroom, struct warning_observation *seen,
                  struct unclear_memory *ret_unclear);
/* Replaces the notifier with one for the limits in `seen`. It waits for a few RCU grace periods. */
void headroom_notify(struct headroom *headroom, const struct warning_settings *settings,
                     const struct warning_observation *seen);

/* How much of the `unclear` memory the processes show to be in use. It can block, so it is for a helper. */
struct unclear_memory headroom_survey(const struct cgroup *cgroup, struct unclear_memory unclear);

/* The same measure for one process: 0 once it is exiting. */
uint64_t headroom_used_by(const struct headroom *headroom, pid_t pid);

/*
 * Throttles a workload with v2's memory.high. That would outlive the supervisor and slow the container for
 * good, so a small process, quietus-guard, waits for the supervisor's death and then resets it.
 */

struct throttle {
	int dir;
	struct helper guard;
	int lifeline;                 /* the guard acts when this is closed */
	struct throttle_notes *notes; /* shared with the guard */
};

#define THROTTLE_NONE ((struct throttle){ .dir = -1, .guard = HELPER_NONE, .lifeline = -1 })

/* Starts a guard unless one runs. Returns 1 if it did. Nothing is throttled without a guard. */
int throttle_guard(struct throttle *throttle);
/*
 * Moves memory.high towards `bytes`, or puts it back for 0, and updates `setting`. A value below the limit
 * that somebody else has set is left alone.
 */
void throttle_set(struct throttle *throttle, struct throttle_setting *setting, uint64_t bytes,
                  uint64_t limit_bytes);
void throttle_close(struct throttle *throttle);
