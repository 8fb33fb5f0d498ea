/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Supervises one run from its admission to the history, by polling the monitors of kill/watched_run.h. The
 * shim runs many watchers in its loop; process.h runs one in a process of its own.
 *
 * A poll reads and writes /proc, the cgroup and the state directory itself. What can block without limit runs
 * in forked helpers, which the caller's process must reap. A poll does wait briefly: for an OOM victim to
 * exit (oom/sampler.h), for v1 to set a memory threshold (oom/headroom.h), and for a last message to be
 * written (report/announce.h). Outside the shim, it also archives the run itself if it cannot fork.
 */

#include "config/host.h"
#include "run/live.h"

struct watcher;

/* Each is reported once, but for the OOM. Act on them in this order. */
enum watcher_event {
	WATCHER_OOM = 1 << 0,       /* the kernel has killed a process, or the container hangs at its limit */
	WATCHER_ABANDONED = 1 << 1, /* stuck, killed by the engine and under `abandon`: report an exit */
	WATCHER_EXITED = 1 << 2,    /* init is dead and no process is left */
	WATCHER_FINISHED = 1 << 3,  /* nothing is left to do: free the watcher */
};

/*
 * Arms OOM detection for a stored record, and reserves all that a kill will need. `integration` is the one
 * that will poll it, or NULL. With `takes_over` it goes on from where the run's last watcher died.
 */
int watcher_open(struct host *host, const struct integration *integration, struct run_lock lock,
                 const struct record *record, bool takes_over, struct watcher **ret);
/* Gives it the container's standard error, as container_log_open() takes it. Before the first poll. */
void watcher_take_log(struct watcher *watcher, int fd);
/* Returns the lock, still held. */
struct run_lock watcher_close(struct watcher *watcher);

/* Poll when this descriptor is readable or this time has come. Earlier is harmless. */
int watcher_fd(const struct watcher *watcher);
uint64_t watcher_wake_ms(const struct watcher *watcher);
/* Returns a set of enum watcher_event. */
unsigned watcher_poll(struct watcher *watcher);
/* For when only the time has come. Returns true, and sets a new time, if no poll is needed. */
bool watcher_skip_poll(struct watcher *watcher);

/* These take effect in the next watcher_poll(). */
void watcher_request(struct watcher *watcher, struct request request);
/* For init's parent, which alone is sure to learn the status. */
void watcher_init_reaped(struct watcher *watcher, int wait_status);
/* For the parent of an exec that SIGKILL has ended. */
void watcher_exec_killed(struct watcher *watcher, pid_t pid);

/* Whether the engine must not hear of init's exit yet, because the watcher is still ending the others. */
bool watcher_holds_exit(const struct watcher *watcher);
/* Whether the engine has asked for SIGKILL, or init is dying. */
bool watcher_init_is_ending(const struct watcher *watcher);
/* Whether a helper is moving the run to the history. */
bool watcher_is_archiving(const struct watcher *watcher);
/* Whether oom_signal is armed. */
bool watcher_warns_of_oom(const struct watcher *watcher);
/* The process that guards its memory throttle and belongs in the watcher's cgroup, or 0. */
pid_t watcher_guard_pid(const struct watcher *watcher);
const struct record *watcher_record(const struct watcher *watcher);
