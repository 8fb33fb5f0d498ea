/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>
#include <sys/prctl.h>

#include "cli.h"
#include "member.h"
#include "report/report.h"
#include "run/events.h"
#include "run/lookup.h"
#include "sys/clock.h"
#include "terminal.h"

/* Polling takes no inotify instance, which a dense host can be short of. */
#define FOLLOW_POLL_MS 200

struct filter {
	uint64_t since_ms;
	char *container;
	char id[ID_SIZE];  /* of the container that `why` would choose, or "" */
	bool is_container; /* and no job, so that a job of the same name is not meant */
	bool json;
};

static void print_as_json(const struct event *event)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *object = json_new(&arena, JSON_OBJECT);

	report_add_time(object, "at", event->at_ms);
	json_add_nonempty(object, "id", event->id);
	json_add_nonempty(object, "name", event->name);
	json_add_string(object, "event", event->kind);
	json_add_string(object, "message", event->message);
	fputs(json_print(object, NULL) ?: "", stdout);
}

static void print_as_text(const struct event *event)
{
	char buffer[ID_SIZE + 64];

	print_text(COLOUR_DIM, FORMAT_TIME(event->at_ms));
	FORMAT(buffer, "  %-12s  %-14s  ", event->id[0] ? SHORT_ID(event->id) : "-", event->kind);
	print_text(COLOUR_BOLD, buffer);
	if (event->name[0]) {
		FORMAT(buffer, "%s: ", event->name);
		print_text(COLOUR_NONE, buffer);
	}
	print_text(COLOUR_NONE, event->message);
	putchar('\n');
}

static void print_event(const struct event *event, const struct filter *filter)
{
	(filter->json ? print_as_json : print_as_text)(event);
}

static bool is_of_wanted_run(const struct event *event, const struct filter *filter)
{
	if (!filter->container || (filter->id[0] && streq(event->id, filter->id)))
		return true;
	if (filter->is_container && id_is_of_job(event->id))
		return false;
	return skip_prefix(event->id, filter->container) || streq(event->name, filter->container);
}

static bool next_wanted(struct event_reader *reader, const struct filter *filter, struct event *ret)
{
	while (event_reader_next(reader, ret))
		if (ret->at_ms >= filter->since_ms && is_of_wanted_run(ret, filter))
			return true;
	return false;
}

static void print_new(struct event_reader *reader, const struct filter *filter)
{
	struct event event;

	while (next_wanted(reader, filter, &event))
		print_event(&event, filter);
}

static bool parse_event(const char *line, struct event *ret)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *object = NULL;

	json_parse(&arena, line, strlen(line), "an event", &object, NULL);
	COPY(ret->id, json_get_string(object, "id"));
	COPY(ret->name, json_get_string(object, "name"));
	COPY(ret->kind, json_get_string(object, "event"));
	COPY(ret->message, json_get_string(object, "message"));
	return parse_time(json_get_string(object, "at"), &ret->at_ms) == 0;
}

static char *since_option(uint64_t since_ms, char buffer[static 64])
{
	string_format(buffer, 64, "--since=%s", FORMAT_TIME(since_ms));
	return buffer;
}

/* For a member who has rootless containers. `next_ms` becomes the time from which the host's are new. */
static int print_merged(struct event_reader *reader, const struct filter *filter, uint64_t *next_ms)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char since[64], *lines = NULL;
	char *argv[] = { "events", "--json", since_option(*next_ms, since), "--", filter->container, NULL };
	struct event own, hosts;
	struct error error;
	bool has_own;

	if (reader_output(&arena, argv, &lines, &error) < 0)
		return report_error(&error);
	has_own = next_wanted(reader, filter, &own);
	for (const char *line; (line = strsep(&lines, "\n")) && parse_event(line, &hosts);) {
		for (; has_own && own.at_ms <= hosts.at_ms; has_own = next_wanted(reader, filter, &own))
			print_event(&own, filter);
		print_event(&hosts, filter);
		*next_ms = MAX(*next_ms, hosts.at_ms + 1);
	}
	if (has_own)
		print_event(&own, filter);
	return EXIT_OK;
}

/* Execs the reader that follows the host's events. It returns in a child, which is to follow the user's. */
static void follow_host(const struct filter *filter, uint64_t since_ms)
{
	char since[64], *argv[7] = { "events", "--follow", since_option(since_ms, since) }, **rest = argv + 3;
	pid_t parent = getpid();

	if (filter->json)
		*rest++ = "--json";
	*rest++ = "--";
	*rest = filter->container;
	fflush(stdout);
	if (fork() != 0)
		reader_exec(argv);
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
		_exit(EXIT_FAILED);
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
	static struct record record;
	struct event_reader reader;
	struct filter filter = {};
	bool follow = false, with_host;
	uint64_t next_ms;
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
	status = require_no_operands(argc, argv);
	if (status != EXIT_OK)
		return status;
	with_host = choose_state(host, argv);
	if (filter.container && find_container(&host->store, filter.container, &record, NULL) == 0) {
		COPY(filter.id, record.run.id);
		filter.is_container = record.integration != INTEGRATION_JOB;
	}
	event_reader_open(&reader, &host->store);
	next_ms = filter.since_ms;
	status = with_host ? print_merged(&reader, &filter, &next_ms) : EXIT_OK;
	if (with_host && follow && status == EXIT_OK)
		follow_host(&filter, next_ms);
	for (print_new(&reader, &filter); follow && fflush(stdout) == 0; print_new(&reader, &filter))
		sleep_ms(FOLLOW_POLL_MS);
	event_reader_close(&reader);
	return status;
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
	.for_members = true,
};
