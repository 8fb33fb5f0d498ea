/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/claim.h"

#include <sys/stat.h>

#include "gpu/registry/select.h"
#include "gpu/registry/status.h"
#include "run/events.h"
#include "sys/clock.h"

/* Longer than the default grace period and stuck_timeout together. */
#define STOPPING_LIMIT_MS (20 * SECOND_MS)
/* A driver can free a process's memory a moment after the process has gone. */
#define SETTLING_LIMIT_MS SECOND_MS
#define EXAMINATION_LIFE_MS SECOND_MS
#define REEXAMINATION_MS (5 * SECOND_MS)
#define RECONCILE_INTERVAL_MS SECOND_MS
/* How often a waiter checks whether the leases or the queue have changed. */
#define TICK_MS 100
/* How often it retries anyway, since an owner can exit without changing the registry. */
#define RETRY_MS 500
/* Waiters behind the first retry, and examine the devices, this many times less often. */
#define BEHIND_FACTOR 10
#define SWEEP_LOCK_LIMIT_MS SECOND_MS
#define WAITERS_OF_ONE_PERSON_MAX 256

static int refuse(const struct gpu_claim *claim, struct error *error)
{
	char message[sizeof(error->text)];
	struct text text = TEXT(message);
	int code;

	if (claim->entry.fd >= 0 && claim->wait_ms > 0)
		text_addf(&text, "after a wait of %s, ", FORMAT_AGE(now_ms() - claim->began_ms));
	code = text_add_refusal(&text, claim->snapshot, &claim->request, &claim->record->person);
	text_mark_cut(&text);
	return fail(error, code, "%s", message);
}

/* What a run is told of a GPU that it gets, or "". A monitor or a display is not worth a line in its log. */
static void describe_warning(const struct gpu_claim *claim, unsigned gpu, char ret[static GPU_WARNING_SIZE])
{
	const struct gpu_status *status = &claim->snapshot->status[gpu];
	struct text text = text_over(ret, GPU_WARNING_SIZE);
	const char *state;

	if (status->busy || claim->snapshot->health[gpu].holds_memory)
		state = "may be in use without a lease";
	else if (status->unexamined && gpu_request_avoids_busy(&claim->request))
		state = "could not be checked for other users";
	else
		return;
	text_addf(&text, "GPU %s %s: %s", claim->snapshot->inventory.gpus[gpu].id, state, status->reason);
	text_mark_cut(&text);
}

static int write_leases(const struct gpu_claim *claim, struct error *error)
{
	const struct gpu_snapshot *snapshot = claim->snapshot;
	struct record *record = claim->record;
	struct lease lease;

	lease_init(&lease, record);
	lease.mode = claim->request.mode;
	lease.since_ms = wall_ms();
	lease.process = claim->creator;
	time_limit_tighten(
		&lease.time_limit,
		host_time_limit_from(now_ms(), snapshot->context->settings->time_limit_ms, LIMIT_GPU_TIME));
	lease.claim_size = (int32_t)gpu_set_count(&claim->granted);
	for (const struct lease *held = snapshot->leases; held; held = held->next)
		lease.claim_size += streq(held->run.token, record->run.token);
	gpu_set_foreach(i, &claim->granted) {
		const struct gpu *gpu = &snapshot->inventory.gpus[i];
		int r;

		COPY(lease.gpu, gpu->id);
		/* A job is told by on_wait, before it starts. */
		if (!claim->on_wait)
			describe_warning(claim, i, lease.warning);
		lease.device = 0;
		for (unsigned n = gpu->node_count; n > 0; n--)
			if (!gpu->nodes[n - 1].shared)
				lease.device = gpu->nodes[n - 1].device;
		r = lease_save(snapshot->dir, &lease);
		if (r < 0) {
			gpu_release(snapshot->context->store, &record->run);
			return fail_because(error, r, "cannot write the lease of GPU %s in %s", gpu->id,
			                    snapshot->context->store->run_path);
		}
		lease_add_to_record(&lease, record);
	}
	return CLAIM_GRANTED;
}

