/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What a task in uninterruptible sleep is waiting for. It reads the task's memory, so it can block. */

#include "model/record.h"

/* Fills in the reason and the remedy. `task` is its directory in /proc; the wchan must be set. */
void blockage_explain(int task, const char *bundle, struct survivor *survivor);
