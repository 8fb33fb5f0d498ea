/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Survivors, or tasks that wait, in words. Those with one reason share a line. */

#include "model/record.h"

/* A sentence to follow report_message(), or nothing if no task waits. */
void report_waiting(struct text *text, const struct survivors *tasks);
/* Adds the line of the group that begins with this task. False if the task is in an earlier one's group. */
bool report_task_group(struct text *text, const struct survivors *tasks, unsigned index);
