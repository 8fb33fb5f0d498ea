/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Finds and explains the tasks that a container cannot get rid of: the survivors of a kill, or the tasks of a
 * running container that hang in the kernel. It also groups them for a report.
 */

#include "run/record.h"
#include "run/store.h"

/*
 * Lists every survivor before it explains any, so a partial result is useful. Then releases their memory.
 * It can block, so call it in a child.
 */
void diagnose(const struct store *store, const struct record *record, struct survivors *survivors);

struct waiting_tasks {
	bool paused;            /* it is frozen, so its tasks were not examined */
	bool complete;          /* the search ended in time */
	struct survivors tasks; /* threads, each with its own id as the pid */
};

/* It changes nothing, and takes a few seconds at most. NULL without memory. */
struct waiting_tasks *waiting_tasks_find(const struct store *store, const struct record *record);
void waiting_tasks_free(struct waiting_tasks **waiting);
#define cleanup_waiting_tasks __attribute__((cleanup(waiting_tasks_free)))

/* A sentence to follow report_message(), or nothing if no task waits. */
void report_waiting(struct text *text, const struct survivors *tasks);
/* Adds one line for this task and those with the same reason. False if an earlier task's line has it. */
bool report_task_group(struct text *text, const struct survivors *tasks, unsigned index);
