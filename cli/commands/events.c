/* SPDX-License-Identifier: Apache-2.0 */
#include "store/events.h"
#include "cli.h"
#include "output/terminal.h"
#include "report/report.h"
#include "store/lookup.h"
#include "sys/clock.h"

/* Polling takes no inotify instance, which a dense host can be short of. */
#define FOLLOW_POLL_MS 200

struct filter {
	uint64_t since_ms;
	const char *container;
	bool json;
};

static void print_as_json(const struct event *event)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *object = json_new(&arena, JSON_OBJECT);
	size_t length = 0;
	char *text = NULL;

	report_add_time(object, "at", event->at_ms);
	json_add_string(object, "id", event->id[0] ? event->id : NULL);
	json_add_string(object, "name", event->name[0] ? event->name : NULL);
	json_add_string(object, "event", event->kind);
	json_add_string(object, "message", event->message);
	if (json_print(object, NULL, &text, &length) == 0)
		fwrite(text, 1, length, stdout);
}

static void print_as_text(const struct event *event)
{
	char buffer[ID_SIZE + 64], id[ID_SIZE];
	struct text time = TEXT(buffer);

	text_add_time(&time, event->at_ms);
	print_text(COLOUR_DIM, buffer);
	FORMAT(buffer, "  %-12s  %-14s  ", event->id[0] ? short_id(event->id, id) : "-", event->kind);
	print_text(COLOUR_BOLD, buffer);
	print_text(COLOUR_NONE, event->message);
	putchar('\n');
}

static void print_new(struct event_reader *reader, const struct filter *filter)
{
	const char *wanted = filter->container;
	struct event event;

	while (event_reader_next(reader, &event))
		if (event.at_ms >= filter->since_ms &&
		    (!wanted || skip_prefix(event.id, wanted) || streq(event.name, wanted)))
			(filter->json ? print_as_json : print_as_text)(&event);
}

static int parse_since(const char *string, uint64_t *ret_ms)
{
	uint64_t ago_ms, now = wall_ms();

	if (parse_duration(string, &ago_ms) < 0)
		return parse_time(string, ret_ms);
	*ret_ms = now - MIN(now, ago_ms);
	return 0;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "follow", no_argument, NULL, 'f' },
		                                 { "since", required_argument, NULL, 's' },
		                                 { "json", no_argument, NULL, 'j' },
		                                 {} };
	struct event_reader reader;
	struct filter filter = {};
	bool follow = false;
	int status;

	for (int option; (option = next_option(argc, argv, options)) >= 0;)
		if (option != 's')
			*(option == 'f' ? &follow : &filter.json) = true;
		else if (parse_since(optarg, &filter.since_ms) < 0)
			return usage_error(
				"--since cannot be '%s': expected a duration such as 2h, or a time such as "
				"2025-01-31T08:00:00Z",
				optarg);
	filter.container = optind < argc ? argv[optind++] : NULL;
	status = require_no_operands(argc, argv) ?: require_state(host);
	if (status != EXIT_OK)
		return status;
	event_reader_open(&reader, &host->store);
	for (print_new(&reader, &filter); follow && fflush(stdout) == 0; print_new(&reader, &filter))
		sleep_ms(FOLLOW_POLL_MS);
	event_reader_close(&reader);
	return EXIT_OK;
}

const struct command events_command = {
	.name = "events",
	.summary = "show what quietus has seen and done",
	.help = "Usage: quietus events [--follow] [--since=WHEN] [--json] [CONTAINER]\n"
		"\n"
		"Shows the latest events since boot, oldest first. The journal or syslog has them too, and "
		"keeps them.\n"
		"\n"
		"  --follow      keep going as new events come\n"
		"  --since=WHEN  start a duration ago (30m, 2d) or at an RFC 3339 time\n"
		"  --json        print one JSON object on each line\n",
	.run = run,
};
