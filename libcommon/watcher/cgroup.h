/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A cgroup of quietus's own, so that stopping the engine's service spares the watchers that it started. */

#include <sys/types.h>

#define SHELTER_NAME "quietus-watchers"

/* Best effort. Moving a process makes the kernel wait out a grace period, with all cgroup changes on hold. */
void watcher_cgroup_enter(pid_t pid);
/* Removes the shelter if the caller, with the child `companion` if not 0, is the last one in it. */
void watcher_cgroup_leave(pid_t companion);
/* Removes a shelter that watchers left empty by being killed. */
void watcher_cgroup_tidy(void);
