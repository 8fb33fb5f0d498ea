/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* OOM kills, hangs at the limit, thrashing, and the policy for each. */

#include "watcher/state.h"

/* Under oom_policy = kill, leaves the kill to the kernel where that is the surer way. Needs the log taken. */
void watcher_arm_group_kill(struct watcher *watcher);
void watcher_check_memory(struct watcher *watcher, bool periodic);
bool watcher_oom_is_recent(const struct watcher *watcher);
