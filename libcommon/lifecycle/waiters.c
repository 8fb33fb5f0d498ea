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

int waiter_find(const struct store *store, struct arena *arena, const char *wanted, bool to_cancel,
                const struct waiter **ret, struct error *error)
{
	cleanup_record struct record *record = record_new();
	const struct waiter *found = NULL;
	const char *prefixed = NULL;
	struct waiter *waiter = NULL;
	enum match best = MATCH_NONE, match;
	int r;

	for (queue_load(store, arena, false, &waiter); record && wanted[0] && waiter; waiter = waiter->next) {
		waiter_as_record(waiter, record);
		match = match_record(record, wanted);
		if (match == MATCH_SHORT_PREFIX && waiter->integration != INTEGRATION_JOB)
			prefixed = waiter->id;
		if (match >= best)
			found = match > best ? waiter : NULL;
		best = MAX(best, match);
	}
	if (!found)
		return -ENOENT;
	r = best == MATCH_JOB_NAME ? find_running(store, wanted, record, NULL) : -ENOENT;
	if (r == -ENOENT && !(best == MATCH_JOB_NAME && to_cancel))
		r = find_container(store, wanted, record, NULL);
	match = r == 0 || (r == -ENOTUNIQ && best == MATCH_JOB_NAME) ? match_record(record, wanted)
	                                                             : MATCH_NONE;
	/* A container that runs comes first, and so does one that has ended if the name fits it better. */
	if (match > best || (match == best && record->state != STATE_EXITED))
		return -ENOENT;
	if (match == MATCH_SHORT_PREFIX && record->state != STATE_EXITED &&
	    record->integration != INTEGRATION_JOB)
		prefixed = record->run.id;
	if (best == MATCH_JOB_NAME && prefixed)
		return fail_job_or_container(wanted, found->id, prefixed, error);
	*ret = found;
	return 0;
}

int waiter_cancel(const struct store *store, const struct waiter *waiter)
{
	cleanup_close int entry = queue_cancel(store, waiter);

	if (entry < 0)
		return entry;
	/* A waiter keeps its entry locked to the last. */
	return file_lock(entry, now_ms() + LEAVE_LIMIT_MS);
}
