/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Iterates over runs, one at a time:
 *
 *	cleanup_runs struct runs runs = RUNS(store, RUNS_LIVE | RUNS_FINISHED, NULL);
 *
 *	while (runs_next_record(&runs, record))
 *		...
 *
 * A run that finishes meanwhile can come up twice, first as live and then as finished.
 */

#include "run/live.h"

#define HISTORY_DIR "history"
/* The name of a file in the history has this much of an id. */
#define HISTORY_ID_LENGTH 200

/* Several of these are walked in this order. */
enum {
	RUNS_LIVE = 1 << 0,
	RUNS_UNRECORDED = 1 << 1, /* started without a record; these have a `marker` and nothing to load */
	RUNS_FINISHED = 1 << 2,   /* the history, in no order */
	RUNS_FINISHED_NEWEST_FIRST = 1 << 3, /* the only one whose memory grows with the number of runs */
};

struct runs {
	const struct store *store;
	unsigned sources; /* those that are left */
	const char *id;   /* only this container's runs, or NULL for all */

	struct run run; /* the current one; only a live run has its token here */
	uint64_t stamp; /* of a finished run: it rises with each, whatever the wall clock does */
	struct marker marker;
	int error; /* why runs may have been missed, or 0 */

	/* Private. */
	unsigned opened; /* directories of the current source */
	int dir;         /* with `name`, the file of a run that is not live */
	const char *name;
	struct dir ids, files;
	struct history_index *index;
};

#define RUNS(of_store, from, id_or_null)                                                                     \
	((struct runs){                                                                                      \
		.store = (of_store), .sources = (from), .id = (id_or_null), .ids.fd = -1, .files.fd = -1 })
void runs_close(struct runs *runs);
#define cleanup_runs __attribute__((cleanup(runs_close)))

/* Moves to the next run without reading its record. False at the end. */
bool runs_next(struct runs *runs);
/* The current run's record, as the store's viewer may see it. */
int runs_load(const struct runs *runs, struct record *ret);
/* Both in one. Runs whose record cannot be read are skipped. */
bool runs_next_record(struct runs *runs, struct record *ret);
/* Removes the current marker or finished run. */
void runs_remove(const struct runs *runs);
