/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/stop.h"

#include "kill/termination.h"
#include "lifecycle/reconcile.h"
#include "run/live.h"
#include "run/lookup.h"
#include "run/record.h"
#include "stuck/survivors.h"
#include "sys/child.h"
#include "sys/clock.h"

#define ANSWER_LIMIT_MS (2 * SECOND_MS)
/* More than a watcher's diagnosis of the survivors can take. */
#define DIAGNOSIS_LIMIT_MS (4 * SECOND_MS)

/* When a watcher that works would have begun the kill, or have called the container stuck. */
static uint64_t wait_limit_ms(const struct record *record, uint64_t grace_ms)
{
	const struct run_settings *settings = &record->settings;
	uint64_t dump_ms = record_step(record, STEP_CORE_DUMP)
	                           ? settings->stop_grace_ms + settings->stuck_timeout_ms
	                           : 0;

	if (record->state == STATE_RUNNING)
		return ANSWER_LIMIT_MS;
	return grace_ms + dump_ms + settings->stuck_timeout_ms + DIAGNOSIS_LIMIT_MS;
}

/* Whether root is ending somebody else's run. Under sudo, the caller is whoever logged in. */
static bool is_by_administrator(const struct viewer *viewer, const struct person *owner)
{
	uint64_t login = process_login_uid(getpid());

	return owner->name[0] && !viewer->only_own && owner->uid != (login == UINT64_MAX ? geteuid() : login);
}

/* A longer grace would let a member keep a GPU that others are told is about to be free. */
static uint64_t grace_for(const struct host *host, const struct record *record, uint64_t asked_ms)
{
	return asked_ms == NEVER || host->store.viewer.only_own
	               ? MIN(asked_ms, record->settings.stop_grace_ms)
	               : asked_ms;
}

static struct request stop_request(uint64_t grace_ms)
{
	return (struct request){ REQUEST_STOP, .grace_ms = (uint32_t)MIN(grace_ms, UINT32_MAX) };
}

void stop_begin(struct host *host, const struct record *record, uint64_t grace_ms)
{
	if (is_by_administrator(&host->store.viewer, &record->person))
		live_send(&host->store, &record->run, (struct request){ REQUEST_CANCEL });
	live_send(&host->store, &record->run, stop_request(grace_for(host, record, grace_ms)));
}

bool stop_next_container(struct runs *live, const struct record *job, struct record *ret)
{
	while (job->integration == INTEGRATION_JOB && runs_next_record(live, ret))
		if (ret->integration != INTEGRATION_JOB && ret->state != STATE_EXITED &&
		    has_word(ret->parent_jobs, ",", job->run.id) &&
		    viewer_can_name(&live->store->viewer, &ret->person))
			return true;
	return false;
}

int stop_and_wait(struct host *host, struct record *record, uint64_t asked_grace_ms,
                  void (*progress)(const struct record *record, uint64_t waited_ms))
{
	const uint64_t grace_ms = grace_for(host, record, asked_grace_ms);
	const struct request request = stop_request(grace_ms);
	cleanup_record struct record *latest = record_new();
	uint64_t began = now_ms(), waited_ms = 0;
	bool asked = reconcile(host, &record->run, request) >= 0;

	while (asked && latest && waited_ms < wait_limit_ms(record, grace_ms)) {
		int r = live_load(&host->store, &record->run, latest);

		if (r == -ENOENT)
			return STATE_EXITED;
		if (r == 0)
			record_copy(record, latest);
		/* An observed run can be stuck only because it has not been killed yet. */
		if (record->state == STATE_EXITED ||
		    (record->state == STATE_STUCK && mode_enforces(&record->settings)))
			return (int)record->state;
		if (record->state == STATE_STUCK && waited_ms > ANSWER_LIMIT_MS)
			return STATE_STUCK;
		asked = live_is_watched(&host->store, &record->run) ||
		        reconcile(host, &record->run, request) >= 0;
		progress(record, waited_ms);
		sleep_ms(backoff_ms(waited_ms, 100));
		waited_ms = now_ms() - began;
	}
	return terminate_unrecorded(&host->store, record, grace_ms - MIN(grace_ms, waited_ms));
}

#define SEARCH_LIMIT_MS (20 * SECOND_MS)
#define PROOF_LIMIT_MS (10 * SECOND_MS)
#define EXIT_LIMIT_MS (5 * SECOND_MS)

/* Shared with the helper. */
struct attempt {
	const struct store *store;
	const struct record *record;
	bool complete;
	struct survivors survivors;
	struct unsticking unsticking;
};

static void run_attempt(void *context)
{
	struct attempt *attempt = context;

	diagnose(attempt->store, attempt->record, &attempt->survivors);
	unstick(attempt->store, attempt->record, &attempt->survivors, &attempt->unsticking);
	attempt->complete = true;
}

