/* SPDX-License-Identifier: Apache-2.0 */
#include "run/lookup.h"

#include <signal.h>

#include "run/exit_cause.h"
#include "run/iterator.h"

#define SHORT_ID_LENGTH 12
#define LONG_ID_LENGTH 32
/* From this length on, a prefix of a hexadecimal id is no word by chance. */
#define HEX_PREFIX_LENGTH 4

enum scope {
	SCOPE_ALL,
	SCOPE_RUNNING,
	SCOPE_NO_JOB_NAMES
};

struct search {
	const struct store *store;
	const char *wanted;
	const char *place; /* what follows "@", or NULL */
	struct record *best, *candidate;
	enum scope scope;
	enum match match;
	uint64_t rank;
	char prefixed[ID_SIZE]; /* a running container that matches by a short prefix, or "" */
	int unreadable, history_error;
	struct text *namesakes; /* the other containers that match as well as the best */
};

static bool is_long_hex(const char *id)
{
	return strlen(id) >= LONG_ID_LENGTH && !id[strspn(id, "0123456789abcdef")];
}

const char *short_id(const char *id, char buffer[static ID_SIZE])
{
	string_copy(buffer, is_long_hex(id) ? SHORT_ID_LENGTH + 1 : ID_SIZE, id);
	return buffer;
}

void add_container_name(struct text *text, const struct record *record)
{
	text_add(text, record->pod);
	if (!streq(base_name(record->pod), record->name))
		text_addf(text, "%s%s", record->pod[0] ? "/" : "", record->name);
}

const char *container_label(const struct record *record, char buffer[static CONTAINER_LABEL_SIZE])
{
	struct text label = text_over(buffer, CONTAINER_LABEL_SIZE);

	text_add(&label, SHORT_ID(record->run.id));
	if (record->name[0] || record->pod[0]) {
		text_add(&label, " (");
		add_container_name(&label, record);
		text_add(&label, ")");
	}
	return buffer;
}

/* Whether `wanted` is the path, or its last components. */
static bool ends_path(const char *path, const char *wanted)
{
	return has_suffix(path, wanted) &&
	       (streq(path, wanted) || path[strlen(path) - strlen(wanted) - 1] == '/');
}

enum match match_record(const struct record *record, const char *wanted)
{
	char buffer[sizeof(record->pod) + sizeof(record->name)];
	struct text name = TEXT(buffer);

	add_container_name(&name, record);
	if (streq(record->run.id, wanted))
		return MATCH_ID;
	if (record->integration == INTEGRATION_JOB)
		return ends_path(buffer, wanted)             ? MATCH_JOB_NAME
		       : skip_prefix(record->run.id, wanted) ? MATCH_SHORT_PREFIX
		                                             : MATCH_NONE;
	/* A sandbox has its pod's name, but whoever names a pod means the container that does the work. */
	if (ends_path(buffer, wanted))
		return streq(buffer, record->pod) ? MATCH_POD : MATCH_NAME;
	if (ends_path(record->engine.service, wanted))
		return MATCH_SERVICE;
	if (ends_path(record->pod, wanted))
		return MATCH_PREFIX;
	if (!skip_prefix(record->run.id, wanted))
		return MATCH_NONE;
	return strlen(wanted) >= (is_long_hex(record->run.id) ? HEX_PREFIX_LENGTH : SHORT_ID_LENGTH)
	               ? MATCH_PREFIX
	               : MATCH_SHORT_PREFIX;
}

int fail_job_or_container(const char *wanted, const char *job_id, const char *container_id,
                          struct error *error)
{
	return fail(error, -ENOTUNIQ, "'%s' is the name of %s, and also the start of the id %s; choose by id",
	            wanted, job_id, SHORT_ID(container_id));
}

/*
 * Whether the newer of two matching runs can stand for both, so that the name is not ambiguous. That holds
 * for more than record_same_container(): a container also replaces an exited one whose id or name it reuses.
 */
