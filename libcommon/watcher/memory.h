/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* OOM kills, hangs at the limit, thrashing, and the policy for each. */

#include "watcher/state.h"

void watcher_check_memory(struct watcher *watcher, bool periodic);
bool watcher_oom_is_recent(const struct watcher *watcher);
