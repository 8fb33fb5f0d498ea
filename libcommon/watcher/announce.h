/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Tells a container's owner what has befallen it: in its own log, and in its termination message. */

#include "watcher/state.h"

/* The same before the step's kill, where the log may end with init. It waits for no lock and no reader. */
void watcher_announce_early(struct watcher *watcher, enum step_kind kind);
/* Keeps the log open if there may soon be something to tell after init's death. */
void watcher_prepare_log(struct watcher *watcher);
/* For the end of each poll, with a step_bit() for each new step. It also lets go of the log in time. */
void watcher_announce_steps(struct watcher *watcher, uint64_t steps);