static enum user_allowance allowance_of(const struct gpu_claim *claim)
{
	return claim->conflict == GPU_CONFLICT_OBSERVE
	               ? ALLOWED_NOW
	               : user_allowance(claim->snapshot, &claim->record->person, &claim->request);
}

/* When waiting is over, some claims are granted although they conflict. */
static int grant_anyway_or_refuse(struct gpu_claim *claim, struct error *error)
{
	bool observed = claim->conflict == GPU_CONFLICT_OBSERVE;
	bool reported = claim->conflict == GPU_CONFLICT_REPORT && claim->request.count == 0 &&
	                !claim->snapshot->all_refused;
	char message[sizeof(error->text)];
	struct text text = TEXT(message);

	if (!(observed || reported) || allowance_of(claim) != ALLOWED_NOW ||
	    !gpu_select(claim->snapshot, &claim->request, observed ? UNAVAILABLE_DISABLED : UNAVAILABLE_HELD,
	                &claim->granted))
		return refuse(claim, error);
	/* An orphan's GPU is worth a short wait, but it is quarantined all the same. */
	gpu_set_foreach(i, &claim->granted)
		if (!observed && claim->snapshot->status[i].state == GPU_QUARANTINED)
			return refuse(claim, error);
	text_add(&text, observed ? "would be refused: " : "granted although ");
	text_add_obstacles(&text, claim->snapshot, &claim->request, &claim->granted);
	event_emit(claim->snapshot->context->store, LOG_WARNING, claim->record->run.id, claim->record->name,
	           "gpu-conflict", message);
	return write_leases(claim, error);
}

/* A GPU can look busy for a moment after its owner exits, so each such GPU gets time to settle. */
static void note_withheld(struct gpu_claim *claim, uint64_t now)
{
	const struct gpu_request *request = &claim->request;
	struct gpu_set candidates, withheld = { 0 };

	gpu_candidates(request, &claim->snapshot->inventory, &candidates);
	gpu_set_foreach(i, &candidates) {
		const struct gpu_status *status = &claim->snapshot->status[i];

		withheld.has[i] =
			gpu_availability(status, request) == UNAVAILABLE_BUSY ||
			(status->state == GPU_QUARANTINED && status->owners == 0 && status->warnings[0]);
		if (withheld.has[i] && !claim->withheld.has[i])
			claim->warned_ms = now;
	}
	if (gpu_set_count(&withheld) == 0)
		claim->warned_ms = 0;
	claim->withheld = withheld;
}

/* How long the claim will wait in all, as things stand. */
static uint64_t wait_limit_ms(const struct gpu_claim *claim)
{
	struct gpu_set gpus;
	uint64_t settled_ms;

	if (!gpu_select(claim->snapshot, &claim->request, UNAVAILABLE_QUARANTINED, &gpus) ||
	    allowance_of(claim) == ALLOWED_NEVER)
		return 0;
	if (claim->conflict == GPU_CONFLICT_OBSERVE || allowance_of(claim) == ALLOWED_LATER)
		return claim->wait_ms;
	if (gpu_select(claim->snapshot, &claim->request, AVAILABLE_SOON, &gpus))
		return MAX(claim->wait_ms, STOPPING_LIMIT_MS);
	settled_ms = claim->warned_ms ? claim->warned_ms - claim->began_ms + SETTLING_LIMIT_MS : 0;
	return claim->snapshot->all_refused ? settled_ms : MAX(claim->wait_ms, settled_ms);
}

