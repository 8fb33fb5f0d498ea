/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/status.h"

#include "gpu/registry/order.h"
#include "gpu/registry/select.h"

#define FOREIGN_NAMED_MAX 3
/* The line of a wait names this many GPUs. `quietus gpu list` has the rest. */
#define WAIT_OBSTACLES_MAX 2

/* The states are in order of severity, and the most severe cause gives the reason. True if this one does. */
printf_like(4, 5) static bool worsen(struct gpu_status *status, enum gpu_state state, uint64_t since_ms,
                                     const char *format, ...)
{
	struct text reason;

	if (state <= status->state)
		return false;
	status->state = state;
	status->since_ms = since_ms;
	status->described = NULL;
	reason = TEXT(status->reason);
	text_add_varargs(&reason, format);
	return true;
}

static const char owner_conditions[][32] = {
	[LEASE_STARTING] = "starting",
	[LEASE_STOPPING] = "stopping",
	[LEASE_ORPHANED] = "has left processes behind",
	[LEASE_STUCK] = "stuck",
};

static void add_owner_condition(struct text *text, const struct lease *lease)
{
	text_add(text, owner_conditions[lease->state]);
	if (!process_id_is_visible(&lease->process)) {
		text_separate(text, "; ");
		text_add(text, NOT_VISIBLE);
	}
	if (lease->detail[0]) {
		text_separate(text, ": ");
		text_add(text, lease->detail);
	}
}

static void apply_lease(struct gpu_status *status, const struct lease *lease, unsigned place)
{
	enum gpu_state state = lease->state >= LEASE_ORPHANED ? GPU_QUARANTINED : GPU_HELD;
	char buffer[sizeof(status->reason)];
	struct text text = TEXT(buffer);

	if (lease->place != place)
		text_addf(&text, "%s is ", lease->gpu);
	text_add(&text, lease->mode == GPU_MODE_SHARED ? "shared by " : "in use by ");
	text_add_owner(&text, lease->run.id, lease->name, &lease->person);
	if (owner_conditions[lease->state][0])
		text_add(&text, lease->state == LEASE_ORPHANED ? ", which " : ", which is ");
	add_owner_condition(&text, lease);
	if (worsen(status, state, lease->since_ms, "%s", buffer) && lease->place == place)
		status->described = lease;
	status->shareable = lease->mode == GPU_MODE_SHARED && (status->owners == 0 || status->shareable);
	status->stopping = lease->state >= LEASE_STOPPING && lease->state != LEASE_STUCK &&
	                   (status->owners == 0 || status->stopping);
	status->owners++;
}

static bool driver_lists_compute(const struct gpu_snapshot *snapshot, unsigned gpu)
{
	return snapshot->health[gpu].lists_compute ||
	       (snapshot->inventory.gpus[gpu].kfd_id && snapshot->holders->kfd_listed);
}

struct foreign_use {
	enum gpu_doubt doubt; /* none if the holder is not foreign to the GPU */
	bool busy;
};

static struct foreign_use foreign_use_of(const struct gpu_snapshot *snapshot, const struct holder *holder,
                                         unsigned gpu)
{
	struct foreign_use use = { DOUBT_NONE };

	gpu_set_foreach(held, &holder->gpus) {
		if (!gpu_snapshot_overlap(snapshot, held, gpu) ||
		    !gpu_snapshot_is_foreign(snapshot, holder, held))
			continue;
		use.doubt = MAX(use.doubt, holder->works_on.has[held] ? DOUBT_JOB : DOUBT_OPEN);
		use.busy |= holder->computes_on.has[held] || !driver_lists_compute(snapshot, held);
	}
	return use;
}

/* On a busy GPU it names only those that make it so, since they are what a waiter waits for. */
static void add_foreign_holders(struct text *text, const struct gpu_snapshot *snapshot, unsigned gpu,
                                struct gpu_status *status)
{
	const struct holders *holders = snapshot->holders;
	unsigned count = 0;

