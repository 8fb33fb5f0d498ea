/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/claim.h"

#include <poll.h>
#include <sys/stat.h>

#include "cgroup/control.h"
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
/* How often the first waiter looks without being woken, since an owner can exit and release nothing. */
#define RETRY_MS 500
/* The first of any other person or request looks, and examines the devices, this many times less often. */
#define BEHIND_FACTOR 10
/* The rest only bring their line up to date: one of them in this time, however many there are. */
#define REFRESH_MS (2 * SECOND_MS)
/* The same for a suspended waiter's look at its processes. */
#define RESUMPTION_CHECK_MS 20
/* How often a waiter checks that its creator lives, on a kernel without pidfds. */
#define TICK_MS 250
#define SHORT_SLEEP_MS 50
#define SHORT_SLEEPS_MAX 16
#define SWEEP_LOCK_LIMIT_MS SECOND_MS

static int refuse(const struct gpu_claim *claim, struct error *error)
{
	char message[sizeof(error->text)];
	struct text text = TEXT(message);
	int code;

	if (claim->has_slept && claim->wait_ms > 0)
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
	queue_note_grant(snapshot->context->store, &record->person);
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

	if (allowance_of(claim) == ALLOWED_NEVER)
		return 0;
	if (!gpu_select(claim->snapshot, &claim->request, UNAVAILABLE_QUARANTINED, &gpus))
		return claim->patient ? claim->wait_ms : 0;
	if (claim->conflict == GPU_CONFLICT_OBSERVE || allowance_of(claim) == ALLOWED_LATER)
		return claim->wait_ms;
	if (gpu_select(claim->snapshot, &claim->request, AVAILABLE_SOON, &gpus))
		return MAX(claim->wait_ms, STOPPING_LIMIT_MS);
	settled_ms = claim->warned_ms ? claim->warned_ms - claim->began_ms + SETTLING_LIMIT_MS : 0;
	return claim->snapshot->all_refused && !claim->patient ? settled_ms : MAX(claim->wait_ms, settled_ms);
}

static uint64_t time_left_ms(const struct gpu_claim *claim, uint64_t limit_ms)
{
	return limit_ms - MIN(limit_ms, now_ms() - claim->began_ms);
}

static int join_queue(struct gpu_claim *claim, struct error *error)
{
	const struct store *store = claim->snapshot->context->store;
	int r = claim->entry.fd < 0 ? queue_join(store, &claim->waiter, &claim->entry) : 0;

	return r < 0 ? fail_because(error, r, "cannot join the queue in %s/" QUEUE_DIR, store->run_path) : 0;
}

/* What was kept for it may now serve another. */
static void leave_queue(struct gpu_claim *claim)
{
	if (claim->entry.fd < 0)
		return;
	queue_leave(&claim->entry);
	queue_wake_one(claim->snapshot->context->store);
}

static uint64_t slowness(const struct gpu_claim *claim)
{
	const struct waiter *first = claim->snapshot->waiters;

	return first && first != &claim->waiter ? BEHIND_FACTOR : 1;
}

static bool is_suspended(const struct process_id *process)
{
	cleanup_close int dir = process->pid > 0 && process->pid != getpid() ? proc_open(process->pid) : -1;
	struct task_status status;
	struct cgroup_id id;
	struct cgroup cgroup;
	bool frozen;

	if (dir < 0 || task_status_read(dir, ".", &status) < 0)
		return false;
	if (status.state == 'T')
		return true;
	if (cgroup_id_of(process->pid, &id) < 0)
		return false;
	cgroup_open(&cgroup, &id);
	frozen = cgroup_is_frozen(&cgroup);
	cgroup_close(&cgroup);
	return frozen;
}

/* Returns whether that has changed. */
static bool note_suspension(struct gpu_claim *claim)
{
	bool suspended = is_suspended(&claim->creator) || is_suspended(&claim->caller);

	if (suspended == (claim->waiter.state == WAITER_SUSPENDED))
		return false;
	claim->waiter.state = suspended ? WAITER_SUSPENDED : WAITER_NEW;
	claim->waiter.keeping_since_ms = 0;
	queue_update(&claim->entry, &claim->waiter);
	return true;
}

static int check_still_wanted(struct gpu_claim *claim, struct error *error)
{
	int turn = queue_acknowledge(&claim->entry);

	if (turn < 0)
		return fail(error, -ECANCELED, "the wait for GPUs was cancelled by `quietus kill`%s",
		            turn == -EPERM ? ", which an administrator ran as root" : "");
	claim->called |= turn != TURN_LATER;
	if (!process_id_alive(&claim->creator) || (claim->caller.pid && !process_id_alive(&claim->caller)) ||
	    (claim->on_wait && claim->on_wait(NULL) < 0))
		return fail(error, -ECANCELED, "the container's creator ended during the wait for a GPU");
	return 0;
}