static bool newer_stands_for_both(const struct record *a, const struct record *b)
{
	bool both_live = a->state != STATE_EXITED && b->state != STATE_EXITED;

	if (both_live && (!streq(a->namespace_name, b->namespace_name) || a->state == b->state ||
	                  (streq(a->run.id, b->run.id) && !streq(a->bundle, b->bundle))))
		return false;
	return streq(a->run.id, b->run.id) ||
	       (a->name[0] && streq(a->name, b->name) && streq(a->pod, b->pod));
}

static bool is_at(const struct record *record, const char *place)
{
	uint64_t pid;

	return streq(record->namespace_name, place) || streq(record->bundle, place) ||
	       (parse_u64(place, &pid) == 0 && pid == (uint64_t)record->init.pid);
}

static void add_namesake(struct text *text, const struct record *record)
{
	text_separate(text, ", ");
	text_addf(text, "%s@%s (%s%spid %d)", SHORT_ID(record->run.id),
	          record->namespace_name[0] ? record->namespace_name : record->bundle, record->name,
	          record->name[0] ? ", " : "", record->init.pid);
}

static void consider(struct search *search, uint64_t rank)
{
	const struct record *candidate = search->candidate;
	enum match match = match_record(candidate, search->wanted);
	bool running = candidate->state != STATE_EXITED;

	if (match == MATCH_NONE || (match == MATCH_JOB_NAME && search->scope == SCOPE_NO_JOB_NAMES) ||
	    (search->scope == SCOPE_RUNNING && !running) ||
	    !viewer_can_name(&search->store->viewer, &candidate->person) ||
	    (search->place && !is_at(candidate, search->place)))
		return;
	if (match == MATCH_SHORT_PREFIX && running && candidate->integration != INTEGRATION_JOB)
		COPY(search->prefixed, candidate->run.id);
	if (match < search->match)
		return;
	/* A run that finishes during the search is seen twice. */
	if (search->match != MATCH_NONE && streq(search->best->run.token, search->candidate->run.token) &&
	    streq(search->best->run.id, search->candidate->run.id))
		return;
	/* A replica that has gone does not make its service ambiguous. */
	if (match == MATCH_SERVICE && search->match == match && search->best->state != STATE_EXITED &&
	    search->candidate->state == STATE_EXITED)
		return;
	if (match > search->match) {
		*search->namesakes = text_over(search->namesakes->data, search->namesakes->size);
	} else if (!newer_stands_for_both(search->best, search->candidate)) {
		add_namesake(search->namesakes, rank > search->rank ? search->best : search->candidate);
	}
	if (match > search->match || rank > search->rank) {
		search->match = match;
		search->rank = rank;
		record_copy(search->best, search->candidate);
	}
}

static int search_live(struct search *search, const char *id_or_null)
{
	cleanup_runs struct runs runs = RUNS(search->store, RUNS_LIVE, id_or_null);
	const struct record *record = search->candidate;

	while (runs_next(&runs)) {
		int r = runs_load(&runs, search->candidate);

		/* Above any stamp in the history, and highest for a run that has not exited. */
		if (r == 0)
			consider(search,
			         (record->state == STATE_EXITED ? UINT64_MAX / 2 : UINT64_MAX / 4 * 3) +
			                 record->steps[0].at_ms);
		else if (r != -ENOENT && skip_prefix(runs.run.id, search->wanted))
			search->unreadable = r;
	}
	return runs.error;
}

/* Reads either the records whose id begins with what is wanted, or all the others. */
static int search_history(struct search *search, bool by_id)
{
	cleanup_runs struct runs runs = RUNS(search->store, RUNS_FINISHED, NULL);
	size_t length = strnlen(search->wanted, HISTORY_ID_LENGTH);

	while (runs_next(&runs))
		if ((strncmp(runs.run.id, search->wanted, length) == 0) == by_id &&
		    runs_load(&runs, search->candidate) == 0)
			consider(search, runs.stamp);
	return runs.error;
}

static bool is_by_long_prefix(const struct search *search)
{
	return search->match == MATCH_PREFIX && strlen(search->wanted) >= SHORT_ID_LENGTH &&
	       skip_prefix(search->best->run.id, search->wanted);
}

