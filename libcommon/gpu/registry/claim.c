/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/claim.h"

#include "gpu/registry/select.h"
#include "gpu/registry/status.h"
#include "store/events.h"
#include "sys/clock.h"

/* Longer than the default grace period and stuck_timeout together. */
#define STOPPING_LIMIT_MS (20 * SECOND_MS)
/* A driver can free a process's memory a moment after the process has gone. */
#define SETTLING_LIMIT_MS SECOND_MS
#define EXAMINATION_LIFE_MS SECOND_MS
#define REEXAMINATION_MS (5 * SECOND_MS)
#define RECONCILE_INTERVAL_MS SECOND_MS
#define POLL_MAX_MS 200

enum outcome {
	GRANTED,
	WAITING,
	NEEDS_EXAMINATION,
};

struct attempt {
	struct gpu_snapshot *snapshot;
	const struct gpu_claim *claim;
	struct process_id creator, caller;
	struct queue_entry entry;
	uint64_t began_ms;
	uint64_t warned_ms; /* since when a GPU has been withheld for a warning alone, or 0 */
	bool just_examined;
	struct gpu_set granted;
};

static void add_obstacles(struct text *text, const struct gpu_snapshot *snapshot,
                          const struct gpu_request *request, const struct gpu_set *gpus)
{
	const char *separator = "";
	char state[32];

	gpu_set_foreach(i, gpus) {
		const struct gpu_status *status = &snapshot->status[i];

		if (gpu_availability(status, request->mode) == AVAILABLE_NOW)
			continue;
		text_addf(text, "%sGPU %s is %s: %s", separator, snapshot->inventory.gpus[i].id,
		          choice_name(GPU_STATE_NAMES, status->state, state), status->reason);
		if (status->reserved && status->owners > 0)
			text_add(text, ", and another container is waiting for it");
		separator = "; ";
	}
}

static int refuse(const struct attempt *attempt, struct error *error)
{
	const struct gpu_snapshot *snapshot = attempt->snapshot;
	const struct gpu_request *request = &attempt->claim->request;
	struct gpu_set candidates, free_gpus = { 0 };
	char message[sizeof(error->text)];
	struct text text = TEXT(message);
	bool exist = gpu_candidates(request, &snapshot->inventory, &candidates);

	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		if (snapshot->status[i].state == GPU_FREE && (request->count == 0 || candidates.has[i]))
			free_gpus.has[i] = true;
	if (attempt->entry.fd >= 0 && attempt->claim->wait_ms > 0) {
		text_add(&text, "after a wait of ");
		text_add_age(&text, now_ms() - attempt->began_ms);
		text_add(&text, ", ");
	}
	if (request->count > 0 && !exist) {
		text_addf(&text, "%d GPU%s asked for, but this host has %u%s", request->count,
		          plural((uint64_t)request->count), gpu_set_count(&candidates),
		          gpu_set_count(&candidates) ? ": " : "");
		text_add_gpu_ids(&text, &snapshot->inventory, &candidates, ", ");
		return fail(error, -ENODEV, "%s", message);
	}
	if (!exist)
		return fail(error, -ENODEV, "%sone of the GPUs %s has disappeared", message, request->ids);
	if (request->count > 0)
		text_addf(&text, "%d GPU%s asked for, but %u of %u free: ", request->count,
		          plural((uint64_t)request->count), gpu_set_count(&free_gpus),
		          gpu_set_count(&candidates));
	add_obstacles(&text, snapshot, request, &candidates);
	if (gpu_set_count(&free_gpus) > 0) {
		text_add(&text, "; free: ");
		text_add_gpu_ids(&text, &snapshot->inventory, &free_gpus, ", ");
	}
	return fail(error, -EBUSY, "%s", message);
}

static int write_leases(const struct attempt *attempt, struct error *error)
{
	const struct gpu_snapshot *snapshot = attempt->snapshot;
	struct record *record = attempt->claim->record;
	struct text ids = { record->gpus, sizeof(record->gpus), strlen(record->gpus) };
	struct lease lease;

	lease_init(&lease, record);
	lease.mode = attempt->claim->request.mode;
	lease.since_ms = wall_ms();
	lease.process = attempt->creator;
	lease.claim_size = (int32_t)gpu_set_count(&attempt->granted);
	for (const struct lease *held = snapshot->leases; held; held = held->next)
		lease.claim_size += streq(held->run.token, record->run.token);
	gpu_set_foreach(i, &attempt->granted) {
		const struct gpu *gpu = &snapshot->inventory.gpus[i];
		int r;

		COPY(lease.gpu, gpu->id);
		lease.device = 0;
		for (unsigned n = gpu->node_count; n > 0; n--)
			if (!gpu->nodes[n - 1].shared)
				lease.device = gpu->nodes[n - 1].device;
		r = lease_save(snapshot->dir, &lease, false);
		if (r < 0) {
			gpu_release(snapshot->context->store, &record->run);
			return fail_because(error, r, "cannot write the lease of GPU %s in %s", gpu->id,
			                    snapshot->context->store->run_path);
		}
		text_separate(&ids, ",");
		text_add(&ids, gpu->id);
	}
	return GRANTED;
}

