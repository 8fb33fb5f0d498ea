/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/usage.h"

#include <stdio.h>

#include "gpu/devices/inventory.h"
#include "run/iterator.h"
#include "sys/clock.h"
#include "sys/file.h"

#define PERIODS_MAX 40000
#define USAGE_TEXT_MAX (32 * MIB)
#define HOURLY_FOR_MS (2 * DAY_MS)
#define LOCK_LIMIT_MS (5 * SECOND_MS)

/* A person's time on one GPU. */
struct hold {
	struct person person;
	char gpu[GPU_ID_SIZE];
	uint64_t from_ms, to_ms;
	bool is_live;
	struct hold *next;
};

struct ledger {
	struct arena *arena;
	uint64_t now_ms;
	struct usage *periods; /* about the newest first */
	/* Up to when each was counted. So no time counts twice: not after a crash, and not for both a job and
	 * the container that has its ticket. */
	struct hold *counted;
	struct hold *live; /* the oldest first */
};

static const struct field period_fields[] = {
	FIELD("user", FIELD_STRING, struct usage, person.name),
	FIELD("uid", FIELD_U64, struct usage, person.uid),
	FIELD("from", FIELD_U64, struct usage, from_ms),
	FIELD("to", FIELD_U64, struct usage, to_ms),
	FIELD("gpu_ms", FIELD_U64, struct usage, gpu_ms),
	{},
};

static const struct field counted_fields[] = {
	FIELD("user", FIELD_STRING, struct hold, person.name),
	FIELD("uid", FIELD_U64, struct hold, person.uid),
	FIELD("gpu", FIELD_STRING, struct hold, gpu),
	FIELD("to", FIELD_U64, struct hold, to_ms),
	{},
};

static bool same_account(const struct person *a, const struct person *b)
{
	return is_same_person(a, b) || (!a->name[0] && !b->name[0]);
}

/* Hours merge into days as they age. */
static uint64_t period_length_ms(const struct ledger *ledger, uint64_t at_ms)
{
	return at_ms / DAY_MS * DAY_MS + DAY_MS + HOURLY_FOR_MS < ledger->now_ms ? DAY_MS : HOUR_MS;
}

static int add_period(struct ledger *ledger, const struct usage *usage)
{
	uint64_t length_ms = period_length_ms(ledger, usage->from_ms),
		 start_ms = usage->from_ms / length_ms * length_ms;
	struct usage **place = &ledger->periods, *period;

	if (usage->to_ms <= usage->from_ms || usage->to_ms + USAGE_KEPT_MS < ledger->now_ms)
		return 0;
	while (*place && (*place)->from_ms >= start_ms + length_ms)
		place = &(*place)->next;
	for (period = *place; period && period->from_ms >= start_ms; period = period->next)
		if (same_account(&period->person, &usage->person)) {
			period->from_ms = MIN(period->from_ms, usage->from_ms);
			period->to_ms = MAX(period->to_ms, usage->to_ms);
			period->gpu_ms += usage->gpu_ms;
			return 0;
		}
	period = arena_alloc(ledger->arena, sizeof(*period));
	if (!period)
		return -ENOMEM;
	*period = *usage;
	period->next = *place;
	*place = period;
	return 0;
}

static int insert_hold(struct ledger *ledger, struct hold **place, const struct hold *hold)
{
	struct hold *copy = arena_alloc(ledger->arena, sizeof(*copy));

	if (!copy)
		return -ENOMEM;
	while (*place && (*place)->from_ms < hold->from_ms)
		place = &(*place)->next;
	*copy = *hold;
	copy->next = *place;
	*place = copy;
	return 0;
}

static int parse_period(const char *tag, char *pairs, void *ledger)
{
	struct usage period = {};
	int r = fields_parse(pairs, period_fields, &period);

	return r < 0 ? r : add_period(ledger, &period);
}

static int parse_counted(const char *tag, char *pairs, void *object)
{
	struct ledger *ledger = object;
	struct hold counted = {};
	int r = fields_parse(pairs, counted_fields, &counted);

	return r < 0 ? r : insert_hold(ledger, &ledger->counted, &counted);
}

