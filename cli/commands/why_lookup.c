/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/why_lookup.h"

#include "lifecycle/reconcile.h"
#include "member.h"
#include "policy/exit_cause.h"
#include "store/live.h"
#include "store/lookup.h"
#include "store/past_runs.h"
#include "sys/clock.h"
#include "sys/log.h"

#define CATCH_UP_MS SECOND_MS

/* A record must not call a container running whose init is dead, only because nobody has looked yet. */
static int catch_up(struct host *host, const char *wanted, struct record *record, struct error *error)
{
	const struct container_key key = record_key(record);
	bool watched;

	if (record->state == STATE_EXITED || process_id_alive(&record->init))
		return 0;
	watched = live_is_watched(&host->store, &record->run);
	if (watched && record->state != STATE_RUNNING)
		return 0;
	if (!host->store.read_only)
		reconcile(host, &record->run, (struct request){ REQUEST_CHECK });
	else if (!watched && record->state == STATE_RUNNING && live_exists(&host->store, &record->run))
		return fail(error, -EROFS,
		            "%s has ended without a watcher; `sudo quietus recover` records that",
		            CONTAINER_LABEL(record));
	reconcile_wait(host, &key, now_ms() + CATCH_UP_MS);
	return find_container(&host->store, wanted, record, error);
}

/* Of a member's own container and the host's, a live one comes first, and else the one that ended last. */
static bool host_has_better(char *wanted, const struct record *own)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *hosts = NULL;
	uint64_t ended_ms = 0;

	if (own->state != STATE_EXITED ||
	    reader_json(&arena, (char *[]){ "why", "--json", "--", wanted, NULL }, &hosts, NULL) < 0)
		return false;
	return parse_time(json_get_string(hosts, "ended_at"), &ended_ms) < 0 || ended_ms > record_end_ms(own);
}

/* Whoever asks for their job must not take an old container's report for its own. */
static void mention_job(const struct store *store, const char *wanted)
{
	cleanup_record struct record *job = record_new();

	if (job && find_running(store, wanted, job, NULL) == 0 && match_record(job, wanted) == MATCH_JOB_NAME)
		log_line("this is the container; a running job has the name too, see `quietus why %s`",
		         job->run.id);
}

int why_lookup(struct host *host, char **argv, char *wanted, struct record *ret, struct error *error)
{
	bool with_host = choose_state(host, argv);
	int r = wanted ? find_container(&host->store, wanted, ret, error)
	               : find_latest_bad_end(&host->store, ret, error);

	if (with_host && (r == -ENOENT || (r == 0 && host_has_better(wanted, ret))))
		reader_exec(argv);
	if (r == 0 && wanted && ret->state == STATE_EXITED && ret->integration != INTEGRATION_JOB)
		mention_job(&host->store, wanted);
	return r == 0 && wanted ? catch_up(host, wanted, ret, error) : r;
}
