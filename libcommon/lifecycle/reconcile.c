/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/reconcile.h"

#include "run/events.h"
#include "run/history.h"
#include "run/live.h"
#include "run/liveness.h"
#include "sys/clock.h"
#include "watcher/process.h"

#define FINISH_LIMIT_MS SECOND_MS
/* Long enough for a watcher to record an exit that has already happened, or to carry out a kill. */
#define EXIT_WAIT_MS (2 * SECOND_MS)

/* A run that quietus can say nothing else about still ends with a cause. */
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

	/* Asked here, so that the helpers of a thousand finished runs inherit one answer. */
	if (over)
		history_probe(&host->store);
	if (over && run_here(host, lock, record, request) == RECONCILED_FINISHED)
		return RECONCILED_FINISHED;
	r = watcher_spawn(host, lock, record, &request, -1);
	/* Without a process to spare, a kill that was asked for still has to happen. */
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

struct selection {
	struct host *host;
	const struct container_key *key;
	struct record *record; /* NULL without memory */
	struct request request;
	enum state state;
	unsigned count;
};

static int is_selected(const struct selection *selection, const struct run *run)
{
	int r = selection->record ? live_load(&selection->host->store, run, selection->record) : -ENOMEM;

	return r < 0 ? r : record_is_of(selection->record, selection->key);
}

static int reconcile_selected(const struct run *run, void *context)
{
	struct selection *selection = context;
	int selected = is_selected(selection, run);

	/* One that cannot be read may be anybody's, and gets only what harms none. */
	if (selected != 0)
		reconcile(selection->host, run,
		          selected > 0 ? selection->request : (struct request){ REQUEST_REWRITE });
	selection->count += selected != 0;
	return 0;
}

unsigned reconcile_container(struct host *host, const struct container_key *key, struct request request)
{
	cleanup_record struct record *record = record_new();
	struct selection selection = { host, key, record, request };

	live_each(&host->store, key->id, reconcile_selected, &selection);
	return selection.count;
}

static int note_state(const struct run *run, void *context)
{
	struct selection *selection = context;

	if (is_selected(selection, run) > 0)
		selection->state = MIN(selection->state, selection->record->state);
	return 0;
}

enum state reconcile_wait(struct host *host, const struct container_key *key, uint64_t deadline_ms)
{
	cleanup_record struct record *record = record_new();

	for (uint64_t began = now_ms();; sleep_ms(backoff_ms(now_ms() - began, 50))) {
		struct selection selection = { host, key, record, .state = STATE_EXITED };

		live_each(&host->store, key->id, note_state, &selection);
		if (selection.state >= STATE_STUCK || now_ms() >= deadline_ms)
			return selection.state;
	}
}

static bool archive_if_dead(const struct unwatched *container, void *host)
{
	struct run run;

	if (container->alive)
		return false;
	run_init(&run, container->id);
	return archive_as_lost(host, &run, "it ran unwatched, and has ended") == 0;
}

void reconcile_unwatched(struct host *host)
{
	unwatched_each(&host->store, archive_if_dead, host);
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

static int await_selected(const struct run *run, void *context)
{
	struct selection *selection = context;

	/* A watcher that ends before its run is replaced. */
	while (is_selected(selection, run) > 0 &&
	       reconcile(selection->host, run, (struct request){ REQUEST_LOST }) >= 0)
		live_await_watcher(&selection->host->store, run);
	return 0;
}

void reconcile_await_end(struct host *host, const struct container_key *key)
{
	cleanup_record struct record *record = record_new();

	live_each(&host->store, key->id, await_selected, &(struct selection){ host, key, record });
}

int reconcile_and_claim(struct host *host, struct gpu_claim *claim, struct error *error)
{
	int r;

	do {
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
