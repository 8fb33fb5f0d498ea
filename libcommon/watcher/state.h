/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The inside of a watcher, for the files of this folder. */

#include "config/host.h"
#include "kill/termination.h"
#include "oom/autopsy.h"
#include "oom/detect.h"
#include "report/container_log.h"
#include "run/exit_cause.h"
#include "run/live.h"
#include "run/record.h"
#include "sys/child.h"

/* Each is reported once, but for the OOM. Act on them in this order. */
enum watcher_event {
	WATCHER_OOM = 1 << 0,       /* the kernel has killed a process, or the container hangs at its limit */
	WATCHER_ABANDONED = 1 << 1, /* stuck, killed by the engine and under `abandon`: report an exit */
	WATCHER_EXITED = 1 << 2,    /* init is dead and no process is left */
	WATCHER_FINISHED = 1 << 3,  /* nothing is left to do: free the watcher */
};

struct watcher {
	struct host *host;
	const struct integration *integration;
	bool resumed;
	int epoll;
	int gpu_log; /* the kernel's log, for a run with NVIDIA's GPUs; else -1 */
	struct run_lock lock;
	struct termination termination;
	uint64_t now_ms, wake_ms, next_check_ms;

	/* Gathered during a poll, and dealt with at its end, when no kill is waiting. */
	uint64_t new_steps;
	uint64_t new_oom_kills;
	unsigned events;
	bool unsaved;

	bool engine_killed, deleted, init_ended;
	uint64_t kill_expected_ms; /* since when the runtime's SIGKILL has been awaited, or 0 */
	uint64_t engine_stop_ms;   /* when the engine last sent the stop signal, or 0 */

	struct {
		struct oom_watch watch;
		struct thrash_meter thrash;
		uint64_t hanging_ms, killed_ms; /* when each began or last happened, or 0 */
		pid_t untraced_victim;          /* whose parents are still to be looked up, or 0 */
		pid_t killed_exec;              /* for the next poll, or 0 */
		uint64_t resume_ms; /* when to continue an init that was stopped at the limit, or 0 */
		bool undecided;
	} memory;

	struct {
		struct memory_histories histories;
		struct memory_use use; /* at the latest sample */
		uint64_t began_ms, sampled_ms, next_ms, charged_bytes;
		struct helper helper;
		struct largest_processes *seen;        /* the latest list, or NULL */
		struct largest_processes *survey;      /* the next, shared with the helper */
		struct process_histories *processes;   /* NULL before the first survey */
		uint64_t surveyed_bytes, reread_bytes; /* what was held when processes were last read */
	} usage;

	struct {
		struct container_log log;
		enum step_kind detailed_step; /* the last that was told in full, and when */
		uint64_t detailed_ms;
		uint64_t untold;     /* a step_bit() for each step that the rate limit has held back */
		uint64_t told_early; /* and for each that this poll has told already */
		bool at_limit;       /* in this poll, with no kill known yet */
	} announce;

	struct {
		struct helper helper;
		struct diagnosis *diagnosis; /* shared with the helper */
		uint64_t next_ms, since_ms;
		uint64_t aborted_ms; /* when the watcher first aborted a mount, or 0 */
	} stuck;

	struct {
		struct helper helper;
		uint64_t since_ms, next_ms;
		bool tried;
	} finish;

	struct {
		int cpu_time; /* the cgroup's counter */
		uint64_t cpu_time_used;
		uint64_t busy_ms;  /* when the counter was last seen to have moved */
		uint64_t until_ms; /* checks may be left out before this; 0 if they may not */
	} idle;

	struct watcher_warning *warning; /* NULL without oom_signal */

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
/* Begins the container's end for this cause, unless it has begun or the mode forbids it. */
void watcher_apply_policy(struct watcher *watcher, enum oom_policy policy, enum cause cause);