static bool is_settling(const struct gpu_claim *claim)
{
	return claim->warned_ms && now_ms() - claim->warned_ms < SETTLING_LIMIT_MS;
}

/* For a claim that sees no way to be served. One that another has called may know less than that one. */
static bool needs_examination(const struct gpu_claim *claim)
{
	uint64_t age_ms = now_ms() - claim->snapshot->examined_ms;

	if (is_settling(claim))
		return age_ms > SETTLING_LIMIT_MS / 4;
	if (claim->called && claim->waiter.turn == TURN_LATER)
		return age_ms > EXAMINATION_LIFE_MS;
	return claim->has_slept && claim->entry.ahead_fd < 0 && age_ms > REEXAMINATION_MS * slowness(claim);
}

/* Only a claim that has just examined the GPUs, and has the lock, is granted or refused. */
static int decide(struct gpu_claim *claim, bool locked, struct error *error)
{
	struct gpu_snapshot *snapshot = claim->snapshot;
	bool suspended = claim->waiter.state == WAITER_SUSPENDED;

	gpu_status_update(snapshot, claim->waiter.number);
	if (!suspended && allowance_of(claim) == ALLOWED_NOW &&
	    gpu_select(snapshot, &claim->request, AVAILABLE_NOW, &claim->granted))
		return locked ? write_leases(claim, error) : CLAIM_NEEDS_EXAMINATION;
	note_withheld(claim, now_ms());
	claim->limit_ms = wait_limit_ms(claim);
	if (time_left_ms(claim, claim->limit_ms) > 0)
		return !locked && needs_examination(claim) ? CLAIM_NEEDS_EXAMINATION : CLAIM_WAITING;
	if (!locked)
		return CLAIM_NEEDS_EXAMINATION;
	return suspended ? refuse(claim, error) : grant_anyway_or_refuse(claim, error);
}

static void tell(struct gpu_claim *claim, const char *status)
{
	if (claim->on_wait && string_hash(HASH_SEED, status) != claim->told)
		claim->on_wait(status);
	claim->told = string_hash(HASH_SEED, status);
}

/* `quietus run` forks one more process beside the job's. Any child that a shell left it runs another program.
 */
static pid_t find_signal_probe(const struct gpu_claim *claim)
{
	char path[64], children[256] = "";
	const char *cursor = children;
	struct stat parent, child;

	FORMAT(path, "/proc/%d/exe", claim->caller_pid);
	if (stat(path, &parent) < 0)
		return 0;
	FORMAT(path, "/proc/%d/task/%d/children", claim->caller_pid, claim->caller_pid);
	file_read(AT_FDCWD, path, children, sizeof(children));
	for (pid_t pid; (pid = (pid_t)next_number(&cursor, 10));)
		if (pid != claim->creator_pid && pid != getpid() && FORMAT(path, "/proc/%d/exe", pid) &&
		    stat(path, &child) == 0 && child.st_dev == parent.st_dev && child.st_ino == parent.st_ino)
			return pid;
	return 0;
}

/* Stores and says what the claim is waiting for. */
static int go_on_waiting(struct gpu_claim *claim)
{
	struct waiter *waiter = &claim->waiter;
	char status[sizeof(struct error)];
	struct text text = TEXT(status);
	struct gpu_set gpus;

	if (claim->request.for_job && waiter->pids[3] == 0)
		waiter->pids[3] = find_signal_probe(claim);
	claim->patient |= claim->wait_ms > 0 && !claim->snapshot->all_refused;
	if (waiter->state != WAITER_SUSPENDED)
		waiter->state =
			allowance_of(claim) < ALLOWED_LATER &&
					gpu_select(claim->snapshot, &claim->request, UNAVAILABLE_HELD, &gpus)
				? WAITER_WAITING
				: WAITER_BLOCKED;
	if (waiter->turn == TURN_KEEPING && waiter->keeping_since_ms == 0)
		waiter->keeping_since_ms = wall_ms();
	queue_update(&claim->entry, waiter);
	text_add_wait(&text, claim->snapshot, waiter->number, &claim->request, &waiter->person);
	tell(claim, status);
	return CLAIM_WAITING;
}