	for (unsigned i = 0; i < holders->count; i++) {
		struct foreign_use use = foreign_use_of(snapshot, &holders->list[i], gpu);

		status->doubt = MAX(status->doubt, use.doubt);
		status->busy |= use.busy;
		status->foreign_holders += use.doubt != DOUBT_NONE;
	}
	for (unsigned i = 0; status->foreign_holders > 0 && i < holders->count; i++) {
		const struct holder *holder = &holders->list[i];
		struct foreign_use use = foreign_use_of(snapshot, holder, gpu);

		if (use.doubt && use.busy == status->busy && ++count <= FOREIGN_NAMED_MAX)
			text_addf(text, "%s pid %d (%s)%s%s", count == 1 ? "open in foreign" : ",",
			          holder->pid,
			          streq(holder->comm, "?") ? "known only to the driver" : holder->comm,
			          holder->user[0] ? " of " : "", holder->user);
	}
	if (count > FOREIGN_NAMED_MAX)
		text_addf(text, " and %u more", count - FOREIGN_NAMED_MAX);
}

static void add_warnings(const struct gpu_snapshot *snapshot, unsigned gpu, struct gpu_status *status)
{
	const struct gpu_health *health = &snapshot->health[gpu];
	enum gpu_foreign policy = snapshot->context->settings->foreign_holders;
	char owners[sizeof(status->reason)];
	struct text text = TEXT(status->warnings);

	add_foreign_holders(&text, snapshot, gpu, status);
	if (snapshot->holders->failure[0]) {
		text_separate(&text, "; ");
		text_addf(&text, "the scan for holders failed: %s", snapshot->holders->failure);
	}
	if (health->warning[0]) {
		text_separate(&text, "; ");
		text_add(&text, health->warning);
	}
	if (text.length == 0)
		return;
	status->doubt = MAX(status->doubt, health->holds_memory ? DOUBT_MEMORY : DOUBT_UNEXAMINED);
	status->unexamined = snapshot->holders->failure[0] || (health->warning[0] && !health->holds_memory);
	status->avoided = status->busy && policy == GPU_FOREIGN_AVOID;
	if (status->avoided && status->state == GPU_FREE)
		status->state = GPU_HELD;
	if (policy == GPU_FOREIGN_QUARANTINE) {
		status->shareable = false;
		/* A GPU with an owner stays that owner's; it is withheld once they have gone. */
		if (status->state == GPU_FREE)
			status->state = GPU_QUARANTINED;
	}
	COPY(owners, status->reason);
	FORMAT(status->reason, "%s%s%s", owners, owners[0] ? "; " : "", status->warnings);
}

static void apply_marks(const struct gpu_snapshot *snapshot, unsigned gpu, struct gpu_status *status)
{
	for (const struct disabled_mark *mark = snapshot->marks; mark; mark = mark->next)
		for (unsigned i = 0; i < snapshot->inventory.count; i++) {
			const struct gpu *marked = &snapshot->inventory.gpus[i];

			if (disabled_mark_is_for(mark, marked) && gpu_snapshot_overlap(snapshot, i, gpu))
				worsen(status, GPU_DISABLED, mark->since_ms,
				       "an operator took %s out of use%s%s", i == gpu ? "it" : marked->id,
				       mark->reason[0] ? ": " : "", mark->reason);
		}
}

static void update_one(struct gpu_snapshot *snapshot, unsigned place)
{
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	struct gpu_status *status = &snapshot->status[place];
	bool visible = true;

	*status = (struct gpu_status){ .state = GPU_FREE };
	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (gpu_snapshot_overlap(snapshot, lease->place, place)) {
			apply_lease(status, lease, place);
			visible &= process_id_is_visible(&lease->process);
		}
	if (snapshot->health[place].fault[0])
		worsen(status, GPU_QUARANTINED, 0, "%s", snapshot->health[place].fault);
	/* Where the owner cannot be seen, as from a container, its device may not be either. */
	if (gpu->missing && visible)
		worsen(status, GPU_QUARANTINED, 0,
		       gpu->unidentified ? "its driver does not answer" : "its device is missing");
	if (gpu->excluded)
		worsen(status, GPU_DISABLED, 0, "the driver excludes it");
	if (gpu->lacks_slices)
		worsen(status, GPU_DISABLED, 0, "it is in MIG mode and has no slices");
	apply_marks(snapshot, place, status);
	if (snapshot->holders && !gpu->missing && !gpu->excluded)
		add_warnings(snapshot, place, status);
}

