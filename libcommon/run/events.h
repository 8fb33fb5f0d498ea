/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Events, kept in a bounded file for `quietus events` and sent to syslog, and the counters for metrics. */

#include <syslog.h>

#include "run/store.h"

/* `kind` is a step's name, or a word such as "refused". `id` may be "". It neither blocks nor allocates. */
void event_emit(const struct store *store, int priority, const char *id, const char *name, const char *kind,
                const char *message);
/* The same for a step of a run, whose owner may then read all of the message. */
void event_emit_for(const struct store *store, int priority, const struct record *record, const char *kind,
                    const char *message);

struct event {
	uint64_t at_ms; /* wall clock */
	char id[ID_SIZE];
	char name[256];
	char kind[32];
	char message[1024];
	uint64_t owner_uid; /* 0 if the run has no owner */
};

/* Reads from the oldest event that is kept, and follows the file when it is rotated. */
struct event_reader {
	const struct store *store;
	uint64_t inode; /* of the file being read, or 0 before the first */
	struct lines lines;
};

void event_reader_open(struct event_reader *reader, const struct store *store);
/* False when there is nothing more for now. A later call finds what has been added. */
bool event_reader_next(struct event_reader *reader, struct event *ret);
void event_reader_close(struct event_reader *reader);

/* Totals since boot, in one small file that every process maps, so that counting takes no lock. */

/* The numbers are offsets in the file: add at the end only. */
enum counter {
	COUNTER_OOM_KILLS,
	COUNTER_FAILED_DESTROYS,
	COUNTER_FAILED_ORPHANS,
	COUNTER_FREEZER_TIMEOUTS,
	COUNTER_CPU_QUOTA_LIFTS,
	COUNTER_OOM_WARNINGS,
	COUNTER_FINDINGS = 32, /* the first of one for each kind */
	COUNTERS = 60,
};

/* Adding 0 creates the file, which a full disk would not allow later, or starts a damaged one again. */
void counter_add(const struct store *store, enum counter counter, uint64_t amount);
/* All are 0 if nothing has been counted. */
int counters_read(const struct store *store, uint64_t values[static COUNTERS], struct error *error);