static int join_queue(struct gpu_claim *claim, struct error *error)
{
	const struct store *store = claim->snapshot->context->store;
	unsigned waiting = 0;
	struct waiter waiter;
	int r;

	if (claim->entry.fd >= 0)
		return 0;
	for (const struct waiter *other = claim->snapshot->waiters; other; other = other->next)
		waiting += is_same_person(&other->person, &claim->record->person);
	if (waiting >= WAITERS_OF_ONE_PERSON_MAX)
		return fail(error, -EDQUOT, "%s has %u jobs in the queue, which is the most",
		            claim->record->person.name, waiting);
	waiter = (struct waiter){
		.since_ms = wall_ms(),
		.deadline_ms = claim->wait_ms == NEVER
		                       ? NEVER
		                       : claim->began_ms + MAX(claim->wait_ms, STOPPING_LIMIT_MS),
		.integration = claim->record->integration,
		.person = claim->record->person,
		.request = claim->request,
	};
	COPY(waiter.id, claim->record->run.id);
	COPY(waiter.name, claim->record->name);
	r = queue_join(store, &waiter, &claim->entry);
	return r < 0 ? fail_because(error, r, "cannot join the queue in %s/" QUEUE_DIR, store->run_path) : 0;
}

static uint64_t slowness(const struct gpu_claim *claim)
{
	const struct waiter *first = claim->snapshot->waiters;

	return first && first->number < claim->entry.number ? BEHIND_FACTOR : 1;
}

static int check_still_wanted(const struct gpu_claim *claim, struct error *error)
{
	if (queue_renew(&claim->entry) < 0)
		return fail(error, -ECANCELED, "the wait for GPUs was cancelled by `quietus kill`");
	if (!process_id_alive(&claim->creator) || (claim->caller.pid && !process_id_alive(&claim->caller)) ||
	    (claim->on_wait && claim->on_wait(NULL) < 0))
		return fail(error, -ECANCELED, "the container's creator ended during the wait for a GPU");
	return 0;
}

/* Under the lock. Returns an enum claim_state, or a refusal. */
static int decide(struct gpu_claim *claim, struct error *error)
{
	struct gpu_snapshot *snapshot = claim->snapshot;
	uint64_t now = now_ms(), age = claim->state == CLAIM_WAITING ? now - snapshot->examined_ms : 0;
	bool settling;

	gpu_status_update(snapshot, claim->entry.number);
	if (allowance_of(claim) == ALLOWED_NOW &&
	    gpu_select(snapshot, &claim->request, AVAILABLE_NOW, &claim->granted))
		return age > EXAMINATION_LIFE_MS ? CLAIM_NEEDS_EXAMINATION : write_leases(claim, error);
	note_withheld(claim, now);
	if (now - claim->began_ms >= wait_limit_ms(claim))
		return grant_anyway_or_refuse(claim, error);
	settling = claim->warned_ms && now - claim->warned_ms < SETTLING_LIMIT_MS;
	return age > (settling ? SETTLING_LIMIT_MS / 4 : REEXAMINATION_MS * slowness(claim))
	               ? CLAIM_NEEDS_EXAMINATION
	               : CLAIM_WAITING;
}

static uint64_t registry_stamp(const struct gpu_claim *claim)
{
	const int dirs[] = { claim->snapshot->dir, claim->entry.dir };
	uint64_t stamp = 0;
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		if (fstat(dirs[i], &status) == 0)
			stamp += (uint64_t)status.st_mtim.tv_sec * SECOND_MS * MILLION +
			         (uint64_t)status.st_mtim.tv_nsec;
	return stamp;
}

static int try_once(struct gpu_claim *claim, struct error *error)
{
	int r;

	claim->registry_stamp = registry_stamp(claim);
	r = gpu_snapshot_lock(claim->snapshot, REGISTRY_LOCK_LIMIT_MS, error);
	if (r < 0)
		return r;
	r = decide(claim, error);
	if (r > CLAIM_GRANTED)
		r = join_queue(claim, error) ?: r;
	if (r <= CLAIM_GRANTED)
		queue_leave(&claim->entry);
	gpu_snapshot_unlock(claim->snapshot);
	return r;
}

static void tell_waiting(struct gpu_claim *claim)
{
	char status[sizeof(struct error)];
	struct text text = TEXT(status);

	text_add_wait(&text, claim->snapshot, claim->entry.number, &claim->request, &claim->record->person);
	if (string_hash(HASH_SEED, status) != claim->told)
		claim->on_wait(status);
	claim->told = string_hash(HASH_SEED, status);
}