/* When no request can succeed, no GPU may look free. */
static void withhold_all(struct gpu_snapshot *snapshot, enum gpu_state state, const char *reason)
{
	for (unsigned i = 0; i < snapshot->inventory.count; i++) {
		struct gpu_status *status = &snapshot->status[i];

		status->shareable = false;
		if (status->state <= GPU_HELD && status->owners == 0)
			worsen(status, state, 0, "%s", reason);
	}
}

static void apply_leak_action(struct gpu_snapshot *snapshot)
{
	char reason[160];

	snapshot->all_refused = false;
	if (snapshot->context->settings->leak_action != GPU_LEAK_REFUSE_ALL)
		return;
	for (unsigned i = 0; i < snapshot->inventory.count && !snapshot->all_refused; i++) {
		if (snapshot->status[i].state != GPU_QUARANTINED)
			continue;
		FORMAT(reason, "gpu_leak_action is refuse-all, and %s is quarantined",
		       snapshot->inventory.gpus[i].id);
		withhold_all(snapshot, GPU_QUARANTINED, reason);
		snapshot->all_refused = true;
	}
}

static void describe_reservation(struct gpu_status *status)
{
	char who[OWNER_LABEL_SIZE];
	struct text text = TEXT(who);

	text_add_owner(&text, status->kept_for->id, status->kept_for->name, &status->kept_for->person);
	worsen(status, GPU_HELD, status->kept_for->since_ms, "kept for %s, which is waiting", who);
}

void gpu_status_update(struct gpu_snapshot *snapshot, uint64_t queue_number)
{
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		update_one(snapshot, i);
	apply_leak_action(snapshot);
	if (snapshot->context->refusal)
		withhold_all(snapshot, GPU_DISABLED, snapshot->context->refusal);
	order_reserve(snapshot, queue_number);
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		if (snapshot->status[i].reserved)
			describe_reservation(&snapshot->status[i]);
}

int gpu_inspect(const struct gpu_context *context, enum gpu_depth depth, struct gpu_snapshot **ret,
                struct error *error)
{
	int r = gpu_snapshot_new(context, depth, ret, error);

	if (r == 0)
		r = gpu_snapshot_read(*ret, error);
	if (r == 0)
		gpu_status_update(*ret, UINT64_MAX);
	return r;
}

void text_add_gpu_note(struct text *text, const struct gpu_status *status, const struct lease *owner)
{
	if (!owner || owner != status->described) {
		text_add(text, status->reason);
		return;
	}
	add_owner_condition(text, owner);
	if (status->warnings[0]) {
		text_separate(text, "; ");
		text_add(text, status->warnings);
	}
	if (text->length == 0 && owner->mode == GPU_MODE_SHARED)
		text_add(text, "shared");
}

void text_add_obstacles(struct text *text, const struct gpu_snapshot *snapshot,
                        const struct gpu_request *request, const struct gpu_set *gpus)
{
	const char *separator = "";

	gpu_set_foreach(i, gpus) {
		const struct gpu_status *status = &snapshot->status[i];

		if (gpu_availability(status, request) == AVAILABLE_NOW)
			continue;
		text_addf(text, "%sGPU %s is %s: %s", separator, snapshot->inventory.gpus[i].id,
		          CHOICE_NAME(GPU_STATE_NAMES, status->state), status->reason);
		if (status->reserved && status->owners > 0)
			text_add(text, ", and another is waiting for it");
		separator = "; ";
	}
}

