/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A container that does not die: the diagnosis, the abort of its own mount, abandonment and stuck_program. */

#include "watcher/state.h"

void watcher_check_stuck(struct watcher *watcher);
void watcher_forget_diagnosis(struct watcher *watcher);
