/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "watcher/state.h"

/* Puts what a poll gathered into the record, the counters and the events. */
void watcher_flush(struct watcher *watcher);
