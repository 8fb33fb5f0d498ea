/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What the watcher shares with the monitors that it polls, one for each subject (OOMs, stuck tasks, GPU
 * errors, findings).
 *
 * A monitor keeps its state in a struct of its own, and has three calls: SUBJECT_monitor_open(), _poll() and
 * _close(). In a poll it writes what it finds into the record, notes steps, and says when to poll it again.
 * The watcher then saves the record and reports the steps. A poll must not delay a kill, so whatever can
 * block runs in a helper.
 */

#include "kill/termination.h"
#include "sys/child.h"

struct watched_run {
	const struct store *store;
	const struct integration *integration;
	struct termination termination; /* the run's processes, and how far their kill has come */
	int epoll;
	bool init_ended;
	bool engine_killed;      /* the engine has asked for SIGKILL */
	uint64_t engine_signals; /* a signal_bit() for each other signal that it has sent init */

	uint64_t oom_kill_due_ms; /* until then, an OOM victim may be exiting */

	uint64_t now_ms; /* when this poll began */
	uint64_t wake_ms;
	uint64_t new_steps; /* a step_bit() for each step that is not in the record yet */
	uint32_t new_findings,
		unlogged_findings; /* a bit for each of the record's that is still to be told */
	bool unsaved;              /* set by whoever changes the record */

	struct record record; /* last, since most of its pages are never touched */
};

/* The step is recorded and reported at the end of the poll, after any kill. */
static inline void watched_note(struct watched_run *run, enum step_kind kind)
{
	run->new_steps |= step_bit(kind);
}

/* Whether the step is in the record, or about to be. */
static inline bool watched_has_noted(const struct watched_run *run, enum step_kind kind)
{
	return (run->new_steps & step_bit(kind)) || record_step(&run->record, kind);
}

/* Meanwhile the run's processes are not read in /proc, which can cause a second kill; see oom/usage.h. */
static inline bool watched_expects_oom_kill(const struct watched_run *run)
{
	return run->now_ms < run->oom_kill_due_ms;
}

/* Asks for the next poll by that time. Each poll must ask again. */
static inline void watched_wake_by(struct watched_run *run, uint64_t time_ms)
{
	run->wake_ms = MIN(run->wake_ms, time_ms);
}

/* Asks for a poll at each change on the descriptor. A negative one is ignored. */
int watched_listen(struct watched_run *run, int fd, uint32_t events);
/* Needed even before a close, since a forked helper's copy would keep the descriptor in the epoll set. */
void watched_unlisten(struct watched_run *run, int fd);
/* Starts a helper that keeps one descriptor, and asks for a poll when it ends. */
int watched_start_helper(struct watched_run *run, struct helper *helper, uint64_t limit_ms,
                         void (*job)(void *), void *context, int keep);
/* Begins to stop or kill the run for this cause, unless it is being ended already or the mode forbids it. */
void watched_apply_policy(struct watched_run *run, enum oom_policy policy, enum cause cause);