static int attempt_within(struct host *host, const struct record *record, enum abort_scope scope,
                          uint64_t search_ms, struct unsticking *ret)
{
	cleanup_helper struct helper helper = HELPER_NONE;
	struct attempt *attempt = helper_share(&helper, sizeof(*attempt));
	const int fusectl = fusectl_held();
	int r;

	if (!attempt)
		return -ENOMEM;
	attempt->store = &host->store;
	attempt->record = record;
	attempt->unsticking.scope = scope;
	attempt->unsticking.lists_users = true;
	attempt->unsticking.deadline_ms = now_ms() + search_ms;
	r = helper_start(&helper, search_ms + PROOF_LIMIT_MS, run_attempt, attempt, &fusectl, 1);
	if (r < 0)
		return r;
	helper_wait(&helper);
	*ret = attempt->unsticking;
	return attempt->complete || unstick_has_aborted(ret) ? 0 : -ETIMEDOUT;
}

int unstick_run(struct host *host, const struct record *record, enum abort_scope scope,
                struct unsticking *ret)
{
	int r = attempt_within(host, record, scope, SEARCH_LIMIT_MS, ret);

	/* Reading another user of the dead mount can hang. Without the search, every mount is shared. */
	return r == -ETIMEDOUT ? attempt_within(host, record, scope, 0, ret) : r;
}

static bool is_recorded_as_exited(struct host *host, const struct run *run, struct record *latest)
{
	int r = live_load(&host->store, run, latest);

	return r == -ENOENT || (r == 0 && latest->state == STATE_EXITED);
}

static bool is_reaped(const struct process_id *id)
{
	cleanup_process struct process process;

	return process_open(&process, id) == -ESRCH;
}

bool unstick_await_end(struct host *host, const struct record *record)
{
	cleanup_record struct record *latest = record_new();

	for (uint64_t began = now_ms(); now_ms() - began < EXIT_LIMIT_MS;) {
		reconcile(host, &record->run, (struct request){ REQUEST_CHECK });
		if (latest && is_recorded_as_exited(host, &record->run, latest) && is_reaped(&record->init))
			return true;
		sleep_ms(backoff_ms(now_ms() - began, 100));
	}
	return record_liveness(&host->store, record) == RUN_GONE;
}

/* The waiter may be in the middle of a query of the GPUs. */
#define LEAVE_LIMIT_MS (20 * SECOND_MS)

void waiter_as_record(const struct waiter *waiter, struct record *ret)
{
	record_clear(ret);
	COPY(ret->run.id, waiter->id);
	COPY(ret->name, waiter->name);
	COPY(ret->command, waiter->command);
	ret->integration = waiter->integration;
	ret->person = waiter->person;
	ret->steps[ret->step_count++] = (struct step){ STEP_START, waiter->since_ms };
}

int waiter_find(const struct store *store, struct arena *arena, const char *wanted, bool to_cancel,
                const struct waiter **ret, struct error *error)
{
	cleanup_record struct record *record = record_new();
	const struct waiter *found = NULL;
	const char *prefixed = NULL;
	struct waiter *waiter = NULL;
	enum match best = MATCH_NONE, match;
	int r;

	for (queue_load(store, arena, false, &waiter); record && wanted[0] && waiter; waiter = waiter->next) {
		waiter_as_record(waiter, record);
		match = viewer_can_name(&store->viewer, &waiter->person) ? match_record(record, wanted)
		                                                         : MATCH_NONE;
		if (match == MATCH_SHORT_PREFIX && waiter->integration != INTEGRATION_JOB)
			prefixed = waiter->id;
		if (match >= best)
			found = match > best ? waiter : NULL;
		best = MAX(best, match);
	}
	if (!found)
		return -ENOENT;
	r = best == MATCH_JOB_NAME ? find_running(store, wanted, record, NULL) : -ENOENT;
	if (r == -ENOENT && !(best == MATCH_JOB_NAME && to_cancel))
		r = find_container(store, wanted, record, NULL);
	match = r == 0 || (r == -ENOTUNIQ && best == MATCH_JOB_NAME) ? match_record(record, wanted)
	                                                             : MATCH_NONE;
	/* A container that runs comes first, and so does one that has ended if the name fits it better. */
	if (match > best || (match == best && record->state != STATE_EXITED))
		return -ENOENT;
	if (match == MATCH_SHORT_PREFIX && record->state != STATE_EXITED &&
	    record->integration != INTEGRATION_JOB)
		prefixed = record->run.id;
	if (best == MATCH_JOB_NAME && prefixed)
		return fail_job_or_container(wanted, found->id, prefixed, error);
	*ret = found;
	return 0;
}

int waiter_cancel(const struct store *store, const struct waiter *waiter)
{
	cleanup_close int entry =
		queue_cancel(store, waiter, is_by_administrator(&store->viewer, &waiter->person));

	if (entry < 0)
		return entry;
	/* A waiter keeps its entry locked until it has left the queue. */
	return file_lock(entry, now_ms() + LEAVE_LIMIT_MS);
}
