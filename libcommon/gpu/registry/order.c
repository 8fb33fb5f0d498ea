/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/order.h"

#include "gpu/registry/select.h"

/* Any further people share the last line. */
#define LINES_MAX 512

/* One person's waiters. */
struct line {
	const struct person *person;
	struct waiter *next;             /* the first that has not been considered, or NULL */
	unsigned held, promised;         /* GPUs: those it has, and those that its waiters can take now */
	uint64_t served_ms;              /* later than any real time once GPUs are promised */
	bool has_unserved;               /* so later ones may not backfill */
	const struct waiter *over_limit; /* the first that waits for gpu_user_limit */
};

struct order {
	struct gpu_snapshot *snapshot;
	uint64_t promises;
	unsigned line_count;
	struct line lines[LINES_MAX];
	struct reservation {
		const struct waiter *waiter;
		bool lendable;
	} kept[GPUS_MAX];
};

/* Containers without an owner count as one person. */
static bool share_a_line(const struct person *a, const struct person *b)
{
	return is_same_person(a, b) || (!a->name[0] && !b->name[0]);
}

static struct gpu_set held_by(const struct gpu_snapshot *snapshot, const struct person *person)
{
	struct gpu_set held = { 0 };

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		held.has[lease->place] |= share_a_line(&lease->person, person);
	return held;
}

static struct line *line_of(struct order *order, const struct person *person)
{
	struct line *line = order->lines;

	while (line < &order->lines[LINES_MAX - 1] && line->person && !share_a_line(line->person, person))
		line++;
	return line;
}

static void order_begin(struct order *order, const struct gpu_snapshot *snapshot)
{
	for (struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next) {
		struct line *line = line_of(order, &waiter->person);
		struct gpu_set held;

		if (line->person)
			continue;
		held = held_by(snapshot, &waiter->person);
		*line = (struct line){ &waiter->person, waiter, gpu_set_count(&held),
			               .served_ms = waiter->served_ms };
		order->line_count++;
	}
}

static void line_advance(struct order *order, struct line *line)
{
	bool is_last = line == &order->lines[LINES_MAX - 1];

	do
		line->next = line->next->next;
	while (line->next && !(is_last ? line_of(order, &line->next->person) == line
	                               : share_a_line(line->person, &line->next->person)));
}

static unsigned share_of(const struct line *line)
{
	return line->held + line->promised;
}

static bool wins_tie(const struct line *a, const struct line *b)
{
	return a->served_ms != b->served_ms ? a->served_ms < b->served_ms : a->next->number < b->next->number;
}

static bool goes_before(const struct line *a, const struct line *b)
{
	return share_of(a) != share_of(b) ? share_of(a) < share_of(b) : wins_tie(a, b);
}

/* Somebody who has come since, and holds fewer, need not wait for that. But only once. */
static bool may_pass(const struct line *line, const struct line *keeper)
{
	uint64_t since_ms = keeper->next->keeping_since_ms;

	return share_of(line) < share_of(keeper) && line->next->since_ms > since_ms &&
	       line->served_ms < since_ms;
}

static struct line *next_line(struct order *order)
{
	struct line *end = order->lines + order->line_count, *keeper = NULL, *best;

	for (struct line *line = order->lines; line < end; line++)
		if (line->next && line->next->keeping_since_ms &&
		    (!keeper || line->next->keeping_since_ms < keeper->next->keeping_since_ms))
			keeper = line;
	best = keeper;
	for (struct line *line = order->lines; line < end; line++)
		if (line->next && (!keeper || may_pass(line, keeper)) && (!best || goes_before(line, best)))
			best = line;
	return best;
}

static bool is_short(uint64_t run_ms)
{
	return run_ms > 0 && run_ms <= BACKFILL_LIMIT_MS;
}

/* Marks the GPUs that the line's next waiter may not take. Without a line, all that are kept. */
static void show_reservations(const struct order *order, const struct line *line)
{
	bool backfills = line && !line->has_unserved && is_short(line->next->run_ms);

	for (unsigned i = 0; i < order->snapshot->inventory.count; i++) {
		struct gpu_status *status = &order->snapshot->status[i];

		status->kept_for = backfills && order->kept[i].lendable ? NULL : order->kept[i].waiter;
		if (line && !status->kept_for)
			status->kept_for = line->over_limit;
		status->reserved = status->kept_for != NULL;
	}
}

static unsigned wanted_count(const struct gpu_request *request, const struct gpu_set *candidates)
{
	return request->count > 0 ? (unsigned)request->count : gpu_set_count(candidates);
}

/* Whether the request cannot be served while those GPUs are taken. */
static bool needs_some_of(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                          const struct gpu_set *taken)
{
	struct gpu_set candidates;
	unsigned wanted;

	gpu_candidates(request, &snapshot->inventory, &candidates);
	wanted = wanted_count(request, &candidates);
	gpu_set_foreach(i, &candidates)
		gpu_set_foreach(other, taken)
			if (gpu_snapshot_overlap(snapshot, i, other))
				candidates.has[i] = false;
	return gpu_set_count(&candidates) < wanted;
}

/*
 * A holder can end long before its time limit, so only a short job is sure to cost the waiter little. And
 * short jobs that came after it must not be all that is in its way, or they could follow each other for ever.
 */
