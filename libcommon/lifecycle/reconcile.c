/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/reconcile.h"

#include "config/config_file.h"
#include "run/events.h"
#include "run/history.h"
#include "run/iterator.h"
#include "run/liveness.h"
#include "sys/clock.h"
#include "watcher/process.h"

#define FINISH_LIMIT_MS SECOND_MS
/* Long enough for a watcher to record an exit that has already happened, or to carry out a kill. */
#define EXIT_WAIT_MS (2 * SECOND_MS)

/* A run without a usable record still gets an entry in the history. */
static int archive_as_lost(struct host *host, const struct run *run, const char *why)
{
	cleanup_record struct record *record = record_new();

	if (!record)
		return -ENOMEM;
	record->run = *run;
	record->state = STATE_EXITED;
	record->cause = CAUSE_LOST;
	record_add_step(record, STEP_EXIT);
	event_emit(&host->store, LOG_WARNING, run->id, "", "lost", why);
	return history_add(&host->store, record);
}

/* Returns RECONCILED_WATCHED if it takes longer than a moment. */
static int run_here(struct host *host, struct run_lock lock, struct record *record, struct request request)
{
	struct watcher *watcher = NULL;
	int r = watcher_open(host, NULL, lock, record, true, &watcher);
	bool finished;

	if (r < 0)
		return r;
	watcher_request(watcher, request);
	finished = watcher_run_until(watcher, now_ms() + FINISH_LIMIT_MS);
	/* The next watcher must not add the run to the history again. */
	while (!finished && watcher_is_archiving(watcher))
		finished = watcher_run_until(watcher, now_ms() + 10);
	record_copy(record, watcher_record(watcher));
	watcher_close(watcher);
	return finished ? RECONCILED_FINISHED : RECONCILED_WATCHED;
}

static int take_over(struct host *host, struct run_lock lock, struct record *record, struct request request)
{
	bool over = record->state == STATE_EXITED || record_liveness(&host->store, record) == RUN_GONE;
	int r;

	/* Probed here, so that the children that archive many runs inherit one result. */
	if (over)
		history_probe(&host->store);
	if (over && run_here(host, lock, record, request) == RECONCILED_FINISHED)
		return RECONCILED_FINISHED;
	r = watcher_spawn(host, lock, record, &request, -1, NULL);
	/* A requested kill must happen even if fork() fails. */
	if (r < 0 && request.kind != REQUEST_EXPECT_KILL &&
	    run_here(host, lock, record, request) == RECONCILED_FINISHED)
		return RECONCILED_FINISHED;
	return r < 0 ? r : RECONCILED_REARMED;
}

static int reconcile_locked(struct host *host, struct run_lock *lock, const struct run *run,
                            struct request request)
{
	cleanup_record struct record *record = record_new();
	int r = record ? live_load(&host->store, run, record) : -ENOMEM;

	if (r == 0)
		return take_over(host, *lock, record, request);
	/* Its leases name their own processes, and stay until those are gone. */
	if (r == -EBADMSG &&
	    (r = archive_as_lost(host, run, "its record was unreadable, and has been set aside")) == 0)
		run_lock_set_aside(lock, &host->store, run);
	else if (r != -ENOENT)
		return r;
	run_lock_remove(lock, &host->store, run);
	return r == 0 ? RECONCILED_DAMAGED : RECONCILED_FINISHED;
}

int reconcile(struct host *host, const struct run *run, struct request request)
{
	struct run_lock lock;
	int r = live_send(&host->store, run, request);

	if (r != -ENXIO)
		return r < 0 ? r : RECONCILED_WATCHED;
	r = run_lock_acquire(&lock, &host->store, run);
	if (r == -EWOULDBLOCK) {
		live_send(&host->store, run, request);
		return RECONCILED_WATCHED;
	}
	if (r < 0)
		return r == -ENOENT ? RECONCILED_FINISHED : r;
	r = reconcile_locked(host, &lock, run, request);
	run_lock_release(&lock);
	/* A watcher that was killed could not do this on its way out. */
	if (r == RECONCILED_FINISHED && request.kind != REQUEST_REWRITE)
		watcher_cgroup_tidy();
	return r;
}

/* Gives 1 if the current run is of this container, 0 if not, or an error. `record` is NULL without memory. */
static int load_if_of(const struct runs *runs, const struct container_key *key, struct record *record)
{
	int r = record ? runs_load(runs, record) : -ENOMEM;

	return r < 0 ? r : record_is_of(record, key);
}