/* Sleeps until the registry changes or a retry is due. With a long queue, a try is expensive. */
static int await_change(struct gpu_claim *claim, struct error *error)
{
	uint64_t waited_ms = now_ms() - claim->began_ms, limit_ms = wait_limit_ms(claim);
	uint64_t until_ms = now_ms() + MIN(backoff_ms(waited_ms, RETRY_MS * slowness(claim)),
	                                   limit_ms - MIN(limit_ms, waited_ms));
	int r;

	if (claim->on_wait)
		tell_waiting(claim);
	do {
		sleep_ms(backoff_ms(waited_ms, TICK_MS));
		r = check_still_wanted(claim, error);
	} while (r == 0 && now_ms() < until_ms && registry_stamp(claim) == claim->registry_stamp);
	return r;
}

/* Logged, since it would explain a job that is slow or runs out of GPU memory. */
static void report_foreign_use(const struct gpu_claim *claim)
{
	const struct gpu_snapshot *snapshot = claim->snapshot;
	const struct record *record = claim->record;
	char message[sizeof(snapshot->status[0].reason)];

	gpu_set_foreach(i, &claim->granted) {
		const struct gpu_status *status = &snapshot->status[i];

		describe_warning(claim, i, message);
		if (message[0] && claim->on_wait)
			claim->on_wait(message);
		if (status->doubt < DOUBT_OPEN)
			continue;
		ABBREVIATE(message, "was given GPU %s, which something else may be using: %s",
		           snapshot->inventory.gpus[i].id, status->reason);
		event_emit(snapshot->context->store, status->doubt > DOUBT_OPEN ? LOG_WARNING : LOG_NOTICE,
		           record->run.id, record->name, "gpu-foreign", message);
	}
}

int gpu_claim_new(const struct gpu_context *context, enum gpu_depth depth, struct gpu_claim **ret,
                  struct error *error)
{
	struct gpu_claim *claim = *ret = pages_new(sizeof(*claim));

	if (!claim)
		return fail_because(error, -ENOMEM, "cannot list the GPUs");
	claim->state = CLAIM_NEW;
	claim->entry = QUEUE_ENTRY_NONE;
	return gpu_snapshot_new(context, depth, &claim->snapshot, error);
}

void gpu_claim_free(struct gpu_claim **claim)
{
	if (!*claim)
		return;
	queue_leave(&(*claim)->entry);
	gpu_snapshot_free(&(*claim)->snapshot);
	pages_free(*claim, sizeof(**claim));
	*claim = NULL;
}

static int begin(struct gpu_claim *claim, struct error *error)
{
	int r = process_identify(claim->creator_pid, &claim->creator);

	if (r < 0)
		return fail_because(error, r, "cannot identify pid %d, which is to hold the GPU leases",
		                    claim->creator_pid);
	/* If it has ended already, the bare pid matches no process. */
	claim->caller.pid = claim->caller_pid;
	process_identify(claim->caller_pid, &claim->caller);
	if (claim->snapshot->depth < GPU_DEPTH_HOLDERS)
		r = gpu_snapshot_examine(claim->snapshot, GPU_DEPTH_HOLDERS, error);
	claim->began_ms = now_ms();
	return r;
}

static int prepare_try(struct gpu_claim *claim, struct error *error)
{
	int r;

	if (claim->state == CLAIM_NEW)
		return begin(claim, error);
	if (claim->state == CLAIM_WAITING)
		return await_change(claim, error);
	r = gpu_snapshot_examine(claim->snapshot, GPU_DEPTH_HOLDERS, error);
	return r < 0 ? r : check_still_wanted(claim, error);
}

