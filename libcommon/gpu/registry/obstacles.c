/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/obstacles.h"

#include "gpu/registry/select.h"
#include "gpu/registry/user_limit.h"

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

/* The list is cut before the advice is. */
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

int text_add_refusal(struct text *text, const struct gpu_snapshot *snapshot,
                     const struct gpu_request *request, const struct person *person)
{
	struct gpu_set candidates, free_gpus = { 0 };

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
	add_obstacles_and_advice(text, snapshot, request, &candidates);
	if (gpu_set_count(&free_gpus) > 0) {
		text_add(text, "; free: ");
		text_add_gpu_ids(text, &snapshot->inventory, &free_gpus, ", ");
	}
	return -EBUSY;
}

void text_add_wait(struct text *text, const struct gpu_snapshot *snapshot, uint64_t number,
                   const struct gpu_request *request, const struct person *person)
{
	unsigned place = 1;

	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next)
		place += waiter->number < number;
	text_addf(text, "waiting at place %u in the queue: ", place);
	text_add_refusal(text, snapshot, request, person);
	text_mark_cut(text);
}
