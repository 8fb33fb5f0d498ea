/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "cli.h"
#include "commands/waiters.h"
#include "member.h"
#include "report/report.h"
#include "run/exit_cause.h"
#include "run/iterator.h"
#include "run/lookup.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "terminal.h"

#define COLUMNS "ID|NAME|STATE|CAUSE|EXIT?|USER?|AGE|LEFT?|INTEGRATION|OOMS|GPUS"

struct listing {
	const struct store *store;
	struct record *record;
	struct json *json; /* NULL for a table */
	struct table table;
	bool all, mine;
	uint64_t caller_uid;
};

static void add_row(struct table *table, const struct record *record, bool unwatched, bool waiting)
{
	char buffer[REPORT_SIZE];
	struct text text = TEXT(buffer);

	table_add(table, COLOUR_NONE, SHORT_ID(record->run.id));
	add_container_name(&text, record);
	table_add(table, COLOUR_NONE, buffer);
	FORMAT(buffer, "%s%s", waiting ? WAITING_STATE : CHOICE_NAME(STATE_NAMES, record->state),
	       unwatched ? " (unwatched)" : "");
	if (stands_still_after_oom(record))
		FORMAT(buffer, "running (idle %s after OOM)", FORMAT_AGE(oom_idle_ms(record)));
	table_add(table, unwatched ? COLOUR_RED : waiting ? COLOUR_YELLOW : container_colour(record), buffer);
	table_add(table, COLOUR_NONE,
	          record->cause == CAUSE_NONE ? "" : CHOICE_NAME(CAUSE_NAMES, record->cause));
	FORMAT(buffer, "%d", record_exit_code(record));
	table_add(table, COLOUR_NONE, record_exit_code(record) >= 0 ? buffer : "");
	table_add(table, COLOUR_NONE, record->person.name);
	table_add(table, COLOUR_NONE,
	          record->step_count > 0 ? FORMAT_AGE(wall_age_ms(record->steps[0].at_ms)) : "");
	table_add(table, COLOUR_NONE,
	          record_has_time_left(record) ? FORMAT_AGE(time_limit_left_ms(&record->time_limit, now_ms()))
	                                       : "");
	table_add(table, COLOUR_NONE, CHOICE_NAME(INTEGRATION_NAMES, record->integration));
	FORMAT(buffer, "%" PRIu64, record->oom.kills);
	table_add(table, record->oom.kills > 0 ? COLOUR_YELLOW : COLOUR_NONE, buffer);
	table_add(table, COLOUR_NONE, record->state == STATE_EXITED ? "" : record->gpus);
}

static void add_end_cells(struct table *table, const struct record *record)
{
	const struct step *end = record_step(record, STEP_EXIT);
	char ended[FIGURE_SIZE] = "";

	if (end)
		FORMAT(ended, "%s ago", FORMAT_AGE(wall_age_ms(end->at_ms)));
	table_add(table, COLOUR_NONE, record->engine.image);
	table_add(table, COLOUR_NONE, ended);
}

/* `waiter` is NULL for a run that has started. */
static void add(struct listing *listing, enum supervision supervision, const struct waiter *waiter)
{
	const struct record *record = listing->record;
	struct json *object;

	/* Rootless containers are all the caller's. */
	if (listing->mine && !listing->store->rootless && !record_belongs_to(record, listing->caller_uid))
		return;
	if (!listing->json) {
		add_row(&listing->table, record, supervision == RUN_UNWATCHED, waiter);
		if (listing->all)
			add_end_cells(&listing->table, record);
		table_add(&listing->table, COLOUR_NONE, record->command);
		return;
	}
	object = json_add(listing->json, NULL, JSON_OBJECT);
	report_add_summary(object, record);
	json_add_bool(object, "watched", supervision == RUN_WATCHED);
	json_add_integer(object, "oom_kills", (int64_t)record->oom.kills);
	report_add_idle(object, "oom_idle_ms", record);
	if (waiter)
		waiter_add_summary(object, waiter);
	report_add_time(object, "started_at", record->step_count > 0 && !waiter ? record->steps[0].at_ms : 0);
}

