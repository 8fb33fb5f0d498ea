/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Sends a container its oom_signal. Without that setting, none of these does anything. */

#include "watcher/state.h"

/* It is armed when this returns, before the workload runs. */
int watcher_open_warning(struct watcher *watcher);
void watcher_check_warning(struct watcher *watcher, bool periodic);
void watcher_close_warning(struct watcher *watcher);
/* The pid of the process that guards the throttle, which belongs in the watcher's cgroup; or 0. */
pid_t watcher_guard_pid(const struct watcher *watcher);
