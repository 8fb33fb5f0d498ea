/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/claim.h"

#include "gpu/select.h"
#include "gpu/verdict.h"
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
	struct gpu_view *view;
	const struct gpu_claim *claim;
	struct process_id creator, caller;
	struct ticket ticket;
	uint64_t began_ms;
	uint64_t doubted_ms; /* since when a GPU has been withheld on a doubt alone, or 0 */
	bool just_examined;
	struct gpu_set granted;
};

static void emit(const struct attempt *attempt, int priority, const char *kind, const char *message)
{
	const struct record *record = attempt->claim->record;

	event_emit(attempt->view->site->store, priority, record->run.id, record->name, kind, message);
}

static void add_obstacles(struct text *text, const struct gpu_view *view, const struct gpu_request *request,
                          const struct gpu_set *gpus)
{
	const char *separator = "";
	char state[32];

	gpu_set_foreach(i, gpus) {
		const struct gpu_status *status = &view->status[i];

		if (gpu_reach_needed(status, request->mode) == REACH_AVAILABLE)
			continue;
		text_addf(text, "%sGPU %s is %s: %s", separator, view->inventory.gpus[i].id,
		          choice_name(GPU_STATE_NAMES, status->state, state), status->reason);
		if (status->promised && status->owners > 0)
			text_add(text, ", and another container is waiting for it");
		separator = "; ";
	}
}

static int refuse(const struct attempt *attempt, struct error *error)
{
	const struct gpu_view *view = attempt->view;
	const struct gpu_request *request = attempt->claim->request;
	struct gpu_set candidates, free_gpus = { 0 };
	char message[sizeof(error->text)];
	struct text text = TEXT(message);
	bool exist = gpu_candidates(view, request, &candidates);

	for (unsigned i = 0; i < view->inventory.count; i++)
		if (view->status[i].state == GPU_FREE && (request->count == 0 || gpu_set_has(&candidates, i)))
			gpu_set_add(&free_gpus, i);
	if (attempt->ticket.fd >= 0 && attempt->claim->wait_ms > 0) {
		text_add(&text, "after a wait of ");
		text_add_age(&text, now_ms() - attempt->began_ms);
		text_add(&text, ", ");
	}
	if (request->count > 0 && !exist) {
		text_addf(&text, "%d GPU%s asked for, but this host has %u%s", request->count,
		          plural((uint64_t)request->count), gpu_set_count(&candidates),
		          gpu_set_count(&candidates) ? ": " : "");
		text_add_gpu_ids(&text, &view->inventory, &candidates, ", ");
		return fail(error, -ENODEV, "%s", message);
	}
	if (!exist)
		return fail(error, -ENODEV, "%sone of the GPUs %s has disappeared", message, request->ids);
	if (request->count > 0)
		text_addf(&text, "%d GPU%s asked for, but %u of %u free: ", request->count,
		          plural((uint64_t)request->count), gpu_set_count(&free_gpus),
		          gpu_set_count(&candidates));
	add_obstacles(&text, view, request, &candidates);
	if (gpu_set_count(&free_gpus) > 0) {
		text_add(&text, "; free: ");
		text_add_gpu_ids(&text, &view->inventory, &free_gpus, ", ");
	}
	return fail(error, -EBUSY, "%s", message);
}

static int write_leases(const struct attempt *attempt, struct error *error)
{
	const struct gpu_view *view = attempt->view;
	const struct record *record = attempt->claim->record;
	struct lease lease;

	lease_init(&lease, record);
	lease.mode = attempt->claim->request->mode;
	lease.since_ms = wall_ms();
	lease.process = attempt->creator;
	lease.claim_size = (int32_t)gpu_set_count(&attempt->granted);
	for (const struct lease *held = view->leases; held; held = held->next)
		lease.claim_size += streq(held->run.token, record->run.token);
	gpu_set_foreach(i, &attempt->granted) {
		const struct gpu *gpu = &view->inventory.gpus[i];
		int r;

		COPY(lease.gpu, gpu->id);
		lease.device = 0;
		for (unsigned n = gpu->node_count; n > 0; n--)
			if (!gpu->nodes[n - 1].shared)
				lease.device = gpu->nodes[n - 1].device;
		r = lease_save(view->dir, &lease);
		if (r < 0) {
			gpu_release(view->site->store, &record->run);
			return fail_because(error, r, "cannot write the lease of GPU %s in %s", gpu->id,
			                    view->site->store->run_path);
		}
	}
	return GRANTED;
}

