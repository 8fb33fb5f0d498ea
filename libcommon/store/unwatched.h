/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Containers that started without a record because quietus failed. Each is an empty file, which even a full
 * disk usually allows, in whichever state directory takes it.
 */

#include "store/store.h"
#include "sys/process.h"

struct unwatched {
	char id[ID_SIZE]; /* a very long one is cut off if the disk was full */
	struct process_id init;
	bool alive;
};

void unwatched_add(const struct store *store, const char *id, pid_t init);

/* Calls `visit` for each. A marker is removed if its visit returns true. */
typedef bool (*unwatched_visit_fn)(const struct unwatched *container, void *context);
void unwatched_each(const struct store *store, unwatched_visit_fn visit, void *context);
