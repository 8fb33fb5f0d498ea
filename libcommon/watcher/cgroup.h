/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The watchers' own cgroup, so that stopping the engine's service spares those that it started: a scope where
 * systemd runs, and else one that quietus makes and removes.
 */

#include "base/util.h"

/* False if systemd has no such scope at the moment. */
bool watcher_cgroup_join_scope(pid_t pid);
/* Best effort. Moving a process makes the kernel wait out a grace period, with all cgroup changes on hold. */
void watcher_cgroup_enter(pid_t pid);
/* Moves the caller, and `companion` if not 0, out of a cgroup that quietus made. */
void watcher_cgroup_leave(pid_t companion);
/* Removes that cgroup if it is empty. */
void watcher_cgroup_tidy(void);
