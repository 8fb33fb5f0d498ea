/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Follows the kernel's log for a run that has NVIDIA GPUs. Any other run pays nothing. */

#include "watcher/state.h"

/* It needs CAP_SYSLOG, and does without the log if it cannot be had. */
void watcher_open_gpu_log(struct watcher *watcher);
/* Takes in what is new, and closes the log once the run has ended. It does not block. */
void watcher_check_gpu_log(struct watcher *watcher);
