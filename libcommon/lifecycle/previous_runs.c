/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/previous_runs.h"

#include "cgroup/ownership.h"
#include "lifecycle/reconcile.h"
#include "store/cgroup_owner.h"
#include "store/live.h"
#include "store/liveness.h"
#include "sys/clock.h"

#define CLEAN_UP_WAIT_MS (2 * SECOND_MS)

struct init_search {
	const struct store *store;
	const struct process_id *init;
};

static int has_init(const struct run *run, void *context)
{
	const struct init_search *search = context;
	cleanup_record struct record *record = record_new();

	return record && live_load(search->store, run, record) == 0 &&
	       process_id_equal(&record->init, search->init) && !boot_is_earlier(record->boot_id);
}

bool previous_runs_have_init(const struct host *host, const char *id, const struct process_id *init)
{
	return live_each(&host->store, id, has_init, &(struct init_search){ &host->store, init }) > 0;
}

struct new_run {
	struct host *host;
	const struct record *record;
	struct error *error;
};

static bool must_wait_for(const struct store *store, const struct record *earlier, uint64_t waited_ms)
{
	switch (earlier->state) {
	case STATE_RUNNING: /* If it really is, the runtime refuses the id by itself. */
		return waited_ms < CLEAN_UP_WAIT_MS && record_liveness(store, earlier) != RUN_ALIVE;
	case STATE_STOPPING:
		return waited_ms < earlier->settings.stuck_timeout_ms + CLEAN_UP_WAIT_MS;
	case STATE_STUCK:
		return waited_ms < CLEAN_UP_WAIT_MS && record_liveness(store, earlier) == RUN_GONE;
	case STATE_EXITED: /* A shim that abandoned it has yet to have the runtime forget the id. */
		return waited_ms < CLEAN_UP_WAIT_MS && record_step(earlier, STEP_ABANDON);
	}
	return false;
}

static int wait_for_run(const struct run *run, void *context)
{
	const struct new_run *new_run = context;
	const struct store *store = &new_run->host->store;
	cleanup_record struct record *earlier = record_new();
	const struct container_key key = record_key(new_run->record);
	uint64_t began = now_ms();

	if (!earlier || live_load(store, run, earlier) < 0 || !record_is_of(earlier, &key))
		return 0;
	reconcile(new_run->host, run, (struct request){ REQUEST_CHECK });
	for (;; sleep_ms(backoff_ms(now_ms() - began, 50))) {
		if (live_load(store, run, earlier) < 0)
			return 0;
		if (!must_wait_for(store, earlier, now_ms() - began))
			break;
	}
	if (earlier->state == STATE_RUNNING || earlier->state == STATE_EXITED ||
	    cgroup_owner_changed(store, &earlier->cgroup, run))
		return 0;
	return fail(new_run->error, -EBUSY, "an earlier run of %s still has processes; see `quietus why %s`",
	            run->id, run->id);
}

int previous_runs_wait(struct host *host, const struct record *record, struct error *error)
{
	int r = live_each(&host->store, record->run.id, wait_for_run,
	                  &(struct new_run){ host, record, error });

	return r == -EBUSY ? r : 0;
}

int previous_runs_take_cgroup(struct host *host, struct record *record, bool adopted, struct error *error)
{
	int r = adopted ? cgroup_check_name(record->init.pid, record->run.id, &record->cgroup, error)
	                : cgroup_check_ownership(record->init.pid, &record->cgroup, error);
	struct run holder;

	if (r == -EEXIST && cgroup_owner_get(&host->store, &record->cgroup, &holder) == 0)
		r = fail(error, -EBUSY, "%s, of container %s; two containers cannot share one", error->text,
		         holder.id);
	if (r == 0 && (r = cgroup_owner_set(&host->store, &record->cgroup, &record->run)) < 0)
		store_fail(&host->store, STORE_RUN, r, error);
	if (r < 0)
		record->cgroup.count = 0;
	return r;
}
