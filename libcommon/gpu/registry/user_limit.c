/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/user_limit.h"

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