static void add_shortage(struct text *text, const struct gpu_snapshot *snapshot,
                         const struct gpu_request *request, const struct gpu_set *candidates)
{
	if (request->count == 0) {
		text_addf(text, "one of the GPUs %s has disappeared", request->ids);
		return;
	}
	text_addf(text, "%d GPU%s asked for, but this host has %u%s", request->count,
	          plural((uint64_t)request->count), gpu_set_count(candidates),
	          gpu_set_count(candidates) ? ": " : "");
	text_add_gpu_ids(text, &snapshot->inventory, candidates, ", ");
}

/* If the message is too long, the list is truncated and the advice stays. */
static void add_obstacles_and_advice(struct text *text, const struct gpu_snapshot *snapshot,
                                     const struct gpu_request *request, const struct gpu_set *candidates)
{
	char buffer[sizeof(struct error) - 224];
	struct text obstacles = TEXT(buffer);
	bool busy = false;

	gpu_set_foreach(i, candidates)
		busy |= gpu_availability(&snapshot->status[i], request) == UNAVAILABLE_BUSY;
	text_add_obstacles(busy ? &obstacles : text, snapshot, request, candidates);
	text_mark_cut(&obstacles);
	if (busy)
		text_addf(text,
		          "%s; if a foreign process does no work on a GPU, list its program in "
		          "gpu_ignore_holder",
		          buffer);
}

/* Leaves `most` that are in the way, first those that no ending run will free. Returns how many more are. */
static unsigned keep_worst(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                           unsigned most, struct gpu_set *gpus)
{
	unsigned count = 0;

	for (enum gpu_availability level = UNAVAILABLE_DISABLED; level > AVAILABLE_NOW; level--)
		gpu_set_foreach(i, gpus)
			if (gpu_availability(&snapshot->status[i], request) == level && ++count > most)
				gpus->has[i] = false;
	return count - MIN(count, most);
}

static int add_refusal(struct text *text, const struct gpu_snapshot *snapshot,
                       const struct gpu_request *request, const struct person *person, unsigned most_named)
{
	struct gpu_set candidates, free_gpus = { 0 };
	unsigned unnamed;

	if (!gpu_candidates(request, &snapshot->inventory, &candidates)) {
		add_shortage(text, snapshot, request, &candidates);
		return -ENODEV;
	}
	if (user_allowance(snapshot, person, request) != ALLOWED_NOW) {
		text_add_user_limit(text, snapshot, person, request);
		return -EBUSY;
	}
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		if (snapshot->status[i].state == GPU_FREE && (request->count == 0 || candidates.has[i]))
			free_gpus.has[i] = true;
	if (request->count > 0)
		text_addf(text, "%d GPU%s asked for, but %u of %u free: ", request->count,
		          plural((uint64_t)request->count), gpu_set_count(&free_gpus),
		          gpu_set_count(&candidates));
	unnamed = keep_worst(snapshot, request, most_named, &candidates);
	add_obstacles_and_advice(text, snapshot, request, &candidates);
	if (unnamed > 0)
		text_addf(text, "; and %u more", unnamed);
	if (gpu_set_count(&free_gpus) > 0) {
		text_add(text, "; free: ");
		text_add_gpu_ids(text, &snapshot->inventory, &free_gpus, ", ");
	}
	return -EBUSY;
}

int text_add_refusal(struct text *text, const struct gpu_snapshot *snapshot,
                     const struct gpu_request *request, const struct person *person)
{
	return add_refusal(text, snapshot, request, person, GPUS_MAX);
}

void text_add_wait(struct text *text, const struct gpu_snapshot *snapshot, uint64_t number,
                   const struct gpu_request *request, const struct person *person)
{
	const struct waiter *waiter = snapshot->waiters;

	while (waiter && waiter->number != number)
		waiter = waiter->next;
	text_addf(text, "waiting at place %u in the queue: ", waiter ? order_place(snapshot, waiter) : 1);
	if (waiter && waiter->state == WAITER_SUSPENDED)
		text_add(text, "it is suspended, and gets no GPU until it is resumed");
	else
		add_refusal(text, snapshot, request, person, WAIT_OBSTACLES_MAX);
	text_mark_cut(text);
}