/* When waiting is over, some claims are granted although they conflict. */
static int grant_anyway_or_refuse(struct attempt *attempt, struct error *error)
{
	const struct gpu_claim *claim = attempt->claim;
	bool observed = claim->conflict == GPU_CONFLICT_OBSERVE;
	bool reported = claim->conflict == GPU_CONFLICT_REPORT && claim->request.count == 0 &&
	                !attempt->snapshot->all_refused;
	char message[sizeof(error->text)];
	struct text text = TEXT(message);

	if (!(observed || reported) ||
	    !gpu_select(attempt->snapshot, &claim->request,
	                observed ? UNAVAILABLE_DISABLED : UNAVAILABLE_HELD, &attempt->granted))
		return refuse(attempt, error);
	/* An orphan's GPU is worth a short wait, but it is quarantined all the same. */
	gpu_set_foreach(i, &attempt->granted)
		if (!observed && attempt->snapshot->status[i].state == GPU_QUARANTINED)
			return refuse(attempt, error);
	text_add(&text, observed ? "would be refused: " : "granted although ");
	add_obstacles(&text, attempt->snapshot, &claim->request, &attempt->granted);
	event_emit(attempt->snapshot->context->store, LOG_WARNING, claim->record->run.id, claim->record->name,
	           "gpu-conflict", message);
	return write_leases(attempt, error);
}

static bool is_withheld_for_warning(const struct attempt *attempt)
{
	struct gpu_set candidates;

	gpu_candidates(&attempt->claim->request, &attempt->snapshot->inventory, &candidates);
	gpu_set_foreach(i, &candidates)
		if (attempt->snapshot->status[i].state == GPU_QUARANTINED &&
		    attempt->snapshot->status[i].owners == 0 && attempt->snapshot->status[i].has_warning)
			return true;
	return false;
}

/* How long the claim will wait in all, as things stand. */
static uint64_t wait_limit_ms(const struct attempt *attempt)
{
	const struct gpu_claim *claim = attempt->claim;
	struct gpu_set gpus;
	uint64_t settled_ms;

	if (!gpu_select(attempt->snapshot, &claim->request, UNAVAILABLE_QUARANTINED, &gpus))
		return 0;
	if (claim->conflict == GPU_CONFLICT_OBSERVE)
		return claim->wait_ms;
	if (gpu_select(attempt->snapshot, &claim->request, AVAILABLE_SOON, &gpus))
		return MAX(claim->wait_ms, STOPPING_LIMIT_MS);
	settled_ms = attempt->warned_ms ? attempt->warned_ms - attempt->began_ms + SETTLING_LIMIT_MS : 0;
	return attempt->snapshot->all_refused ? settled_ms : MAX(claim->wait_ms, settled_ms);
}

static int join_queue(struct attempt *attempt, struct error *error)
{
	const struct gpu_claim *claim = attempt->claim;
	const struct store *store = attempt->snapshot->context->store;
	struct waiter waiter;
	int r;

	if (attempt->entry.fd >= 0)
		return 0;
	waiter = (struct waiter){
		.since_ms = wall_ms(),
		.deadline_ms = attempt->began_ms + MAX(claim->wait_ms, STOPPING_LIMIT_MS),
		.request = claim->request,
	};
	COPY(waiter.id, claim->record->run.id);
	COPY(waiter.name, claim->record->name);
	r = queue_join(store, &waiter, &attempt->entry);
	return r < 0 ? fail_because(error, r, "cannot join the queue in %s/" QUEUE_DIR, store->run_path) : 0;
}

