/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What `ps`, `why` and `kill` do for a container or job that is still waiting for GPUs. */

#include "config/host.h"
#include "lifecycle/stop.h"

#define WAITING_STATE "waiting"
#define QUEUE_ARENA ((struct arena){ .limit = 256 * MIB })

/* Corrects what report_add_summary() has made of waiter_as_record(). */
void waiter_add_summary(struct json *object, const struct waiter *waiter);
/* These two return the exit status, or -ENOENT if `wanted` is no waiter. */
int why_waiter(struct host *host, const char *wanted, bool json);
int kill_waiter(struct host *host, const char *wanted);