int gpu_claim_step(struct gpu_claim *claim, struct error *error)
{
	int r = prepare_try(claim, error);

	claim->expired = claim->living = NULL;
	if (r < 0)
		return r;
	r = try_once(claim, error);
	claim->expired = claim->snapshot->expired;
	if (r == CLAIM_GRANTED) {
		report_foreign_use(claim);
	} else if (now_ms() - claim->living_listed_ms >= RECONCILE_INTERVAL_MS) {
		claim->living = claim->snapshot->leases;
		claim->living_listed_ms = now_ms();
	}
	if (r >= 0)
		claim->state = r;
	return r;
}

/* The leases of one claim are adjacent, so each owner comes once. */
static const struct run *next_ending_owner(const struct lease **cursor)
{
	for (const struct lease *lease; (lease = *cursor);) {
		*cursor = lease->next;
		if (lease->bound && lease->state != LEASE_RUNNING &&
		    !(lease->next && streq(lease->next->run.token, lease->run.token)))
			return &lease->run;
	}
	return NULL;
}

const struct run *gpu_claim_next_owner(struct gpu_claim *claim)
{
	return next_ending_owner(&claim->expired) ?: next_ending_owner(&claim->living);
}

static int bind_leases(struct gpu_snapshot *snapshot, const struct record *record, struct error *error)
{
	int32_t bound = 0, expected = 1;

	for (struct lease *lease = snapshot->leases; lease; lease = lease->next) {
		int r;

		if (!streq(lease->run.token, record->run.token) || lease->state != LEASE_STARTING)
			continue;
		lease->bound = true;
		lease->process = record->init;
		lease->cgroup = record->cgroup;
		lease->time_limit = record->time_limit;
		r = lease_save(snapshot->dir, lease);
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

int gpu_bind(const struct gpu_context *context, const struct record *record, struct error *error)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	int r;

	if (!record->gpus[0])
		return 0;
	r = gpu_snapshot_new(context, GPU_DEPTH_NONE, &snapshot, error);
	if (r == 0)
		r = gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);
	return r < 0 ? r : bind_leases(snapshot, record, error);
}

static bool may_have_survivors(const struct gpu_snapshot *snapshot, const struct lease *lease)
{
	/* For an unreadable lease whose run has no record, only the scan for holders can tell. */
	return lease->state != LEASE_UNREADABLE || lease->run.id[0] ||
	       snapshot->status[lease->place].warnings[0];
}

static int revoke_leases(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error)
{
	const char *id = snapshot->inventory.gpus[gpu].id;
	char message[GPU_ID_SIZE + 64];
	int count = 0;

	gpu_status_update(snapshot, 0);
	for (const struct lease *lease = snapshot->leases; lease && !force; lease = lease->next)
		if (gpu_snapshot_overlap(snapshot, lease->place, gpu) && may_have_survivors(snapshot, lease))
			return fail(error, -EBUSY, "GPU %s is not free: %s; --force releases it regardless",
			            id, snapshot->status[gpu].reason);
	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next) {
		int r;

		if (!gpu_snapshot_overlap(snapshot, lease->place, gpu))
			continue;
		r = lease_revoke(snapshot->dir, lease);
		if (r < 0)
			return fail_because(error, r, "cannot remove the lease of GPU %s", lease->gpu);
		FORMAT(message, "an operator released GPU %s%s", lease->gpu, force ? " by force" : "");
		event_emit(snapshot->context->store, LOG_WARNING, lease->run.id, lease->name, "gpu-release",
		           message);
		count++;
	}
	return count;
}

int gpu_revoke(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error)
{
	int r = gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);

	if (r == 0)
		r = revoke_leases(snapshot, gpu, force, error);
	gpu_snapshot_unlock(snapshot);
	return r;
}

unsigned gpu_sweep(const struct gpu_context *context)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	unsigned count = 0;

	if (context->store->rootless || gpu_snapshot_new(context, GPU_DEPTH_NONE, &snapshot, NULL) < 0 ||
	    gpu_snapshot_lock(snapshot, SWEEP_LOCK_LIMIT_MS, NULL) < 0)
		return 0;
	for (const struct lease *lease = snapshot->expired; lease; lease = lease->next)
		count++;
	return count;
}
