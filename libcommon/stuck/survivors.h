/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Who is left of a killed container, and why. It can block, so it runs in a helper. */

#include "run/record.h"
#include "run/store.h"

/* Lists every survivor before it explains any, so a partial result is of use. Then releases their memory. */
void diagnose(const struct store *store, const struct record *record, struct survivors *survivors);

/* Why a container hangs that nobody has killed: its tasks that wait in the kernel, and on what. */

struct waiting_tasks {
	bool paused;            /* it is frozen, so its tasks were not examined */
	bool complete;          /* the search ended in time */
	struct survivors tasks; /* threads, each with its own id as the pid */
};

/* It changes nothing, and takes a few seconds at most. NULL without memory. */
struct waiting_tasks *waiting_tasks_find(const struct store *store, const struct record *record);
void waiting_tasks_free(struct waiting_tasks **waiting);
#define cleanup_waiting_tasks __attribute__((cleanup(waiting_tasks_free)))

/* Survivors, or tasks that wait, in words. Those with one reason share a line. */

/* A sentence to follow report_message(), or nothing if no task waits. */
void report_waiting(struct text *text, const struct survivors *tasks);
/* Adds the line of the group that begins with this task. False if the task is in an earlier one's group. */
bool report_task_group(struct text *text, const struct survivors *tasks, unsigned index);