/* Under the lock. Returns an enum outcome, or a refusal. */
static int decide(struct attempt *attempt, struct error *error)
{
	struct gpu_snapshot *snapshot = attempt->snapshot;
	uint64_t now = now_ms(), age = attempt->just_examined ? 0 : now - snapshot->examined_ms;
	bool settling;

	gpu_status_update(snapshot, attempt->entry.number);
	if (gpu_select(snapshot, &attempt->claim->request, AVAILABLE_NOW, &attempt->granted))
		return age > EXAMINATION_LIFE_MS ? NEEDS_EXAMINATION : write_leases(attempt, error);
	attempt->warned_ms = is_withheld_for_warning(attempt) ? attempt->warned_ms ?: now : 0;
	if (now - attempt->began_ms >= wait_limit_ms(attempt))
		return grant_anyway_or_refuse(attempt, error);
	settling = attempt->warned_ms && now - attempt->warned_ms < SETTLING_LIMIT_MS;
	return age > (settling ? SETTLING_LIMIT_MS / 4 : REEXAMINATION_MS) ? NEEDS_EXAMINATION : WAITING;
}

static int try_once(struct attempt *attempt, struct error *error)
{
	int r = gpu_snapshot_lock(attempt->snapshot, REGISTRY_LOCK_LIMIT_MS, error);

	if (r < 0)
		return r;
	r = decide(attempt, error);
	if (r > GRANTED)
		r = join_queue(attempt, error) ?: r;
	if (r <= GRANTED)
		queue_leave(&attempt->entry);
	gpu_snapshot_unlock(attempt->snapshot);
	return r;
}

/* Those that have ended or are ending. The leases of one claim lie together. */
static void reconcile_owners(const struct gpu_context *context, const struct lease *list)
{
	for (const struct lease *lease = list; lease && context->reconcile; lease = lease->next)
		if (lease->bound && lease->state != LEASE_RUNNING &&
		    !(lease->next && streq(lease->next->run.token, lease->run.token)))
			context->reconcile(&lease->run, context->reconcile_data);
}

static int try_until_done(struct attempt *attempt, struct error *error)
{
	struct gpu_snapshot *snapshot = attempt->snapshot;
	uint64_t reconciled_ms = 0;

	for (;;) {
		int r = try_once(attempt, error);

		reconcile_owners(snapshot->context, snapshot->expired);
		if (r != GRANTED && now_ms() - reconciled_ms >= RECONCILE_INTERVAL_MS) {
			reconcile_owners(snapshot->context, snapshot->leases);
			reconciled_ms = now_ms();
		}
		if (r <= GRANTED)
			return r;
		attempt->just_examined = r == NEEDS_EXAMINATION;
		if (r == WAITING)
			sleep_ms(backoff_ms(now_ms() - attempt->began_ms, POLL_MAX_MS));
		else if ((r = gpu_snapshot_examine(snapshot, GPU_DEPTH_HOLDERS, error)) < 0)
			return r;
		if (!process_id_alive(&attempt->creator) ||
		    (attempt->caller.pid && !process_id_alive(&attempt->caller)))
			return fail(error, -ECANCELED,
			            "the container's creator ended during the wait for a GPU");
	}
}

/* If the job runs short of the GPU's memory or time, this is the cause. */
static void report_foreign_use(const struct attempt *attempt)
{
	const struct gpu_snapshot *snapshot = attempt->snapshot;
	const struct record *record = attempt->claim->record;
	char message[sizeof(snapshot->status[0].reason)];

	gpu_set_foreach(i, &attempt->granted) {
		const struct gpu_status *status = &snapshot->status[i];

		if (status->doubt < DOUBT_OPEN)
			continue;
		ABBREVIATE(message, "was given GPU %s, which something else may be using: %s",
		           snapshot->inventory.gpus[i].id, status->reason);
		event_emit(snapshot->context->store, status->doubt > DOUBT_OPEN ? LOG_WARNING : LOG_NOTICE,
		           record->run.id, record->name, "gpu-foreign", message);
	}
}

int gpu_claim(struct gpu_snapshot *snapshot, const struct gpu_claim *claim, struct gpu_set *ret,
              struct error *error)
{
	struct attempt attempt = {
		.snapshot = snapshot,
		.claim = claim,
		.entry = QUEUE_ENTRY_NONE,
		.just_examined = true,
		.caller.pid = claim->caller,
	};
	int r = process_identify(claim->creator, &attempt.creator);

	if (r < 0)
		return fail_because(error, r, "cannot identify pid %d, which is to hold the GPU leases",
		                    claim->creator);
	/* If it has ended already, the bare pid matches no process. */
	process_identify(claim->caller, &attempt.caller);
	if (snapshot->depth < GPU_DEPTH_HOLDERS)
		r = gpu_snapshot_examine(snapshot, GPU_DEPTH_HOLDERS, error);
	attempt.began_ms = now_ms();
	if (r == 0)
		r = try_until_done(&attempt, error);
	queue_leave(&attempt.entry);
	if (r == GRANTED)
		report_foreign_use(&attempt);
	*ret = attempt.granted;
	return r;
}
