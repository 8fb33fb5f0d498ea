/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Supervises one container from its admission to its place in the history. No call blocks, so the shim runs
 * many in its loop; detach.h runs one in a process of its own. A watcher forks helpers and leaves it to its
 * process to reap them.
 */

#include "config/host.h"
#include "model/record.h"
#include "model/request.h"

struct watcher;

/*
 * Stores a newly admitted record and arms OOM detection. It reserves all that a kill will need. An
 * `embedded` watcher leaves the cgroup and the live record in place until it gets REQUEST_DELETED.
 */
int watcher_start(struct host *host, const struct record *record, bool embedded, struct watcher **ret,
                  struct error *error);
/* Takes over a run whose watcher has died. Gives -EWOULDBLOCK if it has one, or the error of its record. */
int watcher_resume(struct host *host, const struct run *run, struct watcher **ret);
void watcher_free(struct watcher *watcher);
/* The same, and removes the record, for a container that is refused after all. */
void watcher_discard(struct watcher *watcher);

/* Call watcher_poll() when the descriptor is readable or the deadline has come. Early calls are harmless. */
int watcher_fd(const struct watcher *watcher);
uint64_t watcher_deadline(const struct watcher *watcher);

/* Each is reported once, but for the OOM. Act on them in this order. */
enum watcher_event {
	WATCHER_OOM = 1 << 0,       /* the kernel has killed a process, or the container hangs at its limit */
	WATCHER_ABANDONED = 1 << 1, /* stuck, killed by the engine and under `abandon`: report an exit */
	WATCHER_EXITED = 1 << 2,    /* init is dead and no process is left */
	WATCHER_FINISHED = 1 << 3,  /* nothing is left to do: free the watcher */
};

unsigned watcher_poll(struct watcher *watcher);

/* Both take effect in the next watcher_poll(). */
void watcher_request(struct watcher *watcher, struct request request);
/* For init's parent, which alone is sure to learn the status. */
void watcher_init_reaped(struct watcher *watcher, int wait_status);

const struct record *watcher_record(const struct watcher *watcher);
bool watcher_has_processes(struct watcher *watcher);
/* For a process that has been forked to run this watcher alone. */
void watcher_close_other_fds(const struct watcher *watcher);
