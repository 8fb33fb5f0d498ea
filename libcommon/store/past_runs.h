/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The runs that are over: those before a restart, and the latest that went wrong. */

#include "store/record.h"

#define EARLIER_RUNS_MAX 20

struct earlier_runs {
	uint64_t total; /* may exceed the list */
	unsigned count;
	struct record *list[EARLIER_RUNS_MAX]; /* newest first */
};

/* The former runs of a container, as far as the history has them. */
void earlier_runs_load(struct earlier_runs *earlier, const struct store *store, const struct record *record);
void earlier_runs_free(struct earlier_runs *earlier);
#define cleanup_earlier_runs __attribute__((cleanup(earlier_runs_free)))

/* The run that last ended badly or became stuck. Gives -ENOENT if there is none. */
int find_latest_bad_end(const struct store *store, struct record *ret, struct error *error);