static int search_everywhere(struct search *search)
{
	int r = search_live(search, search->wanted);

	/* An earlier run in the history must not stand in for a live one that cannot be read. */
	if (r < 0 || search->match == MATCH_ID || search->unreadable)
		return r;
	/* Live first: a run that finishes meanwhile is then in the history. */
	search_live(search, NULL);
	if (search->scope == SCOPE_RUNNING || ((search->match == MATCH_NAME || is_by_long_prefix(search)) &&
	                                       search->best->state != STATE_EXITED))
		return 0;
	search->history_error = search_history(search, true);
	/* Names are inside the records, so this reads all of them. */
	if (search->match != MATCH_ID && !is_by_long_prefix(search))
		search_history(search, false);
	return 0;
}

static int find(const struct store *store, const char *wanted, enum scope scope, struct record *ret,
                struct error *error)
{
	cleanup_record struct record *candidate = record_new();
	char name[sizeof(ret->pod) + sizeof(ret->name)], buffer[sizeof(*error)];
	struct text namesakes = TEXT(buffer);
	const char *at = strchrnul(wanted, '@');
	struct search search = { store,     name,  *at ? at + 1 : NULL,    ret,
		                 candidate, scope, .namesakes = &namesakes };
	bool plausible = at > wanted && FORMAT(name, "%.*s", (int)(at - wanted), wanted);
	int r = !candidate ? -ENOMEM : plausible ? search_everywhere(&search) : 0;

	if (r < 0)
		return store_fail(store, STORE_RUN, r, error);
	if (search.unreadable == -EPROTONOSUPPORT && search.match != MATCH_ID)
		return fail(error, search.unreadable, "the record of '%s' is from a newer release of quietus",
		            wanted);
	if (search.unreadable && search.match != MATCH_ID)
		return fail(error, -EBADMSG,
		            "the record of '%s' cannot be read; `quietus recover` deals with that", wanted);
	if (search.match == MATCH_JOB_NAME && search.prefixed[0])
		return ret->state == STATE_EXITED
		               ? find(store, wanted, SCOPE_NO_JOB_NAMES, ret, error)
		               : fail_job_or_container(wanted, ret->run.id, search.prefixed, error);
	/* What looks like a prefix may be the whole id of a container in the history. */
	if (search.history_error < 0 && search.match < MATCH_NAME && search.match != MATCH_JOB_NAME)
		return store_fail(store, STORE_LIB, search.history_error, error);
	if (search.match == MATCH_NONE)
		return fail(error, -ENOENT, "no container '%s' is known; `quietus ps --all` lists them",
		            wanted);
	if (namesakes.length == 0)
		return 0;
	add_namesake(&namesakes, ret);
	return fail(error, -ENOTUNIQ,
	            "'%s' matches more than one container; choose by ID@PLACE or ID@PID: %s", wanted, buffer);
}

int find_container(const struct store *store, const char *wanted, struct record *ret, struct error *error)
{
	return find(store, wanted, SCOPE_ALL, ret, error);
}

int find_running(const struct store *store, const char *wanted, struct record *ret, struct error *error)
{
	return find(store, wanted, SCOPE_RUNNING, ret, error);
}

int find_to_stop(const struct store *store, const char *wanted, struct record *ret, struct error *error)
{
	int r = find_running(store, wanted, ret, error);

	if ((r == 0 || r == -ENOTUNIQ) && match_record(ret, wanted) == MATCH_JOB_NAME)
		return r;
	return find_container(store, wanted, ret, error);
}

static bool is_earlier_run(const struct record *candidate, const struct record *record)
{
	return candidate->state >= STATE_STUCK && !streq(candidate->run.token, record->run.token) &&
	       record_same_container(record, candidate) &&
	       (record->state == STATE_RUNNING || candidate->steps[0].at_ms <= record->steps[0].at_ms);
}

