/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/verdict.h"

#include "gpu/select.h"

#define FOREIGN_NAMED_MAX 3

static bool overlap(const struct gpu_view *view, unsigned a, unsigned b)
{
	return gpus_overlap(&view->inventory.gpus[a], &view->inventory.gpus[b]);
}

/* The states are in order of severity. The most severe cause gives the reason. */
printf_like(4, 5) static void worsen(struct gpu_status *status, enum gpu_state state, uint64_t since_ms,
                                     const char *format, ...)
{
	struct text reason;
	va_list arguments;

	if (state <= status->state)
		return;
	status->state = state;
	status->since_ms = since_ms;
	reason = TEXT(status->reason);
	va_start(arguments, format);
	text_addv(&reason, format, arguments);
	va_end(arguments);
}

static void weigh_lease(struct gpu_status *status, const struct lease *lease, const char *gpu_id)
{
	static const char doing[][40] = {
		[LEASE_STARTING] = ", which is starting",
		[LEASE_STOPPING] = ", which is stopping",
		[LEASE_ORPHANED] = ", which has left processes behind",
		[LEASE_STUCK] = ", which is stuck",
	};
	char buffer[sizeof(status->reason)];
	struct text text = TEXT(buffer);

	if (!streq(lease->gpu, gpu_id))
		text_addf(&text, "%s is ", lease->gpu);
	text_add(&text, lease->mode == GPU_MODE_SHARED ? "shared by " : "in use by ");
	text_add_container(&text, lease->run.id, lease->name);
	text_add(&text, doing[lease->standing]);
	if (!process_id_is_visible(&lease->process))
		text_add(&text, "; " NOT_VISIBLE);
	if (lease->detail[0])
		text_addf(&text, ": %s", lease->detail);
	worsen(status, lease->standing >= LEASE_ORPHANED ? GPU_QUARANTINED : GPU_HELD, lease->since_ms, "%s",
	       buffer);
	status->shareable = lease->mode == GPU_MODE_SHARED && (status->owners == 0 || status->shareable);
	status->stopping = lease->standing >= LEASE_STOPPING && lease->standing != LEASE_STUCK &&
	                   (status->owners == 0 || status->stopping);
	status->owners++;
}

static void add_foreign_holders(struct text *text, const struct gpu_view *view, unsigned gpu)
{
	unsigned count = 0;

	for (unsigned i = 0; i < view->holders->count; i++) {
		const struct holder *holder = &view->holders->list[i];
		bool foreign = false;

		gpu_set_foreach(held, &holder->gpus)
			foreign |= overlap(view, held, gpu) && gpu_view_is_foreign(view, holder, held);
		if (foreign && ++count <= FOREIGN_NAMED_MAX)
			text_addf(text, "%s pid %d (%s)", count == 1 ? "open in foreign" : ",", holder->pid,
			          streq(holder->comm, "?") ? "known only to the driver" : holder->comm);
	}
	if (count > FOREIGN_NAMED_MAX)
		text_addf(text, " and %u more", count - FOREIGN_NAMED_MAX);
}

static void weigh_doubts(const struct gpu_view *view, unsigned gpu, struct gpu_status *status)
{
	char doubts[400], owners[sizeof(status->reason)];
	struct text text = TEXT(doubts);

	add_foreign_holders(&text, view, gpu);
	if (view->holders->failure[0]) {
		text_separate(&text, "; ");
		text_addf(&text, "the scan for holders failed: %s", view->holders->failure);
	}
	if (view->opinions[gpu].doubt[0] && !view->opinions[gpu].lost) {
		text_separate(&text, "; ");
		text_add(&text, view->opinions[gpu].doubt);
	}
	status->doubtful = text.length > 0;
	if (!status->doubtful)
		return;
	if (view->site->rules->foreign_holders == GPU_FOREIGN_QUARANTINE) {
		status->shareable = false;
		/* A GPU with an owner stays that owner's; it is withheld once they have gone. */
		if (status->state == GPU_FREE)
			status->state = GPU_QUARANTINED;
	}
	COPY(owners, status->reason);
	FORMAT(status->reason, "%s%s%s", owners, owners[0] ? "; " : "", doubts);
}

