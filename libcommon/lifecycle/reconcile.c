/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/reconcile.h"

#include "store/events.h"
#include "store/history.h"
#include "store/live.h"
#include "store/unwatched.h"
#include "sys/clock.h"
#include "watcher/cgroup.h"
#include "watcher/process.h"

#define FINISH_LIMIT_MS SECOND_MS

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

/* Its leases carry their own proof, and stay until that shows the container gone. */
static int drop_unusable(struct host *host, const struct run *run, bool damaged)
{
	cleanup_record struct record *record = record_new();
	struct run_lock lock;
	int r = record ? run_lock_acquire(&lock, &host->store, run) : -ENOMEM;

	if (r < 0)
		return r == -ENOENT ? RECONCILED_FINISHED : r;
	/* The seat was free for a moment, in which an admission may have stored the record. */
	if (live_load(&host->store, run, record) != (damaged ? -EBADMSG : -ENOENT))
		r = RECONCILED_WATCHED;
	else if (damaged &&
	         (r = archive_as_lost(host, run, "its record was unreadable, and has been set aside")) == 0)
		r = RECONCILED_DAMAGED;
	else if (!damaged)
		r = RECONCILED_FINISHED;
	if (r == RECONCILED_DAMAGED)
		run_lock_set_aside(&lock, &host->store, run);
	if (r == RECONCILED_DAMAGED || r == RECONCILED_FINISHED)
		run_lock_remove(&lock, &host->store, run);
	run_lock_release(&lock);
	return r;
}

static int take_over(struct host *host, struct watcher *watcher, struct request request)
{
	int r;

	watcher_request(watcher, request);
	if (!watcher_has_processes(watcher) && watcher_run_until(watcher, now_ms() + FINISH_LIMIT_MS))
		return RECONCILED_FINISHED;
	r = watcher_detach(watcher, host, false);
	/* Without a process to spare, a kill that was asked for still has to happen. */
	if (r < 0 && request.kind != REQUEST_EXPECT_KILL &&
	    watcher_run_until(watcher, now_ms() + FINISH_LIMIT_MS))
		return RECONCILED_FINISHED;
	return r < 0 ? r : RECONCILED_REARMED;
}

int reconcile(struct host *host, const struct run *run, struct request request)
{
	struct watcher *watcher = NULL;
	int r = live_send(&host->store, run, request);

	if (r != -ENXIO)
		return r < 0 ? r : RECONCILED_WATCHED;
	r = watcher_resume(host, run, &watcher);
	if (r == -EWOULDBLOCK) {
		live_send(&host->store, run, request);
		return RECONCILED_WATCHED;
	}
	if (r == -ENOENT || r == -EBADMSG)
		return drop_unusable(host, run, r == -EBADMSG);
	if (r == 0)
		r = take_over(host, watcher, request);
	watcher_free(watcher);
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

static void reconcile_owner(const struct run *owner, void *host)
{
	reconcile(host, owner, (struct request){ REQUEST_CHECK });
}

struct gpu_context reconcile_gpu_context(struct host *host)
{
	return (struct gpu_context){
		.store = &host->store,
		.settings = &host->settings.gpu,
		.nvml = &host->nvml,
		.reconcile = reconcile_owner,
		.reconcile_data = host,
		.refusal = host->settings.broken ? host->settings.problem.text : NULL,
	};
}
