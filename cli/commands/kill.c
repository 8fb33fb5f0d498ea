/* SPDX-License-Identifier: Apache-2.0 */
#include "cli.h"
#include "commands/waiters.h"
#include "engine/container.h"
#include "lifecycle/reconcile.h"
#include "lifecycle/stop.h"
#include "report/report.h"
#include "run/lookup.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "terminal.h"

#define REWRITE_WAIT_MS 200
#define POLICY_LIMIT_MS (2 * SECOND_MS)

static void progress(const struct record *record, uint64_t waited_ms)
{
	show_progress("%.32s: waiting for %s (%s)", record->name[0] ? record->name : SHORT_ID(record->run.id),
	              record_step(record, STEP_KILL) ? "its processes to die" : "it to stop",
	              FORMAT_AGE(waited_ms));
}

static int find_live(struct host *host, const char *wanted, struct record *record, struct error *error)
{
	const struct container_key key = { wanted, .namespace_name = "", .bundle = "" };
	int r = find_to_stop(&host->store, wanted, record, error);

	/* A damaged record must not prevent a kill, and its watcher can write it again. */
	if (r == -EBADMSG && reconcile_container(host, &key, (struct request){ REQUEST_REWRITE }) > 0)
		for (uint64_t began = now_ms(); r == -EBADMSG && now_ms() - began < 10 * REWRITE_WAIT_MS;) {
			sleep_ms(backoff_ms(now_ms() - began, REWRITE_WAIT_MS));
			r = find_to_stop(&host->store, wanted, record, error);
		}
	return r;
}

/* Read beside the kill, by a helper, since Docker's disk may be what hangs. */
struct restart_query {
	const char *directory;
	enum docker_restart policy;
};

static void read_restart_policy(void *context)
{
	struct restart_query *query = context;

	query->policy = docker_restart_policy(query->directory);
}

static void warn_of_restart(const struct record *record, enum docker_restart policy)
{
	bool needs_failure = policy == DOCKER_RESTART_ON_FAILURE;

	if (policy == DOCKER_RESTART_NO || (needs_failure && record->wait_status == 0))
		return;
	log_line("the restart policy '%s' will bring %s back%s; `docker stop %s` keeps it stopped",
	         CHOICE_NAME(DOCKER_RESTART_NAMES, policy), record->name,
	         needs_failure && record->wait_status < 0 ? " unless it exited with 0" : "", record->name);
}

/* `grace_ms` is NEVER for the container's own stop_grace. */
static int stop(struct host *host, struct record *record, uint64_t grace_ms)
{
	char buffer[REPORT_SIZE];
	struct text survivor = TEXT(buffer);
	int r;

	if (record->state == STATE_EXITED)
		return EXIT_OK;
	r = stop_and_wait(host, record, grace_ms == NEVER ? record->settings.stop_grace_ms : grace_ms,
	                  progress);
	show_progress("%s", "");
	if (r == STATE_EXITED)
		return EXIT_OK;
	if (r < 0) {
		log_line("cannot kill %s: %s", CONTAINER_LABEL(record),
		         r == -EREMOTE ? NOT_VISIBLE : strerror(-r));
		return EXIT_FAILED;
	}
	report_step(&survivor, record, STEP_STUCK);
	log_line("%s is stuck: %s; see `quietus why %s`", CONTAINER_LABEL(record), buffer,
	         SHORT_ID(record->run.id));
	return EXIT_STUCK;
}

static int kill_one(struct host *host, const char *wanted, uint64_t grace_ms)
{
	struct restart_query *query = NULL;
	cleanup_helper struct helper helper = HELPER_NONE;
	static struct record record;
	struct error error;
	int status, r = find_live(host, wanted, &record, &error);

	if (r < 0 || record.state == STATE_EXITED || match_record(&record, wanted) < MATCH_NAME) {
		status = kill_waiter(host, wanted);
		if (status != -ENOENT)
			return status;
		/* It may have been waiting for GPUs, and have got them just now. */
		r = find_live(host, wanted, &record, &error);
	}
	if (r == -ENOENT && host->store.rootless)
		error_set(&error, 0, "you have no rootless container '%s', and the host's need root", wanted);
	if (r < 0)
		return report_error(&error);
	if (record.engine.directory[0] && (query = helper_share(&helper, sizeof(*query)))) {
		query->directory = record.engine.directory;
		helper_start(&helper, POLICY_LIMIT_MS, read_restart_policy, query, NULL, 0);
	}
	status = stop(host, &record, grace_ms);
	if (query && helper_wait(&helper) && status == EXIT_OK)
		warn_of_restart(&record, query->policy);
	return status;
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
		"Sends the stop signal, waits, kills every process and removes what blocks the kill.\n"
		"Exits with 0 when the container is gone, and with 3 when it is stuck.\n"
		"One that is still waiting for GPUs leaves the queue, and does not start.\n"
		"It says so if Docker's restart policy will bring the container back.\n"
		"\n"
		"  --grace=DURATION  how long to wait after the stop signal (default: its stop_grace); 0 "
		"sends none\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS,
};
