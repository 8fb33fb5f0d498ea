/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What follows the last process. */

#include "watcher/state.h"

/* The cause, and the release of the GPUs. It may leave that to a later poll. */
void watcher_record_exit(struct watcher *watcher);
/* The cgroup's removal and the history. */
void watcher_clean_up(struct watcher *watcher);
