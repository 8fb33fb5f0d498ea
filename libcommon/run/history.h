/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The records of finished runs. What the disk cannot take is kept under /run instead. */

#include "run/record_format.h"

/* It can block on the disk. */
int history_add(struct store *store, const struct record *record);
/* Has the store find out now whether the disk answers. */
void history_probe(const struct store *store);
/*
 * Removes all but the newest `limit` runs of containers, and as many jobs. They count apart, so that no
 * number of jobs costs a container its record. It needs memory for four times that many stamps.
 */
void history_trim(const struct store *store, uint64_t limit);

struct history_entry {
	int dir;
	const char *name; /* for history_load() */
	const char *id;   /* cut off if it is very long */
	uint64_t stamp;   /* rises with each entry, whatever the wall clock does */
};

/* The record, as the store's viewer may see it. */
int history_load(const struct store *store, const struct history_entry *entry, struct record *ret);

/* Calls `visit` for each entry, in no order and without opening it, until one returns non-zero. */
typedef int (*history_visit_fn)(const struct history_entry *entry, void *context);
int history_each(const struct store *store, history_visit_fn visit, void *context);
/* This one needs memory for every name. */
int history_each_newest_first(const struct store *store, history_visit_fn visit, void *context);
#define HISTORY_ID_LENGTH 200
