/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Runs a watcher to its end, for the doors that have no loop of their own. */

#include "watcher/watcher.h"

/*
 * In a small, confined process of its own. The caller then frees its copy, whether this succeeds or not. One
 * that is about to exit need not be spared a child, which saves a fork.
 */
int watcher_detach(struct watcher *watcher, struct host *host, bool caller_exits);
/* In this process. Returns whether the watcher finished before the deadline. */
bool watcher_run_until(struct watcher *watcher, uint64_t deadline_ms);