/* A busy lock and a slow disk pass. So may anything else that was in order when the wait began. */
static int outwait(struct gpu_claim *claim, int code, const struct error *error)
{
	char status[sizeof(struct error)];

	if (time_left_ms(claim, claim->wait_ms) == 0 ||
	    !(claim->patient || code == -EWOULDBLOCK || code == -ETIMEDOUT))
		return code;
	claim->limit_ms = claim->wait_ms;
	ABBREVIATE(status, "waiting: %s", error ? error->text : strerror(-code));
	tell(claim, status);
	return CLAIM_WAITING;
}

static int try_once(struct gpu_claim *claim, bool locked, struct error *error)
{
	struct gpu_snapshot *snapshot = claim->snapshot;
	/* One that will try again must notice meanwhile that it is cancelled. */
	uint64_t lock_limit_ms = time_left_ms(claim, claim->wait_ms) > REGISTRY_LOCK_LIMIT_MS
	                                 ? REGISTRY_LOCK_LIMIT_MS / 5
	                                 : REGISTRY_LOCK_LIMIT_MS;
	int r = locked ? gpu_snapshot_lock(snapshot, lock_limit_ms, error)
	               : gpu_snapshot_read(snapshot, error);

	if (r < 0)
		return outwait(claim, r, error);
	r = decide(claim, locked, error);
	claim->called = false;
	if (r <= CLAIM_GRANTED)
		leave_queue(claim);
	gpu_snapshot_unlock(snapshot);
	for (const struct waiter *other = snapshot->waiters; other; other = other->next)
		if (other != &claim->waiter && other->turn != TURN_LATER)
			queue_wake(snapshot->context->store, other);
	return r == CLAIM_WAITING ? go_on_waiting(claim) : r;
}

/* How long it sleeps if nobody wakes it. */
static uint64_t sleep_limit_ms(const struct gpu_claim *claim)
{
	uint64_t limit_ms = RETRY_MS * slowness(claim);

	if (!claim->patient || is_settling(claim))
		limit_ms =
			backoff_ms(now_ms() - claim->began_ms, is_settling(claim) ? TICK_MS / 2 : RETRY_MS);
	else if (claim->entry.ahead_fd >= 0)
		limit_ms = REFRESH_MS * (claim->snapshot->queue_length + 1);
	return MIN(limit_ms, time_left_ms(claim, claim->limit_ms));
}

/* Returns false if its end cannot be polled for. */
static bool watch_process(const struct process_id *id, struct process *ret)
{
	return id->pid == 0 || (process_open(ret, id) == 0 && ret->pidfd >= 0);
}

static int await_change(struct gpu_claim *claim, struct error *error)
{
	cleanup_process struct process creator = PROCESS_NONE, caller = PROCESS_NONE;
	uint64_t began_ms = now_ms(), until_ms, check_ms = HOUR_MS;
	int r, woken;

	if (!watch_process(&claim->creator, &creator) || !watch_process(&claim->caller, &caller) ||
	    (claim->on_wait && claim->hangup_fd < 0))
		check_ms = TICK_MS;
	else if (claim->waiter.state == WAITER_SUSPENDED)
		check_ms = MAX(RETRY_MS, RESUMPTION_CHECK_MS * claim->snapshot->queue_length);
	if (!claim->has_slept)
		queue_follow(&claim->entry);
	claim->has_slept = true;
	until_ms = began_ms + sleep_limit_ms(claim);
	do {
		struct pollfd polled[] = {
			{ claim->entry.ahead_fd },       { claim->entry.wake_fd, POLLIN },
			{ creator.pidfd, POLLIN },       { caller.pidfd, POLLIN },
			{ claim->hangup_fd, POLLRDHUP },
		};

		woken = poll(polled, ARRAY_SIZE(polled), timeout_until(MIN(until_ms, now_ms() + check_ms)));
		if (polled[0].revents)
			queue_follow(&claim->entry);
		r = check_still_wanted(claim, error);
	} while (r == 0 && !note_suspension(claim) && woken <= 0 && now_ms() < until_ms);
	/* Waiters that see the GPUs differently can wake each other until one has examined them again. */
	claim->short_sleeps = now_ms() - began_ms < SHORT_SLEEP_MS ? claim->short_sleeps + 1 : 0;
	if (claim->short_sleeps % SHORT_SLEEPS_MAX == SHORT_SLEEPS_MAX - 1)
		sleep_ms(SHORT_SLEEP_MS);
	return r < 0 ? r : CLAIM_WOKEN;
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
	claim->hangup_fd = -1;
	claim->entry = QUEUE_ENTRY_NONE;
	return gpu_snapshot_new(context, depth, &claim->snapshot, error);
}

