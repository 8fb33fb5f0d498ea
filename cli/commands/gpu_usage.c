/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/gpu_usage.h"

#include "cli.h"
#include "gpu/usage.h"
#include "output/terminal.h"
#include "report/report.h"
#include "sys/clock.h"

#define BAR_WIDTH 30

static int print_as_json(struct arena *arena, const struct usage *totals)
{
	struct json *list = json_new(arena, JSON_ARRAY);

	for (const struct usage *total = totals; total; total = total->next) {
		struct json *entry = json_add(list, NULL, JSON_OBJECT);

		json_add_nonempty(entry, "user", total->person.name);
		json_add_integer_if(entry, "uid", (int64_t)total->person.uid, total->person.name[0]);
		json_add_integer(entry, "gpu_seconds",
		                 (int64_t)((total->gpu_ms + SECOND_MS / 2) / SECOND_MS));
		report_add_time(entry, "first", total->from_ms);
		report_add_time(entry, "last", total->to_ms);
	}
	return print_json(list);
}

static void add_row(struct table *table, const struct usage *total, uint64_t most_ms, uint64_t all_ms)
{
	char cell[BAR_WIDTH * sizeof("█")];
	struct text bar;

	table_add(table, COLOUR_NONE,
	          total->person.name[0] ? total->person.name : "(containers without a ticket)");
	FORMAT(cell, "%9.2f", (double)total->gpu_ms / (double)HOUR_MS);
	table_add(table, COLOUR_NONE, cell);
	FORMAT(cell, "%4.0f%%", 100.0 * (double)total->gpu_ms / (double)all_ms);
	table_add(table, COLOUR_NONE, cell);
	bar = TEXT(cell);
	for (uint64_t left = MAX(total->gpu_ms * BAR_WIDTH / most_ms, 1); left > 0; left--)
		text_add(&bar, "█");
	table_add(table, COLOUR_GREEN, cell);
}

static int print_as_table(const struct usage *totals, uint64_t span_ms)
{
	const char *span = FORMAT_AGE(span_ms);
	char headings[80];
	uint64_t all_ms = 0;
	struct table table;
	int r;

	for (const struct usage *total = totals; total; total = total->next)
		all_ms += total->gpu_ms;
	if (!totals || totals->gpu_ms == 0) {
		printf("No GPU has been leased in the last %s.\n", span);
		return EXIT_OK;
	}
	FORMAT(headings, "USER|GPU-HOURS|SHARE|IN THE LAST %s", span);
	table_init(&table, headings);
	for (const struct usage *total = totals; total; total = total->next)
		add_row(&table, total, totals->gpu_ms, all_ms);
	r = table_finish(&table);
	return r == 0 ? EXIT_OK : report_failure(r, "cannot print the table");
}

int gpu_usage_print(const struct store *store, uint64_t span_ms, bool json)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	uint64_t now = wall_ms();
	struct usage *totals = NULL;
	struct error error;

	if (gpu_usage_read(store, now - MIN(now, span_ms), &arena, &totals, &error) < 0)
		return report_error(&error);
	return json ? print_as_json(&arena, totals) : print_as_table(totals, MIN(span_ms, USAGE_KEPT_MS));
}
