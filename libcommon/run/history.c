/* SPDX-License-Identifier: Apache-2.0 */
#include "run/history.h"

#include <inttypes.h>

#include "sys/clock.h"

#define HISTORY "history"
#define STAMP_DIGITS 16
#define STAMPS_PER_MS 1000

static int each_in(const struct store *store, enum store_area area, history_visit_fn visit, void *context)
{
	cleanup_dir struct dir files = { .fd = store_open(store, area, HISTORY) };
	struct history_entry entry = { .dir = files.fd };
	int r = files.fd == -ETIMEDOUT ? files.fd : 0;

	/* The name is "STAMP-ID". */
	while (r == 0 && (entry.name = dir_next(&files))) {
		const char *cursor = entry.name;

		if (parse_digits(&cursor, 16, &entry.stamp) < 0 || *cursor != '-')
			continue;
		entry.id = cursor + 1;
		r = visit(&entry, context);
	}
	return r;
}

int history_each(const struct store *store, history_visit_fn visit, void *context)
{
	return each_in(store, STORE_RUN, visit, context) ?: each_in(store, STORE_LIB, visit, context);
}

int history_load(const struct store *store, const struct history_entry *entry, struct record *ret)
{
	int r = record_load(entry->dir, entry->name, ret);

	if (r == 0)
		viewer_redact_record(&store->viewer, ret);
	return r;
}

struct index {
	struct arena arena;
	struct history_entry *entries;
	size_t count, capacity;
	int dir; /* outlives the listing that is being indexed */
};

static int count_entry(const struct history_entry *entry, void *index)
{
	((struct index *)index)->capacity++;
	return 0;
}

static int index_entry(const struct history_entry *entry, void *context)
{
	struct index *index = context;
	const char *name = arena_copy(&index->arena, entry->name, strlen(entry->name));

	if (!name)
		return -ENOMEM;
	if (index->count < index->capacity)
		index->entries[index->count++] =
			(struct history_entry){ index->dir, name, name + (entry->id - entry->name),
			                        entry->stamp };
	return 0;
}

static int compare_stamps(const void *a, const void *b)
{
	return (*(const uint64_t *)a < *(const uint64_t *)b) - (*(const uint64_t *)a > *(const uint64_t *)b);
}

static int newest_first(const void *a, const void *b)
{
	return compare_stamps(&((const struct history_entry *)a)->stamp,
	                      &((const struct history_entry *)b)->stamp);
}

int history_each_newest_first(const struct store *store, history_visit_fn visit, void *context)
{
	cleanup_close int lasting = store_open(store, STORE_LIB, HISTORY),
			  spare = store_open(store, STORE_RUN, HISTORY);
	struct index index = { .arena.limit = SIZE_MAX / 2, .capacity = 1, .dir = lasting };
	int r;

	history_each(store, count_entry, &index);
	index.entries = arena_alloc(&index.arena, index.capacity * sizeof(*index.entries));
	if (!index.entries)
		return -ENOMEM;
	r = each_in(store, STORE_LIB, index_entry, &index);
	index.dir = spare;
	r = r ?: each_in(store, STORE_RUN, index_entry, &index);
	qsort(index.entries, index.count, sizeof(*index.entries), newest_first);
	for (size_t i = 0; r == 0 && i < index.count; i++)
		r = visit(&index.entries[i], context);
	arena_done(&index.arena);
	return r;
}

/* The last stamp is kept in a link beside the entries, so that adding one never has to list them. */
static uint64_t next_stamp(struct store *store, int dir)
{
	char digits[STAMP_DIGITS + 1];
	const char *cursor = digits;
	uint64_t last;

	link_read(dir, ".last", digits, sizeof(digits));
	last = next_number(&cursor, 16);
	store->history_stamp = MAX(MAX(last, store->history_stamp) + 1, wall_ms() * STAMPS_PER_MS);
	FORMAT(digits, "%016" PRIx64, store->history_stamp);
	unlinkat(dir, ".last", 0);
	if (symlinkat(digits, dir, ".last") < 0) {
		/* Another process has just put its own stamp there, which is as good. */
	}
	return store->history_stamp;
}

static int add_to(struct store *store, enum store_area area, const struct record *record)
{
	cleanup_close int dir = store_ensure(store, area, HISTORY);
	char name[STAMP_DIGITS + HISTORY_ID_LENGTH + 2];

	if (dir < 0)
		return dir;
	FORMAT(name, "%016" PRIx64 "-%s", next_stamp(store, dir), record->run.id);
	return record_save(dir, name, record);
}

int history_add(struct store *store, const struct record *record)
{
	return add_to(store, STORE_LIB, record) == 0 ? 0 : add_to(store, STORE_RUN, record);
}

void history_probe(const struct store *store)
{
	int dir = store_ensure(store, STORE_LIB, HISTORY);

	close_fd(&dir);
}

/* The newest stamps seen so far, in memory that depends on the limit and not on the history. */
struct newest {
	uint64_t *stamps;
	size_t keep, count, capacity;
};

struct trimming {
	struct newest containers, jobs;
};

static struct newest *newest_of(struct trimming *trimming, const struct history_entry *entry)
{
	return id_is_of_job(entry->id) ? &trimming->jobs : &trimming->containers;
}

static void sort_stamps(struct newest *newest)
{
	qsort(newest->stamps, newest->count, sizeof(uint64_t), compare_stamps);
}

static int add_stamp(const struct history_entry *entry, void *trimming)
{
	struct newest *newest = newest_of(trimming, entry);

	if (newest->count == newest->capacity) {
		sort_stamps(newest);
		newest->count = newest->keep + 1;
	}
	newest->stamps[newest->count++] = entry->stamp;
	return 0;
}

static int remove_if_old(const struct history_entry *entry, void *trimming)
{
	const struct newest *newest = newest_of(trimming, entry);

	if (newest->count > newest->keep && entry->stamp <= newest->stamps[newest->keep])
		unlinkat(entry->dir, entry->name, 0);
	return 0;
}

void history_trim(const struct store *store, uint64_t limit)
{
	size_t capacity = 2 * limit + 1024, size = 2 * capacity * sizeof(uint64_t);
	uint64_t *stamps = pages_new(size);
	struct trimming trimming;

	if (!stamps)
		return;
	trimming.containers = (struct newest){ stamps, limit, .capacity = capacity };
	trimming.jobs = (struct newest){ stamps + capacity, limit, .capacity = capacity };
	if (history_each(store, add_stamp, &trimming) == 0 &&
	    MAX(trimming.containers.count, trimming.jobs.count) > limit) {
		sort_stamps(&trimming.containers);
		sort_stamps(&trimming.jobs);
		history_each(store, remove_if_old, &trimming);
	}
	pages_free(stamps, size);
}
