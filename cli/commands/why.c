/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "cli.h"
#include "lifecycle/reconcile.h"
#include "output/autopsy.h"
#include "output/terminal.h"
#include "report/report.h"
#include "store/live.h"
#include "store/lookup.h"
#include "sys/clock.h"

#define SURVIVORS_SHOWN 8
#define CATCH_UP_MS SECOND_MS

static void print_row(const char *label, const char *text)
{
	char padded[16];

	FORMAT(padded, "  %-10s ", label);
	print_text(COLOUR_DIM, padded);
	print_text(COLOUR_NONE, text);
	putchar('\n');
}

static void print_heading(const struct record *record)
{
	char buffer[REPORT_SIZE], id[ID_SIZE], word[32];
	struct text line = TEXT(buffer);

	add_container_name(&line, record);
	print_text(COLOUR_BOLD, short_id(record->run.id, id));
	if (line.length > 0) {
		fputs(" (", stdout);
		print_text(COLOUR_NONE, buffer);
		putchar(')');
	}
	line = TEXT(buffer);
	text_add(&line, record_word(record, "status", "state", word));
	if (!streq(record_word(record, "status", "cause", word), "none"))
		text_addf(&line, ", cause %s", record_word(record, "status", "cause", word));
	if (record_exit_code(record) >= 0)
		text_addf(&line, ", exit code %d", record_exit_code(record));
	fputs(": ", stdout);
	print_text(container_colour(record), buffer);
	putchar('\n');
	line = TEXT(buffer);
	report_message(&line, record);
	print_text(COLOUR_NONE, buffer);
	fputs("\n\n", stdout);
}

static void print_memory(const struct oom_facts *oom)
{
	char buffer[256];
	struct text line = TEXT(buffer);

	if (oom->kills == 0 && oom->events == 0)
		return;
	text_addf(&line, "%" PRIu64 " OOM kill%s, %" PRIu64 " time%s at a limit", oom->kills,
	          plural(oom->kills), oom->events, plural(oom->events));
	if (oom->limit_bytes > 0) {
		text_add(&line, "; limit ");
		text_add_size(&line, oom->limit_bytes);
	}
	if (oom->peak_bytes > 0) {
		text_add(&line, "; peak ");
		text_add_size(&line, oom->peak_bytes);
	}
	print_row("Memory", buffer);
}

static void print_survivors(const struct record *record)
{
	const struct survivors *survivors = &record->survivors;
	unsigned shown = MIN(survivors->count, SURVIVORS_SHOWN);
	const char *label = record->state == STATE_EXITED ? "Held up by" : "Survivors";
	char line[REPORT_SIZE];

	for (unsigned i = 0; i < shown; i++) {
		const struct survivor *survivor = &survivors->list[i];

		FORMAT(line, "pid %d '%s', state %s%s%s: %s", survivor->pid, survivor->comm, survivor->state,
		       survivor->wchan[0] ? " in " : "", survivor->wchan, survivor->reason);
		print_row(i == 0 ? label : "", line);
	}
	if (survivors->total > shown) {
		FORMAT(line, "and %" PRIu64 " more; --json lists up to %d", survivors->total - shown,
		       SURVIVORS_MAX);
		print_row("", line);
	}
}

static void print_steps(const struct record *record)
{
	for (unsigned i = 0; i < record->step_count; i++) {
		const struct step *step = &record->steps[i];
		char buffer[REPORT_SIZE], word[32];
		struct text line = TEXT(buffer);

		text_add_time(&line, step->at_ms);
		text_add(&line, "  ");
		/* The record has the details of the last OOM only, and the survivors stand above. */
		if (step->kind == STEP_OOM || step->kind == STEP_STUCK)
			text_add(&line, step->kind == STEP_OOM ? "noticed an OOM kill" : "found it stuck");
		else
			report_step(&line, record, step->kind);
		if (step->kind == STEP_UNKNOWN)
			text_add(&line, record_step_name(record, i, word));
		print_row(i == 0 ? "Steps" : "", buffer);
	}
}

static void print_report(const struct record *record)
{
	char buffer[REPORT_SIZE];
	struct text advice = TEXT(buffer);

	print_heading(record);
	if (record->namespace_name[0])
		print_row(record->integration == INTEGRATION_SHIM ? "Namespace" : "Root",
		          record->namespace_name);
	print_memory(&record->oom);
	print_autopsy(&record->autopsy, print_row);
	print_survivors(record);
	if (record->gpus[0])
		print_row("GPUs", record->gpus);
	print_steps(record);
	report_advice(&advice, record);
	if (advice.length > 0)
		print_row("Next", buffer);
}

/* A record must not call a container running whose init is dead, only because nobody has looked yet. */
static int catch_up(struct host *host, const char *wanted, struct record *record, struct error *error)
{
	const struct container_key key = record_key(record);

	if (record->state == STATE_EXITED || process_id_alive(&record->init) ||
	    (record->state != STATE_RUNNING && live_is_watched(&host->store, &record->run)))
		return 0;
	reconcile(host, &record->run, (struct request){ REQUEST_CHECK });
	reconcile_wait(host, &key, now_ms() + CATCH_UP_MS);
	return find_container(&host->store, wanted, record, error);
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, {} };
	cleanup_arena struct arena arena = JSON_ARENA;
	static struct record record;
	struct error error;
	bool json = false;

	while (next_option(argc, argv, options) == 'j')
		json = true;
	if (argc - optind != 1)
		return usage_error("name one container");
	if (require_state(host) != EXIT_OK)
		return EXIT_NOT_ROOT;
	if (find_container(&host->store, argv[optind], &record, &error) < 0 ||
	    catch_up(host, argv[optind], &record, &error) < 0)
		return report_error(&error);
	if (json)
		return print_json(report_json(&arena, &record));
	print_report(&record);
	return EXIT_OK;
}

const struct command why_command = {
	.name = "why",
	.summary = "say what happened to a container, and what to do next",
	.help = "Usage: quietus why [--json] CONTAINER\n"
		"\n"
		"Says how a container stands or how it ended, also after its removal. CONTAINER is an id,\n"
		"a unique prefix of one, a name that the engine put in the spec, or [NAMESPACE/]POD/NAME.\n"
		"Where two containers have one id, add @ and the containerd namespace, the runtime's root,\n"
		"the bundle or the pid, as in web@default.\n"
		"\n"
		"  --json  print JSON\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS,
};
