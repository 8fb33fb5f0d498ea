/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Supervises one container from its admission to its place in the history. No call blocks, so the shim runs
 * many in its loop; process.h runs one in a process of its own. A watcher forks helpers and leaves it to its
 * process to reap them.
 */

#include "watcher/state.h"

/*
 * Arms OOM detection for a stored record, and reserves all that a kill will need. `integration` is the one
 * that will poll it, or NULL. With `takes_over` it goes on from where the run's last watcher died.
 */
int watcher_open(struct host *host, const struct integration *integration, struct run_lock lock,
                 const struct record *record, bool takes_over, struct watcher **ret);
/* Hands it the container's standard error, as container_log_open() takes it. Before the first poll. */
void watcher_take_log(struct watcher *watcher, int fd);
/* Returns the lock, still held. */
struct run_lock watcher_close(struct watcher *watcher);

/* Call it when `epoll` is readable or `wake_ms` has come, or earlier. Returns watcher_events. */
unsigned watcher_poll(struct watcher *watcher);
/* For when only `wake_ms` has come. Returns true, with a new `wake_ms`, if no poll is needed. */
bool watcher_skip_poll(struct watcher *watcher);

/* These take effect in the next watcher_poll(). */
void watcher_request(struct watcher *watcher, struct request request);
/* For init's parent, which alone is sure to learn the status. */
void watcher_init_reaped(struct watcher *watcher, int wait_status);
/* For the parent of an exec that SIGKILL has ended. */
void watcher_exec_killed(struct watcher *watcher, pid_t pid);

/* Whether the engine must not hear of init's exit yet, because the watcher is still ending the others. */
bool watcher_holds_exit(const struct watcher *watcher);
