/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/recover.h"

#include "gpu/usage.h"
#include "lifecycle/reconcile.h"
#include "run/events.h"
#include "run/iterator.h"
#include "run/liveness.h"
#include "run/runtime.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "watcher/process.h"

#define ORPHANS_AT_ONCE 64
/* After its timeout, a watcher needs a moment to examine the survivors and to count. */
#define ANSWER_LIMIT_MS (4 * SECOND_MS)
#define TRIM_LIMIT_MS (10 * MINUTE_MS)

struct orphan {
	struct run run;
	uint64_t deadline_ms;
	bool given_up;
};

struct recovery_run {
	struct host *host;
	struct recovery_report *report;
	struct record *record;
	size_t waiting;
	struct orphan orphans[ORPHANS_AT_ONCE];
};

static void notify(struct recovery_run *recovery, const struct run *run, enum recovery outcome, int code)
{
	const struct record *record = recovery->record;

	recovery->report->counts[outcome]++;
	recovery->report->notify(run, streq(record->run.token, run->token) ? record->name : "", outcome,
	                         code);
}

static bool load_if_orphan(struct recovery_run *recovery, const struct run *run)
{
	const struct store *store = &recovery->host->store;
	struct record *record = recovery->record;

	return live_load(store, run, record) == 0 && record->state != STATE_EXITED &&
	       record_liveness(store, record) == RUN_ORPHANED;
}

static void reconcile_run(struct recovery_run *recovery, const struct run *run)
{
	static const enum recovery outcomes[] = {
		[RECONCILED_WATCHED] = RECOVERY_WATCHED,
		[RECONCILED_REARMED] = RECOVERY_REARMED,
		[RECONCILED_FINISHED] = RECOVERY_FINISHED,
		[RECONCILED_DAMAGED] = RECOVERY_DAMAGED,
	};
	int r = reconcile(recovery->host, run, (struct request){ REQUEST_REWRITE });

	if (r >= 0)
		notify(recovery, run, outcomes[r], r);
	else
		notify(recovery, run, r == -EPROTONOSUPPORT ? RECOVERY_NEWER : RECOVERY_FAILED, r);
}

/* Returns true when there is nothing more to wait for. */
static bool check_orphan(struct recovery_run *recovery, struct orphan *orphan)
{
	const struct record *record = recovery->record;
	uint64_t now = now_ms();

	if (live_load(&recovery->host->store, &orphan->run, recovery->record) < 0 ||
	    record->state == STATE_EXITED) {
		notify(recovery, &orphan->run, RECOVERY_ORPHAN_FINISHED, 0);
		return true;
	}
	if (!orphan->given_up && (record->state == STATE_STUCK || now >= orphan->deadline_ms)) {
		reconcile(recovery->host, &orphan->run, (struct request){ REQUEST_ORPHAN });
		orphan->given_up = true;
		orphan->deadline_ms = now + ANSWER_LIMIT_MS;
	}
	if (now < orphan->deadline_ms && !(record_step(record, STEP_ORPHAN) && record->state == STATE_STUCK))
		return false;
	notify(recovery, &orphan->run, RECOVERY_ORPHAN_LEFT, 0);
	return true;
}

static void wait_until_at_most(struct recovery_run *recovery, size_t most)
{
	for (uint64_t began = now_ms(); recovery->waiting > most;) {
		sleep_ms(backoff_ms(now_ms() - began, 100));
		for (size_t i = recovery->waiting; i-- > 0;)
			if (check_orphan(recovery, &recovery->orphans[i]))
				recovery->orphans[i] = recovery->orphans[--recovery->waiting];
	}
}

static void finish_orphans(struct recovery_run *recovery)
{
	cleanup_runs struct runs runs = RUNS(&recovery->host->store, RUNS_LIVE, NULL);

	while (runs_next(&runs)) {
		uint64_t timeout_ms;
		int r;

		if (!load_if_orphan(recovery, &runs.run))
			continue;
		timeout_ms = recovery->record->settings.stuck_timeout_ms;
		wait_until_at_most(recovery, ORPHANS_AT_ONCE - 1);
		r = reconcile(recovery->host, &runs.run, (struct request){ REQUEST_CHECK });
		if (r < 0)
			notify(recovery, &runs.run, RECOVERY_FAILED, r);
		else
			recovery->orphans[recovery->waiting++] =
				(struct orphan){ runs.run, now_ms() + timeout_ms };
	}
	wait_until_at_most(recovery, 0);
}

static void trim_history(void *host)
{
	host_trim_history(host);
}

static void tidy(struct host *host, struct recovery_report *report)
{
	const struct gpu_context context = reconcile_gpu_context(host);
	struct helper helper = HELPER_NONE;
	uint64_t counts[COUNTERS];

	reconcile_unwatched(host);
	/* Adding to damaged counters starts them again from zero. */
	if (counters_read(&host->store, counts, NULL) == -EBADMSG)
		counter_add(&host->store, COUNTER_OOM_KILLS, 0);
	report->leases_dropped = gpu_sweep(&context);
	/* So that a crash of the host loses only the time since. */
	gpu_usage_store(&host->store);
	live_tidy(&host->store);
	watcher_cgroup_tidy();
	cgroup_owner_tidy(&host->store);
	runtime_pin_tidy(&host->store);
	/* Not waited for, so that recovery takes no longer with a large history. */
	if (host->store.history_stamp + report->counts[RECOVERY_FINISHED] > 0)
		helper_start(&helper, TRIM_LIMIT_MS, trim_history, host, NULL, 0);
	close_fd(&helper.fd);
}

int recover(struct host *host, struct recovery_report *report, struct error *error)
{
	cleanup_record struct record *record = record_new();
	cleanup_runs struct runs runs = RUNS(&host->store, RUNS_LIVE, NULL);
	struct recovery_run recovery = { host, report, record };
	bool has_orphans = false;

	if (!record)
		return fail_because(error, -ENOMEM, "cannot recover");
	/* Orphans come last, so that waiting for them delays no other run. */
	while (runs_next(&runs))
		if (load_if_orphan(&recovery, &runs.run))
			has_orphans = true;
		else
			reconcile_run(&recovery, &runs.run);
	if (has_orphans)
		finish_orphans(&recovery);
	tidy(host, report);
	return runs.error < 0 ? store_fail(&host->store, STORE_RUN, runs.error, error) : 0;
}
