/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "cli.h"
#include "lifecycle/recover.h"
#include "run/lookup.h"
#include "terminal.h"

static void print_outcome(const struct run *run, const char *name, enum recovery outcome, int code)
{
	static const char phrases[RECOVERY_KINDS][80] = {
		[RECOVERY_REARMED] = "had no watcher, and has one again",
		[RECOVERY_FINISHED] = "had ended unwatched; cleaned up",
		[RECOVERY_ORPHAN_FINISHED] = "an orphan; its processes are gone now",
		[RECOVERY_ORPHAN_LEFT] =
			"an orphan whose processes will not die; still watched, see `quietus why`",
		[RECOVERY_DAMAGED] = "its record was unreadable, and has been set aside",
		[RECOVERY_NEWER] = "its record is from a newer release, and was left alone",
		[RECOVERY_FAILED] = "could not be recovered: ",
	};
	char buffer[CONTAINER_LABEL_SIZE];
	struct text label = TEXT(buffer);

	if (outcome == RECOVERY_WATCHED)
		return;
	text_add_container(&label, run->id, name);
	print_line(COLOUR_NONE, "%s: %s%s", buffer, phrases[outcome],
	           outcome != RECOVERY_FAILED ? ""
	           : code == -EREMOTE         ? NOT_VISIBLE
	                                      : strerror(-code));
	fflush(stdout);
}

static void print_nothing(const struct run *run, const char *name, enum recovery outcome, int code)
{
	/* JSON has the totals only, so that its size does not grow with the host's. */
}

static int print_totals(const struct recovery_report *report, bool as_json)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *object = as_json ? json_new(&arena, JSON_OBJECT) : NULL;
	char buffer[512], name[32];
	struct text totals = TEXT(buffer);

	for (enum recovery kind = 0; kind < RECOVERY_KINDS; kind++) {
		json_add_integer(object, choice_name(RECOVERY_NAMES, kind, name),
		                 (int64_t)report->counts[kind]);
		if (strchr(name, '_'))
			*strchr(name, '_') = ' ';
		if (report->counts[kind] > 0) {
			text_separate(&totals, ", ");
			text_addf(&totals, "%s: %" PRIu64, name, report->counts[kind]);
		}
	}
	json_add_integer(object, "leases_dropped", (int64_t)report->leases_dropped);
	if (report->leases_dropped > 0) {
		text_separate(&totals, ", ");
		text_addf(&totals, "stale GPU leases dropped: %" PRIu64, report->leases_dropped);
	}
	if (as_json)
		return print_json(object);
	puts(totals.length > 0 ? buffer : "Nothing to recover.");
	return EXIT_OK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, {} };
	struct recovery_report report = { print_outcome };
	struct error error;
	int status;

	while (next_option(argc, argv, options) == 'j')
		report.notify = print_nothing;
	status = require_no_operands(argc, argv);
	if (status == EXIT_OK)
		status = require_state(host);
	if (status != EXIT_OK)
		return status;
	if (recover(host, &report, &error) < 0)
		return report_error(&error);
	return print_totals(&report, report.notify == print_nothing);
}

const struct command recover_command = {
	.name = "recover",
	.summary = "finish what a crash left behind, and watch what has no watcher",
	.help = "Usage: quietus recover [--json]\n"
		"\n"
		"Gives each running container without a watcher a new one, cleans up after those that have "
		"ended, and\n"
		"kills what is left of orphans. It is safe at any time, and exits with 0 even when an orphan "
		"resists.\n"
		"\n"
		"  --json  print the totals as JSON\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS,
};
