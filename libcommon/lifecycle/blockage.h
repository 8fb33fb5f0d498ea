/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What a task in uninterruptible sleep is waiting for. It reads the task's memory, so it can block. */

#include "store/record.h"

/* Fills in the reason and the remedy. `task` is its directory in /proc; the wchan must be set. */
void blockage_explain(int task, struct survivor *survivor);

struct mount_entry {
	uint64_t id;
	char point[256], type[48], source[128];
};

/* One line of mountinfo. */
int mount_entry_parse(const char *line, struct mount_entry *ret);