static void add_earlier(struct earlier_runs *earlier, const struct record *candidate)
{
	struct record *copy;
	unsigned place = 0;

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

void earlier_runs_load(struct earlier_runs *earlier, const struct store *store, const struct record *record)
{
	cleanup_runs struct runs runs =
		RUNS(store, RUNS_LIVE | RUNS_FINISHED, record->pod[0] ? NULL : record->run.id);
	cleanup_record struct record *candidate = record_new();

	*earlier = (struct earlier_runs){};
	while (candidate && runs_next_record(&runs, candidate))
		if (is_earlier_run(candidate, record))
			add_earlier(earlier, candidate);
}

void earlier_runs_free(struct earlier_runs *earlier)
{
	while (earlier->count > 0)
		record_free(&earlier->list[--earlier->count]);
}

#define GOOD_RUNS_MAX 5

/* A job, and a container that is made anew, has a new id each time. */
static bool is_same_workload(const struct record *a, const struct record *b)
{
	if (record_same_container(a, b))
		return true;
	return a->name[0] && streq(a->name, b->name) && streq(a->pod, b->pod) &&
	       streq(a->namespace_name, b->namespace_name) && streq(a->engine.image, b->engine.image) &&
	       a->integration == b->integration && a->person.uid == b->person.uid;
}

/* One that was killed may not have reached its peak. One that obeyed a stop signal has done its work. */
static bool ended_well(const struct record *record)
{
	return record->state == STATE_EXITED && !ended_badly(record) && record->oom.kills == 0 &&
	       record->wait_status != SIGKILL;
}

struct good_runs good_runs_before_oom(const struct store *store, const struct record *record)
{
	cleanup_runs struct runs finished = RUNS(store, RUNS_FINISHED_NEWEST_FIRST, NULL);
	cleanup_record struct record *other = record_new();
	bool had_oom = record->oom.kills > 0 || record->cause == CAUSE_OOM || record->cause == CAUSE_THRASH;
	struct good_runs good = {};

	while (had_oom && other && good.count < GOOD_RUNS_MAX && runs_next_record(&finished, other))
		if (is_same_workload(record, other) && ended_well(other) && other->oom.peak_bytes > 0 &&
		    record_end_ms(other) <= (record_end_ms(record) ?: NEVER)) {
			good.count++;
			good.peak_bytes = MAX(good.peak_bytes, other->oom.peak_bytes);
			good.peak_is_lower_bound |= other->oom.peak_is_lower_bound;
		}
	return good;
}

/* For a member it is never another person's, and with `own_only` not a container without an owner either. */
static bool is_wanted_bad_end(const struct viewer *viewer, const struct record *record, bool own_only)
{
	return ended_badly(record) && (viewer->uid == 0 || record_belongs_to(record, viewer->uid) ||
	                               (!own_only && !record->person.name[0]));
}

static int latest_bad_end(const struct store *store, bool own_only, struct record *ret, struct error *error)
{
	cleanup_runs struct runs live = RUNS(store, RUNS_LIVE, NULL);
	cleanup_runs struct runs finished = RUNS(store, RUNS_FINISHED_NEWEST_FIRST, NULL);
	cleanup_record struct record *candidate = record_new();
	bool found = false;

	if (!candidate)
		return store_fail(store, STORE_RUN, -ENOMEM, error);
	while (runs_next_record(&live, candidate))
		if (is_wanted_bad_end(&store->viewer, candidate, own_only) &&
		    (!found || record_end_ms(candidate) > record_end_ms(ret))) {
			record_copy(ret, candidate);
			found = true;
		}
	if (live.error < 0)
		return store_fail(store, STORE_RUN, live.error, error);
	while (runs_next_record(&finished, candidate))
		if (is_wanted_bad_end(&store->viewer, candidate, own_only)) {
			if (!found || record_end_ms(candidate) > record_end_ms(ret))
				record_copy(ret, candidate);
			return 0;
		}
	if (found)
		return 0;
	if (finished.error < 0)
		return store_fail(store, STORE_LIB, finished.error, error);
	return fail(error, -ENOENT, "%s is known to have ended badly; `quietus ps --all` lists them all",
	            store->viewer.uid == 0 ? "no container" : "no job or container of yours");
}

int find_latest_bad_end(const struct store *store, struct record *ret, struct error *error)
{
	/* Docker's containers have no owner, and can be the caller's only if the caller may use Docker. */
	int r = store->viewer.restricted ? latest_bad_end(store, true, ret, error) : -ENOENT;

	return r == -ENOENT ? latest_bad_end(store, false, ret, error) : r;
}
