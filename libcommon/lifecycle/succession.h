/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* How a new run stands to the runs that came before it, under its id or in its cgroup. */

#include "lifecycle/host.h"
#include "store/record.h"

/* Whether a live run of this id already has this very init. */
bool succession_is_supervised(const struct host *host, const char *id, const struct process_id *init);

/* Waits for earlier runs that are ending, and gives -EBUSY if one still has processes. */
int succession_settle(struct host *host, const struct record *record, struct error *error);

/*
 * Proves the cgroup of `record->init` and makes it the record's. Gives -EBUSY if it is another container's;
 * any other failure is only quietus's inability to supervise.
 */
int succession_take_cgroup(struct host *host, struct record *record, struct error *error);
