/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What happened, in order: a bounded file for `quietus events`, and the same lines in the journal. */

#include <syslog.h>

#include "store/store.h"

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
	uint64_t owner_uid; /* 0 if the run is nobody's but root's */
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