static void weigh_marks(const struct gpu_view *view, unsigned gpu, struct gpu_status *status)
{
	for (const struct disabled_mark *mark = view->marks; mark; mark = mark->next)
		for (unsigned i = 0; i < view->inventory.count; i++) {
			const struct gpu *marked = &view->inventory.gpus[i];

			if (disabled_mark_is_for(mark, marked) && overlap(view, i, gpu))
				worsen(status, GPU_DISABLED, mark->since_ms,
				       "an operator took %s out of use%s%s", i == gpu ? "it" : marked->id,
				       mark->reason[0] ? ": " : "", mark->reason);
		}
}

static void judge_one(struct gpu_view *view, unsigned place)
{
	const struct gpu *gpu = &view->inventory.gpus[place];
	struct gpu_status *status = &view->status[place];
	bool visible = true;

	*status = (struct gpu_status){ .state = GPU_FREE };
	for (const struct lease *lease = view->leases; lease; lease = lease->next)
		if (gpu_view_lease_touches(view, lease, place)) {
			weigh_lease(status, lease, lease->place == place ? lease->gpu : gpu->id);
			visible &= process_id_is_visible(&lease->process);
		}
	if (view->opinions[place].lost)
		worsen(status, GPU_QUARANTINED, 0, "%s", view->opinions[place].doubt);
	/* Where the owner is out of sight, as from a container, the device may be too. */
	if (gpu->missing && visible)
		worsen(status, GPU_QUARANTINED, 0,
		       gpu->unidentified ? "its driver does not answer" : "its device is missing");
	if (gpu->excluded)
		worsen(status, GPU_DISABLED, 0, "the driver excludes it");
	weigh_marks(view, place, status);
	if (view->holders && !gpu->missing && !gpu->excluded)
		weigh_doubts(view, place, status);
}

/* When no request can succeed, no GPU may look free. */
static void withhold_all(struct gpu_view *view, enum gpu_state state, const char *reason)
{
	for (unsigned i = 0; i < view->inventory.count; i++) {
		view->status[i].shareable = false;
		if (view->status[i].state == GPU_FREE)
			worsen(&view->status[i], state, 0, "%s", reason);
	}
}

static void apply_leak_action(struct gpu_view *view)
{
	char reason[160];

	view->all_refused = false;
	if (view->site->rules->leak_action != GPU_LEAK_REFUSE_ALL)
		return;
	for (unsigned i = 0; i < view->inventory.count && !view->all_refused; i++) {
		if (view->status[i].state != GPU_QUARANTINED)
			continue;
		FORMAT(reason, "gpu_leak_action is refuse-all, and %s is quarantined",
		       view->inventory.gpus[i].id);
		withhold_all(view, GPU_QUARANTINED, reason);
		view->all_refused = true;
	}
}

/*
 * A waiter that can be served keeps what it will take. One that cannot keeps all that could serve it, so that
 * a request for many is not starved by requests for few. One that needs a quarantined GPU keeps nothing.
 */
static void keep_for_waiter(struct gpu_view *view, const struct waiter *waiter)
{
	char who[ID_SIZE + 160];
	struct text text = TEXT(who);
	struct gpu_set kept;

	if (!gpu_select(view, &waiter->request, REACH_HELD, &kept))
		return;
	if (!gpu_select(view, &waiter->request, REACH_AVAILABLE, &kept))
		gpu_candidates(view, &waiter->request, &kept);
	text_add_container(&text, waiter->id, waiter->name);
	gpu_set_foreach(gpu, &kept)
		for (unsigned i = 0; i < view->inventory.count; i++) {
			if (!overlap(view, i, gpu))
				continue;
			view->status[i].promised = true;
			worsen(&view->status[i], GPU_HELD, waiter->since_ms, "kept for %s, which is waiting",
			       who);
		}
}

void gpu_judge(struct gpu_view *view, uint64_t ticket)
{
	for (unsigned i = 0; i < view->inventory.count; i++)
		judge_one(view, i);
	apply_leak_action(view);
	if (view->site->veto)
		withhold_all(view, GPU_DISABLED, view->site->veto);
	for (const struct waiter *waiter = view->waiters; waiter && waiter->number < ticket;
	     waiter = waiter->next)
		keep_for_waiter(view, waiter);
}