static bool can_lend(const struct gpu_snapshot *snapshot, const struct waiter *waiter)
{
	struct gpu_set lasting = { 0 };

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (lease->state != LEASE_STOPPING &&
		    (lease->mode == GPU_MODE_EXCLUSIVE || waiter->request.mode == GPU_MODE_EXCLUSIVE) &&
		    (lease->since_ms <= waiter->since_ms || !is_short(lease->time_limit.length_ms)))
			lasting.has[lease->place] = true;
	return needs_some_of(snapshot, &waiter->request, &lasting);
}

/* Returns whether one of them could be used now, and no earlier waiter has any. */
static bool keep(struct order *order, const struct waiter *waiter, const struct gpu_set *gpus, bool lendable)
{
	const struct gpu_snapshot *snapshot = order->snapshot;
	bool idle = false, first = true;

	gpu_set_foreach(gpu, gpus)
		for (unsigned i = 0; i < snapshot->inventory.count; i++) {
			enum gpu_availability availability =
				gpu_availability(&snapshot->status[i], &waiter->request);

			if (!gpu_snapshot_overlap(snapshot, i, gpu) || availability == UNAVAILABLE_BUSY)
				continue;
			if (!order->kept[i].waiter)
				order->kept[i] = (struct reservation){ waiter, lendable };
			idle |= i == gpu && availability == AVAILABLE_NOW;
			first &= order->kept[i].waiter == waiter;
		}
	return idle && first;
}

static void promise(struct order *order, struct line *line, const struct gpu_set *gpus)
{
	gpu_set_foreach(i, gpus)
		order->kept[i].waiter = NULL; /* it may be a loan */
	keep(order, line->next, gpus, false);
	line->promised += gpu_set_count(gpus);
	line->served_ms = INT64_MAX + order->promises++;
}

/* What its earlier waiters are about to take counts too, or a later one could get there first. */
static bool is_over_limit(const struct order *order, const struct line *line, const struct gpu_set *gpus)
{
	uint64_t limit = order->snapshot->context->settings->user_limit;

	if (line->promised > 0 && limit > 0 && line->person->name[0])
		return share_of(line) + gpu_set_count(gpus) > limit;
	return user_allowance(order->snapshot, &line->next->person, &line->next->request) == ALLOWED_LATER;
}

/*
 * A waiter that can be served reserves what it will take. One that cannot reserves all its candidates, so
 * that small requests do not starve a large one. One that needs a quarantined or busy GPU reserves nothing,
 * since that wait may never end, and one at gpu_user_limit holds up only its own person.
 */
static enum waiter_turn consider(struct order *order, struct line *line)
{
	const struct gpu_snapshot *snapshot = order->snapshot;
	const struct waiter *waiter = line->next;
	struct gpu_set gpus, own;

	if (waiter->state == WAITER_SUSPENDED || line->over_limit ||
	    user_allowance(snapshot, &waiter->person, &waiter->request) == ALLOWED_NEVER ||
	    !gpu_select(snapshot, &waiter->request, UNAVAILABLE_HELD, &gpus))
		return TURN_LATER;
	if (is_over_limit(order, line, &gpus)) {
		line->over_limit = waiter;
		return TURN_LATER;
	}
	if (gpu_select(snapshot, &waiter->request, AVAILABLE_NOW, &gpus)) {
		promise(order, line, &gpus);
		return TURN_NOW;
	}
	line->has_unserved = true;
	gpu_candidates(&waiter->request, &snapshot->inventory, &gpus);
	own = held_by(snapshot, &waiter->person);
	/* One that waits for its own person's runs has no claim to stay first. */
	return keep(order, waiter, &gpus, can_lend(snapshot, waiter)) &&
	                       !needs_some_of(snapshot, &waiter->request, &own)
	               ? TURN_KEEPING
	               : TURN_LATER;
}

void order_reserve(struct gpu_snapshot *snapshot, uint64_t number)
{
	struct order order = { snapshot };
	const struct waiter *seen[GPUS_MAX] = {};
	bool found = number == 0;

	order_begin(&order, snapshot);
	for (struct line *line; (line = next_line(&order)); line_advance(&order, line)) {
		show_reservations(&order, line);
		for (unsigned i = 0; line->next->number == number && i < snapshot->inventory.count; i++)
			seen[i] = snapshot->status[i].kept_for;
		found |= line->next->number == number;
		line->next->turn = consider(&order, line);
	}
	show_reservations(&order, NULL);
	for (unsigned i = 0; found && i < snapshot->inventory.count; i++) {
		snapshot->status[i].kept_for = seen[i];
		snapshot->status[i].reserved = seen[i] != NULL;
	}
}

static unsigned count_waiters(const struct gpu_snapshot *snapshot, const struct person *person,
                              uint64_t before_number)
{
	unsigned count = 0;

	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next)
		if (waiter->number < before_number && waiter->state != WAITER_SUSPENDED &&
		    share_a_line(&waiter->person, person))
			count += 1 + waiter->followers;
	return count;
}

unsigned order_place(const struct gpu_snapshot *snapshot, const struct waiter *waiter)
{
	unsigned earlier = count_waiters(snapshot, &waiter->person, waiter->number), place = 1 + earlier;
	struct order order = {};
	const struct line *own;

	order_begin(&order, snapshot);
	own = line_of(&order, &waiter->person);
	for (const struct line *line = order.lines; own->person && line < order.lines + order.line_count;
	     line++) {
		unsigned level = own->held + earlier + wins_tie(line, own);

		if (line != own)
			place += MIN(level - MIN(level, line->held),
			             count_waiters(snapshot, line->person, UINT64_MAX));
	}
	return place;
}
