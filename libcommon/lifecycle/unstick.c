/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/unstick.h"

#include "diagnose/survivors.h"
#include "lifecycle/reconcile.h"
#include "store/live.h"
#include "sys/child.h"
#include "sys/clock.h"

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
	struct attempt *attempt = pages_new_shared(sizeof(*attempt));
	const int fusectl = fusectl_held();
	struct helper helper;
	int r;

	if (!attempt)
		return -ENOMEM;
	attempt->store = &host->store;
	attempt->record = record;
	attempt->unsticking.scope = scope;
	attempt->unsticking.lists_users = true;
	attempt->unsticking.deadline_ms = now_ms() + search_ms;
	r = helper_start(&helper, search_ms + PROOF_LIMIT_MS, run_attempt, attempt, &fusectl, 1);
	if (r == 0) {
		helper_wait(&helper);
		*ret = attempt->unsticking;
		r = attempt->complete || unstick_has_aborted(ret) ? 0 : -ETIMEDOUT;
	}
	pages_free(attempt, sizeof(*attempt));
	return r;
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
