/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The runs that have not reached the history yet: a record and a control FIFO for each. */

#include "store/record.h"
#include "store/request.h"

int live_load(const struct store *store, const struct run *run, struct record *ret);

/* Calls `visit` for each live run, or each of one container, until one returns non-zero. */
typedef int (*live_visit_fn)(const struct run *run, void *context);
int live_each(const struct store *store, const char *id_or_null, live_visit_fn visit, void *context);

/* Gives -ENXIO if the run has no watcher. It never blocks. */
int live_send(const struct store *store, const struct run *run, struct request request);
bool live_has_container(const struct store *store, const char *id);
bool live_exists(const struct store *store, const struct run *run);
bool live_is_watched(const struct store *store, const struct run *run);

/* The right to write a run's record and drive its ladder. One process at a time has it, until it dies. */
struct seat {
	int dir;
	int control; /* readable when a request waits */
};

#define SEAT_NONE ((struct seat){ .dir = -1, .control = -1 })

int seat_create(struct seat *seat, const struct store *store, const struct run *run);
/* Gives -EWOULDBLOCK if it is taken. */
int seat_take(struct seat *seat, const struct store *store, const struct run *run);
int seat_save(const struct seat *seat, const struct record *record);
bool seat_receive(const struct seat *seat, struct request *ret);
/* Moves an unreadable record to damaged/, where a person can still look at it. */
void seat_set_aside(const struct seat *seat, const struct store *store, const struct run *run);
/* Removes the run's files and leaves the seat. */
void seat_abolish(struct seat *seat, const struct store *store, const struct run *run);
void seat_leave(struct seat *seat);

/* Removes the directories and temporary files that a killed process left without a run. */
void live_tidy(const struct store *store);
