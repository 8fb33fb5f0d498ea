/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Follows a container's memory, so that there is something to say when it runs out. Nothing here blocks. */

#include "watcher/state.h"

/* For each poll. It takes a sample if one is due. */
void watcher_sample_memory(struct watcher *watcher, bool periodic);
void watcher_forget_samples(struct watcher *watcher);

/* Puts the present moment into the record. */
void watcher_take_autopsy(struct watcher *watcher);
/* The same for the moment before kills that have just been counted. It may find the victim's name. */
void watcher_take_oom_autopsy(struct watcher *watcher, uint64_t kills);
