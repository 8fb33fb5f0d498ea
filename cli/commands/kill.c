/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "cli.h"
#include "commands/waiters.h"
#include "engine/container.h"
#include "lifecycle/reconcile.h"
#include "lifecycle/stop.h"
#include "member.h"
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
	r = stop_and_wait(host, record, grace_ms, progress);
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

/* A job takes the containers with its ticket along, even if it has ended itself. Returns how many. */
static unsigned begin_stops(struct host *host, const struct record *record, uint64_t grace_ms)
{
	cleanup_runs struct runs live = RUNS(&host->store, RUNS_LIVE, NULL);
	static struct record container;
	unsigned count = record->state != STATE_EXITED;

	if (count > 0)
		stop_begin(host, record, grace_ms);
	for (; stop_next_container(&live, record, &container); count++)
		stop_begin(host, &container, grace_ms);
	return count;
}

static int stop_containers(struct host *host, const struct record *job, uint64_t grace_ms)
{
	cleanup_runs struct runs live = RUNS(&host->store, RUNS_LIVE, NULL);
	static struct record container;
	int status = EXIT_OK;

	while (stop_next_container(&live, job, &container)) {
		int result = stop(host, &container, grace_ms);

		status = MAX(status, result);
	}
	return status;
}

/* For a member who has nothing of that name to stop. Says so, if somebody else has. */
static bool is_anothers(const struct host *host, const char *wanted)
{
	cleanup_arena struct arena arena = QUEUE_ARENA;
	const struct waiter *waiter = NULL;
	struct store everyones = host->store;
	static struct record record;
	struct error error;
	int r;

	if (!everyones.viewer.only_own)
		return false;
	everyones.viewer.only_own = false;
	r = waiter_find(&everyones, &arena, wanted, true, &waiter, &error);
	if (r == 0)
		waiter_as_record(waiter, &record);
	else
		r = find_running(&everyones, wanted, &record, &error);
	if ((r < 0 && r != -ENOTUNIQ) || viewer_can_name(&host->store.viewer, &record.person))
		return false;
	log_line("the %s %s is %s%s, so to kill it needs root; try it with sudo", record_noun(&record),
	         CONTAINER_LABEL(&record), record.person.name[0] ? record.person.name : "not yours",
	         record.person.name[0] ? "'s" : "");
	return true;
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
	if (r == -ENOENT && is_anothers(host, wanted))
		return EXIT_NOT_ROOT;
	if (r < 0)
		return report_error(&error);
	if (begin_stops(host, &record, grace_ms) == 0)
		return is_anothers(host, wanted) ? EXIT_NOT_ROOT : EXIT_OK;
	if (record.engine.directory[0] && (query = helper_share(&helper, sizeof(*query)))) {
		query->directory = record.engine.directory;
		helper_start(&helper, POLICY_LIMIT_MS, read_restart_policy, query, NULL, 0);
	}
	status = stop(host, &record, grace_ms);
	if (query && helper_wait(&helper) && status == EXIT_OK)
		warn_of_restart(&record, query->policy);
	r = stop_containers(host, &record, grace_ms);
	return MAX(status, r);
}

/* A user's rootless container comes before their runs on the host, which root's side ends for a member. */
static int kill_without_root(struct host *host, char *wanted, uint64_t grace_ms)
{
	static char name[] = "kill", end_of_options[] = "--";
	cleanup_arena struct arena arena = JSON_ARENA;
	static struct record record;
	char grace[32], *unused;
	char *argv[] = { name, end_of_options, wanted, NULL };
	char *with_grace[] = { name, grace, end_of_options, wanted, NULL };
	char **words = grace_ms == NEVER ? argv : with_grace;
	struct error error;
	int r;

	FORMAT(grace, "--grace=%" PRIu64 "ms", grace_ms);
	if (!has_state(host))
		return reader_run(words);
	r = find_to_stop(&host->store, wanted, &record, &error);
	if (r == -ENOENT && is_member())
		return reader_run(words);
	/* One that has ended must not hide a job of its name, and is no error if there is none. */
	if (r == 0 && record.state == STATE_EXITED)
		reader_output(&arena, words, &unused, &error);
	return kill_one(host, wanted, grace_ms);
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
	for (int i = optind; i < argc; i++) {
		int result = host->store.rootless ? kill_without_root(host, argv[i], grace_ms)
		                                  : kill_one(host, argv[i], grace_ms);

		status = MAX(status, result);
	}
	return status;
}

const struct command kill_command = {
	.name = "kill",
	.summary = "stop a container or job, and wait until it is gone or stuck",
	.help = "Usage: quietus kill [--grace=DURATION] CONTAINER...\n"
		"\n"
		"Sends the stop signal, waits, kills every process and removes what blocks the kill.\n"
		"Exits with 0 when the container is gone, and with 3 when it is stuck.\n"
		"One that is still waiting for GPUs leaves the queue, and does not start.\n"
		"A job takes the container that has its ticket along.\n"
		"A member of user_group can kill what is their own. Anything else gives 4.\n"
		"It says so if Docker's restart policy will bring the container back.\n"
		"\n"
		"  --grace=DURATION  how long to wait after the stop signal (default: its stop_grace); 0 "
		"sends none\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS,
	.for_members = true,
};
