/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * A finding names a cause of a death or a hang that is no OOM. Each kind gathers its own evidence and has its
 * own words. To add one, define a `struct finding_kind` in this folder and append it to the table in
 * monitor.c. The record, `why`, the events, the metrics and the container's log then have it.
 */

#include "findings/deaths.h"

enum look_time {
	LOOK_AT_POLL = 1 << 0,    /* at each poll until the exit, as when a descriptor wakes the watcher */
	LOOK_AT_CHECK = 1 << 1,   /* at the periodic check, which is skipped while the run uses no CPU time */
	LOOK_AT_EXIT = 1 << 2,    /* once, when the cause is known; the cgroup may have been removed */
	LOOK_AFTER_EXIT = 1 << 3, /* at later polls, until the run is archived; `processes` is closed */
	LOOK_WHEN_ASKED = 1 << 4, /* for `why` on a live run, in a helper: the only look that may block */
	LOOK_AT_DEATH = 1 << 5,   /* for each process that dies of a crash signal or of SIGSYS */
};

#define FINDING_STATE_SIZE 64

/* What a kind is called with. */
struct look {
	const struct finding_kind *kind;
	unsigned time; /* a set of enum look_time, since a check is a poll too */
	const struct record *record;
	const struct run_processes *processes;
	struct watched_run *run; /* NULL when asked */
	void *state;             /* the kind's own; zeros at first, and when asked */
	struct findings *findings;
	const struct death *death; /* at LOOK_AT_DEATH */
	bool awaits_helper; /* set it to delay the archiving until the next poll, which the kind must ask for
	                     */
};

#define look_state(look, type)                                                                               \
	({                                                                                                   \
		_Static_assert(sizeof(type) <= FINDING_STATE_SIZE, "every watcher pays for this state");     \
		(type *)(look)->state;                                                                       \
	})

struct finding_kind {
	char name[FINDING_KIND_SIZE];
	unsigned times; /* a set of enum look_time */
	void (*look)(struct look *look);
	/* Optional. A watcher calls `open` before the workload starts, or when it takes over. */
	void (*open)(struct look *look);
	void (*close)(struct look *look);
};

/*
 * Records a finding, or replaces the words of the one with the same kind and `subject`, which tells apart two
 * mounts or two processes. `for_log` is for one that ended the run or made a call fail.
 *
 * Neither text has a line break, and `message` has no full stop. A path in the container may be a secret, so
 * it goes at the end of `message`, after REASON_MOUNT_CLAUSE or REASON_FILE_CLAUSE, and never in `advice`.
 */
void finding_add(struct look *look, uint64_t subject, bool for_log, const char *message, const char *advice);
/* The place for a finding: that of its kind and subject, a free one, or else its kind's oldest. Or NULL. */
struct finding *findings_slot(struct findings *findings, const char *kind, uint64_t subject);

/* Whether this is the look at the exit of a run that ended by itself, and is not known to have ended well. */
bool look_sees_failure(const struct look *look);
/* The cgroup in which a controller, such as "pids", acts on the run. A job may share its caller's. */
int look_open_cgroup(const struct look *look, const char *controller, bool *ret_own);

struct helper_look {
	const struct store *store;
	struct look look;
	void (*function)(struct look *look);
};

/* A helper's function, for a struct helper_look. It opens the run's processes again. */
void look_in_helper(void *context);
/* For a watcher's look that can block. `function` has no `run`, and its state is a copy. */
int look_start_helper(struct look *look, struct helper *helper, uint64_t limit_ms,
                      void (*function)(struct look *look));
/* At each later poll. Once the helper has ended, it adds what that has found. */
void look_collect_helper(struct look *look, struct helper *helper);

/* Of three wordings, the one for the run's engine. The first is for Docker, Podman and their like. */
static inline const char *for_engine(const struct record *record, const char *container, const char *pod,
                                     const char *job)
{
	if (record->integration == INTEGRATION_JOB)
		return job;
	return record->pod[0] ? pod : container;
}
