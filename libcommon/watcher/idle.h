/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * A container that has used no processor time since the last check has not grown, thrashed or begun to exit.
 * For as long as that lasts, one counter is read in place of the check.
 */

#include "watcher/state.h"

void watcher_open_idle(struct watcher *watcher);
/* Before a periodic check: reads the counter, and returns whether it stands where it stood at the last. */
bool watcher_cpu_time_stood_still(struct watcher *watcher);
/* After such a check: keeps the record's oom.idle_since_ms true. */
void watcher_note_idle_after_oom(struct watcher *watcher);
/* After such a check: whether the next can be left out if the counter still has not moved. */
bool watcher_can_idle(const struct watcher *watcher);
bool watcher_is_still_idle(struct watcher *watcher);
