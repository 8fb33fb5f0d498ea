/* SPDX-License-Identifier: Apache-2.0 */
#include "store/past_runs.h"

#include "policy/exit_cause.h"
#include "store/history.h"
#include "store/live.h"

struct earlier_search {
	const struct store *store;
	const struct record *record;
	struct record *candidate;
	struct earlier_runs *earlier;
};

static bool is_same_container(const struct record *a, const struct record *b)
{
	const struct container_key key = record_key(a);

	/* Kubernetes gives each restart a new id under the same name. */
	if (a->pod[0])
		return streq(a->pod, b->pod) && streq(a->name, b->name);
	/* A run whose record was lost has nothing but its id. */
	return b->init.pid == 0 ? streq(a->run.id, b->run.id) : record_is_of(b, &key);
}

static bool is_earlier_run(const struct record *candidate, const struct record *record)
{
	return candidate->state >= STATE_STUCK && !streq(candidate->run.token, record->run.token) &&
	       is_same_container(record, candidate) &&
	       (record->state == STATE_RUNNING || candidate->steps[0].at_ms <= record->steps[0].at_ms);
}

static void consider_earlier(struct earlier_search *search)
{
	const struct record *candidate = search->candidate;
	struct earlier_runs *earlier = search->earlier;
	struct record *copy;
	unsigned place = 0;

	if (!is_earlier_run(candidate, search->record))
		return;
	for (unsigned i = 0; i < earlier->count; i++) {
		/* A run that finishes during the search is seen twice. */
		if (streq(earlier->list[i]->run.token, candidate->run.token))
			return;
		place += earlier->list[i]->steps[0].at_ms > candidate->steps[0].at_ms;
	}
	earlier->total++;
	if (place == EARLIER_RUNS_MAX)
		return;
	copy = earlier->count == EARLIER_RUNS_MAX ? earlier->list[--earlier->count] : record_new();
	if (!copy)
		return;
	record_copy(copy, candidate);
	for (unsigned i = earlier->count++; i > place; i--)
		earlier->list[i] = earlier->list[i - 1];
	earlier->list[place] = copy;
}

static int consider_earlier_live(const struct run *run, void *context)
{
	struct earlier_search *search = context;

	if (live_load(search->store, run, search->candidate) == 0)
		consider_earlier(search);
	return 0;
}

static int consider_earlier_finished(const struct history_entry *entry, void *context)
{
	struct earlier_search *search = context;

	if ((search->record->pod[0] || strncmp(entry->id, search->record->run.id, HISTORY_ID_LENGTH) == 0) &&
	    history_load(search->store, entry, search->candidate) == 0)
		consider_earlier(search);
	return 0;
}

void earlier_runs_load(struct earlier_runs *earlier, const struct store *store, const struct record *record)
{
	cleanup_record struct record *candidate = record_new();
	struct earlier_search search = { store, record, candidate, earlier };

	*earlier = (struct earlier_runs){};
	if (!candidate)
		return;
	live_each(store, record->pod[0] ? NULL : record->run.id, consider_earlier_live, &search);
	history_each(store, consider_earlier_finished, &search);
}

void earlier_runs_free(struct earlier_runs *earlier)
{
	while (earlier->count > 0)
		record_free(&earlier->list[--earlier->count]);
}

struct bad_end_search {
	const struct store *store;
	struct record *latest, *candidate;
	bool found;
};

static bool consider_bad_end(struct bad_end_search *search)
{
	if (!ended_badly(search->candidate))
		return false;
	if (!search->found || record_end_ms(search->candidate) > record_end_ms(search->latest))
		record_copy(search->latest, search->candidate);
	search->found = true;
	return true;
}

static int consider_bad_live(const struct run *run, void *context)
{
	struct bad_end_search *search = context;

	if (live_load(search->store, run, search->candidate) == 0)
		consider_bad_end(search);
	return 0;
}

static int consider_bad_finished(const struct history_entry *entry, void *context)
{
	struct bad_end_search *search = context;

	return history_load(search->store, entry, search->candidate) == 0 && consider_bad_end(search);
}

int find_latest_bad_end(const struct store *store, struct record *ret, struct error *error)
{
	cleanup_record struct record *candidate = record_new();
	struct bad_end_search search = { store, ret, candidate };
	int r = candidate ? live_each(store, NULL, consider_bad_live, &search) : -ENOMEM;

	if (r < 0)
		return store_fail(store, STORE_RUN, r, error);
	r = history_each_newest_first(store, consider_bad_finished, &search);
	if (search.found)
		return 0;
	if (r < 0)
		return store_fail(store, STORE_LIB, r, error);
	return fail(error, -ENOENT,
	            "no container is known to have ended badly; `quietus ps --all` lists them all");
}