unsigned reconcile_container(struct host *host, const struct container_key *key, struct request request)
{
	cleanup_runs struct runs runs = RUNS(&host->store, RUNS_LIVE, key->id);
	cleanup_record struct record *record = record_new();
	unsigned count = 0;

	while (runs_next(&runs)) {
		int r = load_if_of(&runs, key, record);

		if (r == 0)
			continue;
		/* An unreadable record may be another container's, so it gets only a harmless request. */
		reconcile(host, &runs.run, r > 0 ? request : (struct request){ REQUEST_REWRITE });
		count++;
	}
	return count;
}

enum state reconcile_wait(struct host *host, const struct container_key *key, uint64_t deadline_ms)
{
	cleanup_record struct record *record = record_new();

	for (uint64_t began = now_ms();; sleep_ms(backoff_ms(now_ms() - began, 50))) {
		cleanup_runs struct runs runs = RUNS(&host->store, RUNS_LIVE, key->id);
		enum state state = STATE_EXITED;

		while (record && runs_next_record(&runs, record))
			if (record_is_of(record, key))
				state = MIN(state, record->state);
		if (state >= STATE_STUCK || now_ms() >= deadline_ms)
			return state;
	}
}

void reconcile_unwatched(struct host *host)
{
	cleanup_runs struct runs runs = RUNS(&host->store, RUNS_UNRECORDED, NULL);
	struct run run;

	while (runs_next(&runs)) {
		if (runs.marker.alive)
			continue;
		run_init(&run, runs.run.id);
		if (archive_as_lost(host, &run, "it ran unwatched, and has ended") == 0)
			runs_remove(&runs);
	}
}

void reconcile_deleted(struct host *host, const struct container_key *key)
{
	const struct gpu_context gpus = reconcile_gpu_context(host);

	if (reconcile_container(host, key, (struct request){ REQUEST_DELETED }) > 0) {
		reconcile_wait(host, key, now_ms() + EXIT_WAIT_MS);
	} else {
		/* It ran unwatched, or its creation failed after GPUs had been claimed. */
		reconcile_unwatched(host);
		gpu_sweep(&gpus);
	}
}

bool reconcile_lost(struct host *host, const struct container_key *key)
{
	reconcile_container(host, key, (struct request){ REQUEST_LOST });
	return reconcile_wait(host, key, now_ms() + EXIT_WAIT_MS) == STATE_EXITED;
}

void reconcile_await_end(struct host *host, const struct container_key *key)
{
	cleanup_runs struct runs runs = RUNS(&host->store, RUNS_LIVE, key->id);
	cleanup_record struct record *record = record_new();

	/* A watcher that ends before its run is replaced. */
	while (runs_next(&runs))
		while (load_if_of(&runs, key, record) > 0 &&
		       reconcile(host, &runs.run, (struct request){ REQUEST_LOST }) >= 0)
			live_await_watcher(&host->store, &runs.run);
}

/* A changed limit applies to those who wait. While the file has a bad line, the last good settings do. */
static void reload_settings(struct host *host)
{
	struct settings *fresh = pages_new(sizeof(*fresh));

	if (!fresh)
		return;
	settings_load(fresh, INSTALLED(CONFIG_PATH));
	if (!fresh->broken)
		memory_assign(&host->settings, fresh, sizeof(*fresh));
	pages_free(fresh, sizeof(*fresh));
}

static void prepare_step(struct host *host, const struct gpu_claim *claim)
{
	if (claim->state == CLAIM_WOKEN)
		reload_settings(host);
	if (claim->state == CLAIM_NEEDS_EXAMINATION)
		host_open_launchers(host, HOST_NEEDS_NVML);
	/* The launcher is a process, and jobs wait by the thousand. A confined process could not open it
	 * again. */
	if (claim->state == CLAIM_WAITING && claim->request.for_job && !host->confined) {
		launcher_close(&host->nvml);
		launcher_close(&host->users);
	}
}

int reconcile_and_claim(struct host *host, struct gpu_claim *claim, struct error *error)
{
	int r;

	do {
		prepare_step(host, claim);
		r = gpu_claim_step(claim, error);
		for (const struct run *owner; (owner = gpu_claim_next_owner(claim));)
			reconcile(host, owner, (struct request){ REQUEST_CHECK });
	} while (r > 0);
	return r;
}

struct gpu_context reconcile_gpu_context(struct host *host)
{
	return (struct gpu_context){
		.store = &host->store,
		.settings = &host->settings.gpu,
		.nvml = &host->nvml,
		.users = &host->users,
		.refusal = host->settings.broken ? host->settings.problem.text : NULL,
	};
}
