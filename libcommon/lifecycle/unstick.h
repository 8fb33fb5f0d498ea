/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* An operator's abort of the mounts that one run is stuck on. */

#include "config/host.h"
#include "watcher/unstick.h"

/* Examines the run afresh, and aborts what `scope` allows. Gives -ETIMEDOUT if it could not be examined. */
int unstick_run(struct host *host, const struct record *record, enum abort_scope scope,
                struct unsticking *ret);
/* After an abort: waits while the run's processes may be leaving. Returns whether all have gone. */
bool unstick_await_end(struct host *host, const struct record *record);