static void print_periods(struct text *text, const void *object)
{
	const struct ledger *ledger = object;

	for (const struct usage *period = ledger->periods; period; period = period->next)
		fields_print(text, "period", period_fields, period);
}

static void print_counted(struct text *text, const void *object)
{
	const struct ledger *ledger = object;

	for (const struct hold *counted = ledger->counted; counted; counted = counted->next)
		if (counted->is_live || counted->to_ms + HOURLY_FOR_MS > ledger->now_ms)
			fields_print(text, "counted", counted_fields, counted);
}

static const struct line_type usage_lines[] = {
	{ "period", .print = print_periods, .parse = parse_period },
	{ "counted", .print = print_counted, .parse = parse_counted },
	{},
};

static const struct schema usage_schema = { "quietus-gpu-usage", 1, REPLACE_SYNC, USAGE_TEXT_MAX,
	                                    usage_lines };

static int load(struct ledger *ledger, int dir)
{
	int r = dir < 0 ? dir : document_load(&usage_schema, dir, USAGE_FILE, ledger);

	return r == -ENOENT ? 0 : r;
}

static int add_live_run(struct ledger *ledger, const struct record *record)
{
	const struct step *end;
	struct hold hold = {};
	int r = 0;

	if (record->step_count == 0 || boot_is_earlier(record->boot_id))
		return 0;
	end = record_step(record, STEP_EXIT);
	hold.is_live = true;
	hold.person = record->person;
	hold.from_ms = record->gpus_since_ms ?: record->steps[0].at_ms;
	hold.to_ms = MIN(end ? end->at_ms : NEVER, ledger->now_ms);
	for (const char *ids = record->gpus; r == 0 && next_word(&ids, ",", hold.gpu, sizeof(hold.gpu));)
		r = insert_hold(ledger, &ledger->live, &hold);
	return r;
}

static int find_live_runs(const struct store *store, struct ledger *ledger)
{
	cleanup_runs struct runs runs = RUNS(store, RUNS_LIVE, NULL);
	cleanup_record struct record *record = record_new();
	int r = record ? 0 : -ENOMEM;

	while (r == 0 && runs_next_record(&runs, record))
		r = add_live_run(ledger, record);
	return r < 0 ? r : runs.error;
}

static int count_hold(struct ledger *ledger, const struct hold *hold)
{
	struct usage usage = { hold->person,
		               MAX(hold->from_ms, ledger->now_ms - MIN(ledger->now_ms, USAGE_KEPT_MS)) };
	struct hold *counted = ledger->counted;
	int r = 0;

	while (counted && !(streq(counted->gpu, hold->gpu) && same_account(&counted->person, &hold->person)))
		counted = counted->next;
	if (counted) {
		usage.from_ms = MAX(usage.from_ms, counted->to_ms);
		counted->is_live = true;
		/* The clock may have been set back. */
		counted->to_ms = MIN(MAX(counted->to_ms, hold->to_ms), ledger->now_ms);
	} else {
		r = insert_hold(ledger, &ledger->counted, hold);
	}
	for (; r == 0 && usage.from_ms < hold->to_ms; usage.from_ms = usage.to_ms) {
		usage.to_ms = MIN(hold->to_ms, (usage.from_ms / HOUR_MS + 1) * HOUR_MS);
		usage.gpu_ms = usage.to_ms - usage.from_ms;
		r = add_period(ledger, &usage);
	}
	return r;
}

static int count_live_runs(struct ledger *ledger)
{
	int r = 0;

	for (const struct hold *hold = ledger->live; r == 0 && hold; hold = hold->next)
		r = count_hold(ledger, hold);
	return r;
}

/* The oldest comes first in the file, so that loading only ever adds to the front of the list. */
static int save(struct ledger *ledger, int dir)
{
	struct usage *oldest = NULL, *next;

	for (unsigned count = 0; ledger->periods && count < PERIODS_MAX; count++, ledger->periods = next) {
		next = ledger->periods->next;
		ledger->periods->next = oldest;
		oldest = ledger->periods;
	}
	ledger->periods = oldest;
	remove_unfinished_files(dir);
	return document_save(&usage_schema, dir, USAGE_FILE, ledger);
}

