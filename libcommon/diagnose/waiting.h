/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Why a container hangs that nobody has killed: its tasks that wait in the kernel, and on what. */

#include "store/store.h"

struct waiting_tasks {
	bool paused;            /* it is frozen, so its tasks were not examined */
	bool complete;          /* the search ended in time */
	struct survivors tasks; /* threads, each with its own id as the pid */
};

/* It changes nothing, and takes a few seconds at most. NULL without memory. */
struct waiting_tasks *waiting_tasks_find(const struct store *store, const struct record *record);
void waiting_tasks_free(struct waiting_tasks **waiting);
#define cleanup_waiting_tasks __attribute__((cleanup(waiting_tasks_free)))