/* When waiting is over, some claims are granted although they conflict. */
static int overrule_or_refuse(struct attempt *attempt, struct error *error)
{
	const struct gpu_claim *claim = attempt->claim;
	bool observed = claim->record->terms.mode != MODE_ENFORCE;
	bool reported = claim->conflict == GPU_CONFLICT_REPORT && claim->request->count == 0 &&
	                !attempt->view->all_refused;
	char message[sizeof(error->text)];
	struct text text = TEXT(message);

	if (!(observed || reported) || !gpu_select(attempt->view, claim->request,
	                                           observed ? REACH_DISABLED : REACH_HELD, &attempt->granted))
		return refuse(attempt, error);
	/* An orphan's GPU is worth a short wait, but it is quarantined all the same. */
	gpu_set_foreach(i, &attempt->granted)
		if (!observed && attempt->view->status[i].state == GPU_QUARANTINED)
			return refuse(attempt, error);
	text_add(&text, observed ? "would be refused: " : "granted although ");
	add_obstacles(&text, attempt->view, claim->request, &attempt->granted);
	emit(attempt, LOG_WARNING, "gpu-conflict", message);
	return write_leases(attempt, error);
}

static bool is_withheld_on_doubt(const struct attempt *attempt)
{
	struct gpu_set candidates;

	gpu_candidates(attempt->view, attempt->claim->request, &candidates);
	gpu_set_foreach(i, &candidates)
		if (attempt->view->status[i].state == GPU_QUARANTINED &&
		    attempt->view->status[i].owners == 0 && attempt->view->status[i].doubtful)
			return true;
	return false;
}

/* How long the claim is prepared to wait in all, as things stand. */
static uint64_t patience_ms(const struct attempt *attempt)
{
	const struct gpu_claim *claim = attempt->claim;
	struct gpu_set gpus;
	uint64_t settled_ms;

	if (!gpu_select(attempt->view, claim->request, REACH_QUARANTINED, &gpus))
		return 0;
	if (claim->record->terms.mode != MODE_ENFORCE)
		return claim->wait_ms;
	if (gpu_select(attempt->view, claim->request, REACH_STOPPING, &gpus))
		return MAX(claim->wait_ms, STOPPING_LIMIT_MS);
	settled_ms = attempt->doubted_ms ? attempt->doubted_ms - attempt->began_ms + SETTLING_LIMIT_MS : 0;
	return attempt->view->all_refused ? settled_ms : MAX(claim->wait_ms, settled_ms);
}

static int keep_place(struct attempt *attempt, struct error *error)
{
	const struct gpu_claim *claim = attempt->claim;
	const struct store *store = attempt->view->site->store;
	struct waiter waiter;
	int r;

	if (attempt->ticket.fd >= 0)
		return 0;
	waiter = (struct waiter){
		.since_ms = wall_ms(),
		.deadline_ms = attempt->began_ms + MAX(claim->wait_ms, STOPPING_LIMIT_MS),
		.request = *claim->request,
	};
	COPY(waiter.id, claim->record->run.id);
	COPY(waiter.name, claim->record->name);
	r = queue_join(store, &waiter, &attempt->ticket);
	return r < 0 ? fail_because(error, r, "cannot join the queue in %s/" QUEUE_DIR, store->run_path) : 0;
}

/* Under the lock. Returns an enum outcome, or a refusal. */
static int decide(struct attempt *attempt, struct error *error)
{
	struct gpu_view *view = attempt->view;
	uint64_t now = now_ms(), age = attempt->just_examined ? 0 : now - view->examined_ms;
	bool settling;

	gpu_judge(view, attempt->ticket.number);
	if (gpu_select(view, attempt->claim->request, REACH_AVAILABLE, &attempt->granted))
		return age > EXAMINATION_LIFE_MS ? NEEDS_EXAMINATION : write_leases(attempt, error);
	attempt->doubted_ms = is_withheld_on_doubt(attempt) ? attempt->doubted_ms ?: now : 0;
	if (now - attempt->began_ms >= patience_ms(attempt))
		return overrule_or_refuse(attempt, error);
	settling = attempt->doubted_ms && now - attempt->doubted_ms < SETTLING_LIMIT_MS;
	return age > (settling ? SETTLING_LIMIT_MS / 4 : REEXAMINATION_MS) ? NEEDS_EXAMINATION : WAITING;
}

static int try_once(struct attempt *attempt, struct error *error)
{
	int r = gpu_view_load_marks(attempt->view, error) ?: gpu_view_lock(attempt->view, error);

	if (r < 0)
		return r;
	r = decide(attempt, error);
	if (r > GRANTED)
		r = keep_place(attempt, error) ?: r;
	if (r <= GRANTED)
		queue_leave(&attempt->ticket);
	gpu_view_unlock(attempt->view);
	return r;
}

static int examine(struct attempt *attempt, struct error *error)
{
	/* Foreign holders bear on which GPU is picked. For a named one only the host's policy needs them. */
	return gpu_view_examine(attempt->view, attempt->claim->request->count > 0, error);
}