static int count_and_save(struct ledger *ledger, int dir)
{
	int r = count_live_runs(ledger);

	return r < 0 ? r : save(ledger, dir);
}

int gpu_usage_store(const struct store *store)
{
	cleanup_arena struct arena arena = { .limit = 8 * USAGE_TEXT_MAX };
	struct ledger ledger = { &arena, wall_ms() };
	cleanup_close int dir = -1;
	int r = store->rootless ? 0 : find_live_runs(store, &ledger);

	if (r < 0 || !ledger.live)
		return r;
	dir = store_ensure(store, STORE_LIB, ".");
	r = dir < 0 ? dir : file_lock(dir, now_ms() + LOCK_LIMIT_MS);
	/* Read the clock again, or time that others stored meanwhile would seem to be in the future. */
	ledger = (struct ledger){ &arena, wall_ms() };
	if (r == 0)
		r = find_live_runs(store, &ledger);
	if (r == 0)
		r = load(&ledger, dir);
	if (r != -EBADMSG)
		return r < 0 ? r : count_and_save(&ledger, dir);
	/* What could be read of a damaged file goes into the new one. If that fails, the old one is restored.
	 */
	if (renameat(dir, USAGE_FILE, dir, USAGE_FILE ".damaged") < 0)
		return last_error();
	r = count_and_save(&ledger, dir);
	if (r < 0)
		renameat(dir, USAGE_FILE ".damaged", dir, USAGE_FILE);
	return r;
}

/* A period that spans `since_ms` counts in proportion. */
static int add_to_totals(struct arena *arena, struct usage **totals, const struct usage *period,
                         uint64_t since_ms)
{
	uint64_t from_ms = MAX(period->from_ms, since_ms);
	struct usage *total = *totals;

	while (total && !same_account(&total->person, &period->person))
		total = total->next;
	if (total)
		list_remove(totals, total);
	else if ((total = arena_alloc(arena, sizeof(*total))))
		*total = (struct usage){ period->person, NEVER };
	else
		return -ENOMEM;
	total->from_ms = MIN(total->from_ms, from_ms);
	total->to_ms = MAX(total->to_ms, period->to_ms);
	total->gpu_ms += period->gpu_ms * (period->to_ms - from_ms) / (period->to_ms - period->from_ms);
	while (*totals && (*totals)->gpu_ms > total->gpu_ms)
		totals = &(*totals)->next;
	total->next = *totals;
	*totals = total;
	return 0;
}

int gpu_usage_read(const struct store *store, uint64_t since_ms, struct arena *arena, struct usage **ret,
                   struct error *error)
{
	cleanup_close int dir = store_open(store, STORE_LIB, ".");
	struct ledger ledger = { arena, wall_ms() };
	/* Live runs first: a run that finishes meanwhile is then in the file. */
	int r = find_live_runs(store, &ledger);

	if (r < 0)
		return store_fail(store, STORE_RUN, r, error);
	if (dir < 0 && dir != -ENOENT)
		return store_fail(store, STORE_LIB, dir, error);
	r = load(&ledger, dir);
	if (r == 0)
		r = count_live_runs(&ledger);
	*ret = NULL;
	for (const struct usage *period = ledger.periods; r == 0 && period; period = period->next)
		if (period->to_ms > since_ms)
			r = add_to_totals(arena, ret, period, since_ms);
	if (r == -EBADMSG || r == -EPROTONOSUPPORT)
		return fail(error, r, "%s/" USAGE_FILE " %s", store->lib_path,
		            r == -EBADMSG ? "is damaged; the end of the next job with a GPU repairs it"
		                          : "is from a newer release of quietus");
	return r < 0 ? fail_because(error, r, "cannot read %s/" USAGE_FILE, store->lib_path) : 0;
}
