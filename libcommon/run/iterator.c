/* SPDX-License-Identifier: Apache-2.0 */
#include "run/iterator.h"

#include "base/memory.h"

struct history_entry {
	uint64_t stamp;
	const char *name;
	enum store_area area;
};

/* It lives in its own arena. */
struct history_index {
	struct arena arena;
	struct history_entry *entries;
	size_t count, capacity;
	int dirs[STORE_LIB + 1];
};

static void start_listing(struct dir *dir, int fd)
{
	dir_close(dir);
	dir->fd = fd;
	dir->error = 0;
	dir->position = dir->length = 0;
}

static const char *next_live_id(struct runs *runs)
{
	bool is_first = runs->opened++ == 0;

	if (is_first)
		start_listing(&runs->ids, store_open(runs->store, STORE_RUN, CONTAINERS_DIR));
	if (runs->id)
		return is_first ? runs->id : NULL;
	return dir_next(&runs->ids);
}

static bool next_live(struct runs *runs)
{
	for (const char *name, *id;;) {
		while ((name = dir_next(&runs->files)))
			if (live_run_from_name(runs->files.fd, name, &runs->run))
				return true;
		dir_close(&runs->files);
		id = next_live_id(runs);
		if (!id || runs->ids.fd < 0)
			break;
		if (id_is_valid(id) && COPY(runs->run.id, id))
			dir_open(&runs->files, runs->ids.fd, id);
	}
	if (runs->ids.fd != -ENOENT)
		runs->error = runs->ids.fd < 0 ? runs->ids.fd : runs->ids.error;
	return false;
}

/* Markers and the history each have a directory in both areas. */
static bool next_file(struct runs *runs, const char *dir_name)
{
	while (!(runs->name = dir_next(&runs->files)) && runs->opened <= STORE_LIB)
		start_listing(&runs->files, store_open(runs->store, runs->opened++, dir_name));
	runs->dir = runs->files.fd;
	return runs->name;
}

static bool next_unrecorded(struct runs *runs)
{
	while (next_file(runs, MARKERS_DIR))
		if (marker_read(runs->dir, runs->name, &runs->marker) &&
		    (!runs->id || streq(runs->marker.id, runs->id))) {
			COPY(runs->run.id, runs->marker.id);
			return true;
		}
	return false;
}

/* The name is "STAMP-ID". */
static bool parse_history_name(struct runs *runs)
{
	const char *cursor = runs->name;

	if (parse_digits(&cursor, 16, &runs->stamp) < 0 || *cursor++ != '-')
		return false;
	COPY(runs->run.id, cursor);
	return !runs->id || strncmp(cursor, runs->id, HISTORY_ID_LENGTH) == 0;
}

static bool next_finished(struct runs *runs)
{
	while (next_file(runs, HISTORY_DIR))
		if (parse_history_name(runs))
			return true;
	if (runs->files.fd == -ETIMEDOUT)
		runs->error = -ETIMEDOUT;
	return false;
}

static int index_add(struct history_index *index, struct history_entry entry)
{
	if (index->count == index->capacity) {
		size_t capacity = 2 * index->capacity + 1024;
		struct history_entry *entries = arena_alloc(&index->arena, capacity * sizeof(entry));

		if (!entries)
			return -ENOMEM;
		for (size_t i = 0; i < index->count; i++)
			entries[i] = index->entries[i];
		index->entries = entries;
		index->capacity = capacity;
	}
	entry.name = arena_copy(&index->arena, entry.name, strlen(entry.name));
	if (!entry.name)
		return -ENOMEM;
	index->entries[index->count++] = entry;
	return 0;
}

static int oldest_first(const void *a, const void *b)
{
	const struct history_entry *first = a, *second = b;

	return (first->stamp > second->stamp) - (first->stamp < second->stamp);
}

static int index_history(struct runs *runs)
{
	struct arena arena = { .limit = SIZE_MAX / 2 };
	struct history_index *index = arena_alloc(&arena, sizeof(*index));

	if (!index)
		return -ENOMEM;
	runs->index = index;
	index->arena = arena;
	for (enum store_area area = STORE_RUN; area <= STORE_LIB; area++)
		index->dirs[area] = store_open(runs->store, area, HISTORY_DIR);
	while (next_finished(runs))
		if (index_add(index, (struct history_entry){ runs->stamp, runs->name, runs->opened - 1 }) < 0)
			return -ENOMEM;
	if (index->count > 0)
		qsort(index->entries, index->count, sizeof(*index->entries), oldest_first);
	return runs->error;
}

static bool next_newest(struct runs *runs)
{
	const struct history_entry *entry;

	if (!runs->index)
		runs->error = index_history(runs);
	if (runs->error < 0 || !runs->index || runs->index->count == 0)
		return false;
	entry = &runs->index->entries[--runs->index->count];
	runs->dir = runs->index->dirs[entry->area];
	runs->name = entry->name;
	return parse_history_name(runs);
}

static bool next_in_source(struct runs *runs)
{
	if (runs->sources & RUNS_LIVE)
		return next_live(runs);
	runs->run.token[0] = '\0';
	if (runs->sources & RUNS_UNRECORDED)
		return next_unrecorded(runs);
	return runs->sources & RUNS_FINISHED ? next_finished(runs) : next_newest(runs);
}

bool runs_next(struct runs *runs)
{
	while (runs->sources && !next_in_source(runs)) {
		runs_close(runs);
		runs->sources &= runs->sources - 1;
	}
	return runs->sources;
}

int runs_load(const struct runs *runs, struct record *ret)
{
	int r;

	if (runs->sources & RUNS_LIVE)
		return live_load(runs->store, &runs->run, ret);
	if (runs->sources & RUNS_UNRECORDED)
		return -ENOENT;
	r = record_load(runs->dir, runs->name, ret);
	if (r == 0)
		viewer_redact_record(&runs->store->viewer, ret);
	return r;
}

bool runs_next_record(struct runs *runs, struct record *ret)
{
	while (runs_next(runs))
		if (runs_load(runs, ret) == 0)
			return true;
	return false;
}

void runs_remove(const struct runs *runs)
{
	unlinkat(runs->dir, runs->name, 0);
}

void runs_close(struct runs *runs)
{
	dir_close(&runs->ids);
	dir_close(&runs->files);
	runs->opened = 0;
	if (runs->index) {
		struct arena arena = runs->index->arena;

		close_fd(&runs->index->dirs[STORE_RUN]);
		close_fd(&runs->index->dirs[STORE_LIB]);
		arena_done(&arena);
		runs->index = NULL;
	}
}