static int pursue(struct attempt *attempt, struct error *error)
{
	uint64_t reconciled_ms = 0;

	for (;;) {
		int r = try_once(attempt, error);
		bool due = r != GRANTED && now_ms() - reconciled_ms >= RECONCILE_INTERVAL_MS;

		gpu_view_reconcile(attempt->view, !due);
		if (due)
			reconciled_ms = now_ms();
		if (r <= GRANTED)
			return r;
		attempt->just_examined = r == NEEDS_EXAMINATION;
		if (r == WAITING)
			sleep_ms(backoff_ms(now_ms() - attempt->began_ms, POLL_MAX_MS));
		else if ((r = examine(attempt, error)) < 0)
			return r;
		if (!process_id_alive(&attempt->creator) ||
		    (attempt->caller.pid && !process_id_alive(&attempt->caller)))
			return fail(error, -ECANCELED,
			            "the container's creator ended during the wait for a GPU");
	}
}

int gpu_claim(struct gpu_view *view, const struct gpu_claim *claim, struct gpu_set *ret, struct error *error)
{
	struct attempt attempt = {
		.view = view,
		.claim = claim,
		.ticket = TICKET_NONE,
		.just_examined = true,
		.caller.pid = claim->caller,
	};
	int r = process_identify(claim->creator, &attempt.creator);

	if (r < 0)
		return fail_because(error, r, "cannot identify pid %d, which is to hold the GPU leases",
		                    claim->creator);
	/* If it has ended already, the bare pid matches no process. */
	process_identify(claim->caller, &attempt.caller);
	if (!view->holders || (claim->request->count > 0 && !view->scanned))
		r = examine(&attempt, error);
	attempt.began_ms = now_ms();
	if (r == 0)
		r = pursue(&attempt, error);
	queue_leave(&attempt.ticket);
	*ret = attempt.granted;
	return r;
}

static int bind_leases(struct gpu_view *view, const struct record *record, struct error *error)
{
	int32_t bound = 0, expected = 1;

	for (struct lease *lease = view->leases; lease; lease = lease->next) {
		int r;

		if (!streq(lease->run.token, record->run.token) || lease->standing == LEASE_UNREADABLE)
			continue;
		r = lease->bound ? 0 : lease_bind(view->dir, lease, record);
		if (r < 0)
			return fail_because(error, r, "cannot update the lease of GPU %s", lease->gpu);
		expected = MAX(expected, lease->claim_size);
		bound++;
	}
	if (bound < expected)
		return fail(error, -ESTALE, "the lease of GPU %s ended before the container started",
		            record->gpus);
	return 0;
}

int gpu_bind(const struct gpu_site *site, const struct record *record, struct error *error)
{
	cleanup_gpu_view struct gpu_view *view = NULL;

	if (!record->gpus[0])
		return 0;
	return gpu_view_new(site, &view, error) ?: gpu_view_lock(view, error) ?: bind_leases(view, record, error);
}

static bool may_have_survivors(const struct gpu_view *view, const struct lease *lease)
{
	/* Of an unreadable lease whose run has no record, only a scan can tell. */
	return lease->standing != LEASE_UNREADABLE || lease->run.id[0] || view->status[lease->place].doubtful;
}

static int revoke_leases(struct gpu_view *view, unsigned gpu, bool force, struct error *error)
{
	const char *id = view->inventory.gpus[gpu].id;
	char message[GPU_ID_SIZE + 64];
	int count = 0;

	gpu_judge(view, 0);
	for (const struct lease *lease = view->leases; lease && !force; lease = lease->next)
		if (gpu_view_lease_touches(view, lease, gpu) && may_have_survivors(view, lease))
			return fail(error, -EBUSY, "GPU %s is not free: %s; --force releases it regardless",
			            id, view->status[gpu].reason);
	for (const struct lease *lease = view->leases; lease; lease = lease->next) {
		int r;

		if (!gpu_view_lease_touches(view, lease, gpu))
			continue;
		r = lease_revoke(view->dir, lease);
		if (r < 0)
			return fail_because(error, r, "cannot remove the lease of GPU %s", lease->gpu);
		FORMAT(message, "an operator released GPU %s%s", lease->gpu, force ? " by force" : "");
		event_emit(view->site->store, LOG_WARNING, lease->run.id, lease->name, "gpu-release",
		           message);
		count++;
	}
	return count;
}

int gpu_revoke(struct gpu_view *view, unsigned gpu, bool force, struct error *error)
{
	int r = gpu_view_lock(view, error);

	if (r == 0)
		r = revoke_leases(view, gpu, force, error);
	gpu_view_unlock(view);
	return r;
}
