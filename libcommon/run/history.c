/* SPDX-License-Identifier: Apache-2.0 */
#include "run/history.h"

#include <inttypes.h>

#include "run/iterator.h"
#include "sys/clock.h"

#define STAMP_DIGITS 16
#define STAMPS_PER_MS 1000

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
	cleanup_close int dir = store_ensure(store, area, HISTORY_DIR);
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
	int dir = store_ensure(store, STORE_LIB, HISTORY_DIR);

	close_fd(&dir);
}

/* The newest stamps seen so far, in memory that depends on the limit and not on the history. */
struct newest {
	uint64_t *stamps;
	size_t keep, count, capacity;
};

static int newest_first(const void *a, const void *b)
{
	return (*(const uint64_t *)a < *(const uint64_t *)b) - (*(const uint64_t *)a > *(const uint64_t *)b);
}

static void sort_stamps(struct newest *newest)
{
	qsort(newest->stamps, newest->count, sizeof(uint64_t), newest_first);
}

static int collect_stamps(const struct store *store, struct newest *containers, struct newest *jobs)
{
	cleanup_runs struct runs runs = RUNS(store, RUNS_FINISHED, NULL);

	while (runs_next(&runs)) {
		struct newest *newest = id_is_of_job(runs.run.id) ? jobs : containers;

		if (newest->count == newest->capacity) {
			sort_stamps(newest);
			newest->count = newest->keep + 1;
		}
		newest->stamps[newest->count++] = runs.stamp;
	}
	return runs.error;
}

static void remove_older(const struct store *store, struct newest *containers, struct newest *jobs)
{
	cleanup_runs struct runs runs = RUNS(store, RUNS_FINISHED, NULL);

	sort_stamps(containers);
	sort_stamps(jobs);
	while (runs_next(&runs)) {
		const struct newest *newest = id_is_of_job(runs.run.id) ? jobs : containers;

		if (newest->count > newest->keep && runs.stamp <= newest->stamps[newest->keep])
			runs_remove(&runs);
	}
}

void history_trim(const struct store *store, uint64_t limit)
{
	size_t capacity = 2 * limit + 1024, size = 2 * capacity * sizeof(uint64_t);
	uint64_t *stamps = pages_new(size);
	struct newest containers, jobs;

	if (!stamps)
		return;
	containers = (struct newest){ stamps, limit, .capacity = capacity };
	jobs = (struct newest){ stamps + capacity, limit, .capacity = capacity };
	if (collect_stamps(store, &containers, &jobs) == 0 && MAX(containers.count, jobs.count) > limit)
		remove_older(store, &containers, &jobs);
	pages_free(stamps, size);
}
