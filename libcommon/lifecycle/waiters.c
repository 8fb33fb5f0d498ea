/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/waiters.h"

#include "store/lookup.h"
#include "sys/clock.h"

/* It may be in the middle of a look at the GPUs. */
#define LEAVE_LIMIT_MS (20 * SECOND_MS)

void waiter_as_record(const struct waiter *waiter, struct record *ret)
{
	record_clear(ret);
	COPY(ret->run.id, waiter->id);
	COPY(ret->name, waiter->name);
	ret->integration = waiter->integration;
	ret->person = waiter->person;
	ret->steps[ret->step_count++] = (struct step){ STEP_START, waiter->since_ms };
}

const struct waiter *waiter_find(const struct store *store, struct arena *arena, const char *wanted)
{
	cleanup_record struct record *record = record_new();
	const struct waiter *found = NULL;
	struct waiter *waiter = NULL;
	enum match best = MATCH_NONE;

	for (queue_load(store, arena, false, &waiter); record && wanted[0] && waiter; waiter = waiter->next) {
		enum match match;

		waiter_as_record(waiter, record);
		match = match_record(record, wanted);
		if (match >= best)
			found = match > best ? waiter : NULL;
		best = MAX(best, match);
	}
	/* A container that runs comes first, and so does one that has ended if the name fits it better. */
	if (found && find_container(store, wanted, record, NULL) == 0 &&
	    match_record(record, wanted) + (record->state != STATE_EXITED) > best)
		return NULL;
	return found;
}

int waiter_cancel(const struct store *store, const struct waiter *waiter)
{
	cleanup_close int entry = queue_cancel(store, waiter);

	if (entry < 0)
		return entry;
	/* A waiter keeps its entry locked to the last. */
	return file_lock(entry, now_ms() + LEAVE_LIMIT_MS);
}
