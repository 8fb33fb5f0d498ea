/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Runs a watcher to its end, where no integration has a loop for it. */

#include "watcher/watcher.h"

/*
 * In a small, confined process of its own, which is armed when this returns. The caller still releases its
 * copy of the lock. `takeover` is the request for a run whose watcher has died. It is NULL for a new run,
 * whose hook is about to exit and need not be spared a child. `log` is for watcher_take_log(), or negative.
 */
int watcher_spawn(struct host *host, struct run_lock lock, struct record *record,
                  const struct request *takeover, int log);

/* In this process. Returns whether the watcher finished before the deadline. */
bool watcher_run_until(struct watcher *watcher, uint64_t deadline_ms);
