/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/select.h"

#include <limits.h>

enum gpu_availability gpu_availability(const struct gpu_status *status, const struct gpu_request *request)
{
	bool leases_allow = status->owners == 0 || (status->shareable && request->mode == GPU_MODE_SHARED);

	if (status->state == GPU_FREE)
		return status->reserved ? UNAVAILABLE_HELD : AVAILABLE_NOW;
	if (status->state == GPU_DISABLED)
		return UNAVAILABLE_DISABLED;
	if (status->state == GPU_HELD && leases_allow && !status->reserved)
		return status->avoided && gpu_request_avoids_busy(request) ? UNAVAILABLE_BUSY : AVAILABLE_NOW;
	if (status->stopping && !status->reserved)
		return AVAILABLE_SOON;
	return status->state == GPU_HELD ? UNAVAILABLE_HELD : UNAVAILABLE_QUARANTINED;
}

/* A free GPU is best, then the one that something else is least likely to be using, then the least shared. */
static uint64_t cost_of(const struct gpu_status *status, const struct gpu_request *request)
{
	return (uint64_t)gpu_availability(status, request) << 48 | (uint64_t)status->doubt << 40 |
	       (uint64_t)status->foreign_holders << 24 | status->owners;
}

/* Returns the total cost of the cheapest GPUs that fill the request, or UINT64_MAX if there are too few. */
static uint64_t pick_cheapest(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                              struct gpu_set from, struct gpu_set *ret)
{
	uint64_t total = 0;

	*ret = (struct gpu_set){ 0 };
	for (int32_t n = 0; n < request->count; n++) {
		uint64_t least = UINT64_MAX;
		unsigned best = 0;

		gpu_set_foreach(i, &from)
			if (cost_of(&snapshot->status[i], request) < least) {
				least = cost_of(&snapshot->status[i], request);
				best = i;
			}
		if (least == UINT64_MAX)
			return least;
		from.has[best] = false;
		ret->has[best] = true;
		total += least;
	}
	return total;
}

static struct gpu_set neighbours_of(const struct gpu_snapshot *snapshot, const struct gpu_set *among,
                                    unsigned gpu, bool same_node)
{
	const struct gpu *gpus = snapshot->inventory.gpus;
	struct gpu_set neighbours = { 0 };

	gpu_set_foreach(i, among)
		if (gpus[i].vendor == gpus[gpu].vendor &&
		    (!same_node || gpus[i].numa_node == gpus[gpu].numa_node))
			neighbours.has[i] = true;
	return neighbours;
}

/*
 * Of the picks that cost least, one on a single NUMA node, or else from a single vendor. The smallest group
 * that will do is taken, which leaves the larger ones for larger requests.
 */
static bool pick(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                 const struct gpu_set *usable, struct gpu_set *ret)
{
	uint64_t least = pick_cheapest(snapshot, request, *usable, ret);
	unsigned smallest = UINT_MAX;

	if (least == UINT64_MAX)
		return false;
	for (int same_node = 1; same_node >= 0 && smallest == UINT_MAX; same_node--)
		gpu_set_foreach(i, usable) {
			struct gpu_set group = neighbours_of(snapshot, usable, i, same_node), picked;

			if (gpu_set_next(&group, 0) != i || gpu_set_count(&group) >= smallest ||
			    pick_cheapest(snapshot, request, group, &picked) != least)
				continue;
			smallest = gpu_set_count(&group);
			*ret = picked;
		}
	return true;
}

/* A job that does not say which vendor it needs most likely needs CUDA. */
static bool pick_nvidia_first(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                              const struct gpu_set *usable, struct gpu_set *ret)
{
	struct gpu_set nvidia = { 0 };

	gpu_set_foreach(i, usable)
		nvidia.has[i] = snapshot->inventory.gpus[i].vendor == GPU_VENDOR_NVIDIA;
	return pick(snapshot, request, &nvidia, ret) || pick(snapshot, request, usable, ret);
}

bool gpu_select(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                enum gpu_availability worst, struct gpu_set *ret)
{
	struct gpu_set candidates, usable = { 0 };

	if (!gpu_candidates(request, &snapshot->inventory, &candidates))
		return false;
	gpu_set_foreach(i, &candidates)
		if (gpu_availability(&snapshot->status[i], request) <= worst)
			usable.has[i] = true;
	if (request->count > 0)
		return pick_nvidia_first(snapshot, request, &usable, ret);
	*ret = usable;
	return gpu_set_count(&usable) == gpu_set_count(&candidates);
}

/* A GPU counts once, however many of the person's leases are on it. */
static struct gpu_set held_by(const struct gpu_snapshot *snapshot, const struct person *person,
                              bool stopping_too)
{
	struct gpu_set held = { 0 };

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (is_same_person(&lease->person, person) &&
		    (stopping_too || lease->state != LEASE_STOPPING))
			held.has[lease->place] = true;
	return held;
}

/* How many the person would hold after the grant, at most. */
static uint64_t total_with(const struct gpu_snapshot *snapshot, struct gpu_set held,
                           const struct gpu_request *request)
{
	struct gpu_set named;

	inventory_parse_ids(&snapshot->inventory, request->ids, &named);
	gpu_set_foreach(i, &named)
		held.has[i] = true;
	return gpu_set_count(&held) + (uint64_t)request->count;
}

enum user_allowance user_allowance(const struct gpu_snapshot *snapshot, const struct person *person,
                                   const struct gpu_request *request)
{
	uint64_t limit = snapshot->context->settings->user_limit;

	if (limit == 0 || !person->name[0] ||
	    total_with(snapshot, held_by(snapshot, person, true), request) <= limit)
		return ALLOWED_NOW;
	if (total_with(snapshot, held_by(snapshot, person, false), request) <= limit)
		return ALLOWED_SOON;
	return total_with(snapshot, (struct gpu_set){ 0 }, request) <= limit ? ALLOWED_LATER : ALLOWED_NEVER;
}

void text_add_user_limit(struct text *text, const struct gpu_snapshot *snapshot, const struct person *person,
                         const struct gpu_request *request)
{
	const struct gpu_set held = held_by(snapshot, person, true);

	text_addf(text, "gpu_user_limit is %u, and %s ", (unsigned)snapshot->context->settings->user_limit,
	          person->name);
	if (user_allowance(snapshot, person, request) == ALLOWED_NEVER) {
		text_addf(text, "asks for %u",
		          (unsigned)total_with(snapshot, (struct gpu_set){ 0 }, request));
		return;
	}
	text_add(text, "has ");
	text_add_gpu_ids(text, &snapshot->inventory, &held, ", ");
	text_add(text, " already");
}
