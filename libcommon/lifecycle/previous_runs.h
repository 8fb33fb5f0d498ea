/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* How a new run stands to the runs that came before it, under its id or in its cgroup. */

#include "config/host.h"
#include "model/record.h"

/* Whether a live run of this id already has this very init. */
bool previous_runs_have_init(const struct host *host, const char *id, const struct process_id *init);

/* Waits for earlier runs that are ending, and gives -EBUSY if one still has processes. */
int previous_runs_wait(struct host *host, const struct record *record, struct error *error);

/*
 * Proves the cgroup of `record->init` and makes it the record's. Gives -EBUSY if it is another container's;
 * any other failure is only quietus's inability to supervise.
 */
int previous_runs_take_cgroup(struct host *host, struct record *record, bool adopted, struct error *error);