static int add_live(struct listing *listing)
{
	cleanup_runs struct runs runs = RUNS(listing->store, RUNS_LIVE, NULL);
	enum supervision supervision;

	while (runs_next(&runs)) {
		int r = live_inspect(listing->store, &runs.run, listing->record, &supervision);

		if (r == 0 && (listing->all || listing->record->state != STATE_EXITED))
			add(listing, supervision, NULL);
		else if (r < 0 && r != -ENOENT)
			log_line("the record of %s cannot be read; `quietus recover` says more", runs.run.id);
	}
	return runs.error;
}

static void add_unrecorded(struct listing *listing)
{
	cleanup_runs struct runs runs = RUNS(listing->store, RUNS_UNRECORDED, NULL);

	while (runs_next(&runs))
		if (runs.marker.alive) {
			record_clear(listing->record);
			listing->record->run = runs.run;
			listing->record->init = runs.marker.init;
			add(listing, RUN_UNWATCHED, NULL);
		}
}

static int add_finished(struct listing *listing)
{
	cleanup_runs struct runs runs = RUNS(listing->store, RUNS_FINISHED_NEWEST_FIRST, NULL);

	while (runs_next_record(&runs, listing->record))
		add(listing, RUN_NEEDS_NO_WATCHER, NULL);
	return runs.error;
}

static void add_waiters(struct listing *listing)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	struct waiter *waiter = NULL;

	for (queue_load(listing->store, &arena, false, &waiter); waiter; waiter = waiter->next) {
		waiter_as_record(waiter, listing->record);
		viewer_redact_record(&listing->store->viewer, listing->record);
		add(listing, RUN_NEEDS_NO_WATCHER, waiter);
	}
}

static int list(struct listing *listing, struct error *error)
{
	int r = add_live(listing);

	if (r < 0)
		return store_fail(listing->store, STORE_RUN, r, error);
	add_unrecorded(listing);
	add_waiters(listing);
	r = listing->all ? add_finished(listing) : 0;
	if (r == -ETIMEDOUT)
		return store_fail(listing->store, STORE_LIB, r, error);
	if (r == 0 && !listing->json)
		r = table_finish(&listing->table);
	return r < 0 ? fail_because(error, r, "cannot list the containers") : 0;
}

/* For a member who has rootless containers: the host's come first, in one list or in a table of their own. */
static int list_host(struct listing *listing, struct arena *arena, char **argv)
{
	struct error error;
	int status;

	if (listing->json)
		return reader_json(arena, argv, &listing->json, &error) < 0 ? report_error(&error) : EXIT_OK;
	status = reader_run(argv);
	puts("\nYour rootless containers:");
	return status;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "all", no_argument, NULL, 'a' },
		                                 { "json", no_argument, NULL, 'j' },
		                                 { "mine", no_argument, NULL, 'm' },
		                                 {} };
	cleanup_arena struct arena arena = { .limit = 1024 * MIB };
	static struct record record;
	struct listing listing = { &host->store, &record };
	bool json = false;
	struct error error;
	int status;

	for (int option; (option = next_option(argc, argv, options)) >= 0;) {
		listing.all |= option == 'a';
		listing.mine |= option == 'm';
		json |= option == 'j';
	}
	listing.caller_uid = viewer_person(&host->store.viewer);
	status = require_no_operands(argc, argv);
	if (status != EXIT_OK)
		return status;
	if (json && !(listing.json = json_new(&arena, JSON_ARRAY)))
		return print_json(NULL);
	if (!json)
		table_init(&listing.table,
		           listing.all ? COLUMNS "|IMAGE|ENDED|COMMAND?" : COLUMNS "|COMMAND?");
	if (choose_state(host, argv))
		status = list_host(&listing, &arena, argv);
	if (list(&listing, &error) < 0)
		return report_error(&error);
	if (json && print_json(listing.json) != EXIT_OK)
		return EXIT_FAILED;
	return status;
}

const struct command ps_command = {
	.name = "ps",
	.summary = "list the containers under quietus",
	.help = "Usage: quietus ps [--all] [--mine] [--json]\n"
		"\n"
		"Lists the containers and jobs that are running, stopping, stuck or waiting for GPUs.\n"
		"\n"
		"  --all   also those that have exited, newest first, with the image and when each ended\n"
		"  --mine  only your own\n"
		"  --json  print JSON\n",
	.run = run,
	.for_members = true,
};