void gpu_claim_free(struct gpu_claim **claim)
{
	if (!*claim)
		return;
	leave_queue(*claim);
	gpu_snapshot_free(&(*claim)->snapshot);
	pages_free(*claim, sizeof(**claim));
	*claim = NULL;
}

static void describe_waiter(struct gpu_claim *claim)
{
	const struct record *record = claim->record;
	struct waiter *waiter = &claim->waiter;

	waiter->number = QUEUE_LAST;
	waiter->state = WAITER_NEW;
	waiter->pids[0] = getpid();
	waiter->pids[1] = claim->creator_pid;
	waiter->pids[2] = claim->caller_pid;
	COPY(waiter->id, record->run.id);
	COPY(waiter->name, record->name);
	COPY(waiter->command, record->command);
	waiter->since_ms = wall_ms();
	waiter->deadline_ms =
		claim->wait_ms == NEVER ? NEVER : claim->began_ms + MAX(claim->wait_ms, STOPPING_LIMIT_MS);
	waiter->run_ms = claim->time_ms ? claim->time_ms + record->settings.stop_grace_ms : 0;
	waiter->integration = record->integration;
	waiter->person = record->person;
	memory_assign(&waiter->request, &claim->request, sizeof(waiter->request));
	claim->snapshot->claimant = waiter;
}

static int begin(struct gpu_claim *claim, struct error *error)
{
	int r = process_identify(claim->creator_pid, &claim->creator);

	if (r < 0)
		return fail_because(error, r, "cannot identify pid %d, which is to hold the GPU leases",
		                    claim->creator_pid);
	/* If it has ended already, the bare pid matches no process. */
	claim->caller.pid = claim->outlives_caller ? 0 : claim->caller_pid;
	process_identify(claim->caller.pid, &claim->caller);
	/* One that may wait takes its place first, and examines the GPUs only when it may get some. */
	if (claim->wait_ms == 0 && claim->snapshot->depth < GPU_DEPTH_HOLDERS)
		r = gpu_snapshot_examine(claim->snapshot, GPU_DEPTH_HOLDERS, error);
	claim->began_ms = now_ms();
	describe_waiter(claim);
	if (r == 0 && claim->wait_ms > 0)
		r = join_queue(claim, error);
	return r < 0 ? r : try_once(claim, claim->snapshot->depth == GPU_DEPTH_HOLDERS, error);
}

static int examine_and_try(struct gpu_claim *claim, struct error *error)
{
	bool just_examined = claim->snapshot->depth == GPU_DEPTH_HOLDERS &&
	                     now_ms() - claim->snapshot->examined_ms < SETTLING_LIMIT_MS / 4;
	int r = just_examined ? 0 : gpu_snapshot_examine(claim->snapshot, GPU_DEPTH_HOLDERS, error);

	if (r < 0)
		return outwait(claim, r, error);
	r = check_still_wanted(claim, error);
	if (claim->has_slept)
		note_suspension(claim);
	return r < 0 ? r : try_once(claim, true, error);
}

static int advance(struct gpu_claim *claim, struct error *error)
{
	int r;

	if (claim->state == CLAIM_NEW)
		return begin(claim, error);
	if (claim->state == CLAIM_WOKEN)
		return try_once(claim, false, error);
	if (claim->state == CLAIM_NEEDS_EXAMINATION)
		return examine_and_try(claim, error);
	r = join_queue(claim, error);
	return r < 0 ? r : await_change(claim, error);
}

int gpu_claim_step(struct gpu_claim *claim, struct error *error)
{
	int r = advance(claim, error);

	claim->expired = claim->living = NULL;
	if (r < 0)
		leave_queue(claim);
	else
		claim->state = r;
	if (r == CLAIM_WOKEN)
		return r;
	claim->expired = claim->snapshot->expired;
	if (r == CLAIM_GRANTED) {
		report_foreign_use(claim);
	} else if (now_ms() - claim->living_listed_ms >= RECONCILE_INTERVAL_MS) {
		claim->living = claim->snapshot->leases;
		claim->living_listed_ms = now_ms();
	}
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
	if (r < 0)
		return r;
	/* A job may have waited for hours, and unlike a container it holds up no engine. */
	do
		r = gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);
	while (r == -EWOULDBLOCK && record->integration == INTEGRATION_JOB &&
	       process_id_alive(&record->init));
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
	gpu_snapshot_unlock(snapshot);
	queue_load(context->store, &snapshot->arena, true, &snapshot->waiters);
	for (const struct lease *lease = snapshot->expired; lease; lease = lease->next)
		count++;
	return count;
}
