/* SPDX-License-Identifier: Apache-2.0 */
#include "cli.h"
#include "lifecycle/reconcile.h"
#include "lifecycle/stop.h"
#include "output/terminal.h"
#include "report/report.h"
#include "store/lookup.h"
#include "sys/clock.h"
#include "sys/log.h"

#define REWRITE_WAIT_MS 200

static void progress(const struct record *record, uint64_t waited_ms)
{
	char id[ID_SIZE], buffer[16];
	struct text waited = TEXT(buffer);

	text_add_age(&waited, waited_ms);
	show_progress("%.32s: waiting for %s (%s)", short_id(record->run.id, id),
	              record_step(record, STEP_KILL) ? "its processes to die" : "it to stop", buffer);
}

static int find_live(struct host *host, const char *wanted, struct record *record, struct error *error)
{
	const struct container_key key = { wanted, .namespace_name = "", .bundle = "" };
	int r = find_container(&host->store, wanted, record, error);

	/* A damaged record must not prevent a kill, and its watcher can write it again. */
	if (r == -EBADMSG && reconcile_container(host, &key, (struct request){ REQUEST_REWRITE }) > 0)
		for (uint64_t began = now_ms(); r == -EBADMSG && now_ms() - began < 10 * REWRITE_WAIT_MS;) {
			sleep_ms(backoff_ms(now_ms() - began, REWRITE_WAIT_MS));
			r = find_container(&host->store, wanted, record, error);
		}
	return r;
}

/* `grace_ms` is NEVER for the container's own stop_grace. */
static int kill_one(struct host *host, const char *wanted, uint64_t grace_ms)
{
	char id[ID_SIZE], buffer[REPORT_SIZE];
	struct text survivor = TEXT(buffer);
	static struct record record;
	struct error error;
	int r = find_live(host, wanted, &record, &error);

	if (r < 0)
		return report_error(&error);
	if (record.state == STATE_EXITED)
		return EXIT_OK;
	r = stop_and_wait(host, &record, grace_ms == NEVER ? record.settings.stop_grace_ms : grace_ms,
	                  progress);
	show_progress("%s", "");
	if (r < 0) {
		if (r == -EREMOTE)
			error_set(&error, 0, "cannot kill %s: " NOT_VISIBLE, record.run.id);
		else
			error_set(&error, r, "cannot kill %s", record.run.id);
		return report_error(&error);
	}
	if (r == STATE_EXITED)
		return EXIT_OK;
	report_step(&survivor, &record, STEP_STUCK);
	short_id(record.run.id, id);
	log_line("%s is stuck: %s; see `quietus why %s`", id, buffer, id);
	return EXIT_STUCK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "grace", required_argument, NULL, 'g' }, {} };
	uint64_t grace_ms = NEVER;
	int status = EXIT_OK;

	while (next_option(argc, argv, options) == 'g')
		if (parse_duration(optarg, &grace_ms) < 0)
			return usage_error(
				"--grace cannot be '%s': expected a duration such as 0, 500ms or 30s",
				optarg);
	if (optind == argc)
		return usage_error("name a container");
	if (require_state(host) != EXIT_OK)
		return EXIT_NOT_ROOT;
	for (int i = optind; i < argc; i++) {
		int result = kill_one(host, argv[i], grace_ms);

		status = MAX(status, result);
	}
	return status;
}

const struct command kill_command = {
	.name = "kill",
	.summary = "stop a container, and wait until it is gone or stuck",
	.help = "Usage: quietus kill [--grace=DURATION] CONTAINER...\n"
		"\n"
		"Sends the stop signal, waits, kills every process and removes what stands in the way.\n"
		"Exits with 0 when the container is gone, and with 3 when it is stuck.\n"
		"\n"
		"  --grace=DURATION  how long to wait after the stop signal (default: its stop_grace); 0 "
		"sends none\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS,
};
