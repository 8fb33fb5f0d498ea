/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The inside of a watcher, for the files that make it up: watcher.c and watcher_*.c. */

#include "kill/termination.h"
#include "memory/oom.h"
#include "policy/exit_cause.h"
#include "store/live.h"
#include "sys/child.h"
#include "watcher/watcher.h"

struct watcher {
	struct host *host;
	bool embedded, resumed;
	int epoll;
	struct run_lock lock;
	struct termination termination;
	uint64_t now_ms, wake_ms, next_check_ms;

	/* Gathered during a poll, and dealt with at its end, when no kill is waiting. */
	uint64_t new_steps;
	uint64_t new_oom_kills;
	unsigned news;
	bool unsaved;

	bool engine_killed, deleted, init_ended;
	uint64_t kill_expected_ms; /* since when the runtime's SIGKILL has been awaited, or 0 */

	struct {
		struct oom_watch watch;
		struct thrash_meter thrash;
		uint64_t hanging_ms, killed_ms; /* when each began or last happened, or 0 */
		bool undecided;
	} memory;

	struct {
		struct helper helper;
		struct diagnosis *diagnosis; /* shared with the helper */
		uint64_t next_ms, since_ms;
	} stuck;

	struct {
		struct helper helper;
		uint64_t since_ms, next_ms;
		bool tried;
	} ending;

	struct record record; /* last, for the sake of its untouched pages */
};

static inline void watcher_note(struct watcher *watcher, enum step_kind kind)
{
	watcher->new_steps |= step_bit(kind);
}

/* Whether the step is in the record, or about to be. */
static inline bool watcher_has_noted(const struct watcher *watcher, enum step_kind kind)
{
	return (watcher->new_steps & step_bit(kind)) || record_step(&watcher->record, kind);
}

static inline void watcher_wake_by(struct watcher *watcher, uint64_t time_ms)
{
	watcher->wake_ms = MIN(watcher->wake_ms, time_ms);
}

/* Has a change on the descriptor wake the watcher. */
int watcher_listen(struct watcher *watcher, int fd, uint32_t events);
/* Starts a helper on the watcher, and wakes for its end. */
int watcher_start_helper(struct watcher *watcher, struct helper *helper, uint64_t limit_ms,
                         void (*job)(void *), int keep);

/* OOM kills, hangs at the limit, thrashing, and the policy for each. */
void watcher_check_memory(struct watcher *watcher, bool periodic);
bool watcher_oom_is_recent(const struct watcher *watcher);
/* Diagnosis, rung 4, abandonment and stuck_program. */
void watcher_check_stuck(struct watcher *watcher);
void watcher_forget_diagnosis(struct watcher *watcher);
/* The last process has gone: the cause, and the release of the GPUs. It may leave that to a later poll. */
void watcher_record_exit(struct watcher *watcher);
/* The cgroup's removal and the history. */
void watcher_clean_up(struct watcher *watcher);
/* Puts what a poll gathered into the record, the counters and the events. */
void watcher_flush(struct watcher *watcher);
