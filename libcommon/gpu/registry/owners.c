/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/owners.h"

#include "store/events.h"
#include "store/live.h"
#include "store/liveness.h"

/* The first release cut a record's list of GPUs at this length, even within an id. */
#define OLD_GPU_LIST_MAX 255

static void describe_survivors(struct lease *lease, const struct survivors *survivors)
{
	const struct survivor *first = &survivors->list[0];
	struct text text = TEXT(lease->detail);

	if (survivors->count == 0)
		return;
	text_addf(&text, "pid %d (%s)", first->pid, first->comm);
	if (survivors->total > 1)
		text_addf(&text, " and %u more", (unsigned)survivors->total - 1);
	text_add(&text, " cannot be killed");
}

static enum lease_state probe_owner(const struct store *store, struct lease *lease, struct record *record)
{
	enum liveness liveness =
		run_liveness(store, &lease->run, lease->boot_id, &lease->process, &lease->cgroup);
	bool recorded;

	if (liveness == RUN_GONE)
		return LEASE_GONE;
	if (!lease->bound)
		return LEASE_STARTING;
	recorded = live_load(store, &lease->run, record) == 0;
	if (recorded && record->state == STATE_STUCK) {
		describe_survivors(lease, &record->survivors);
		return LEASE_STUCK;
	}
	if (liveness == RUN_ORPHANED)
		return live_is_watched(store, &lease->run) ? LEASE_STOPPING : LEASE_ORPHANED;
	if ((recorded && record->state == STATE_STOPPING) || process_id_dying(&lease->process))
		return LEASE_STOPPING;
	return LEASE_RUNNING;
}

static struct lease *find(struct lease *list, const char *gpu, const char *token)
{
	while (list && !(streq(list->gpu, gpu) && streq(list->run.token, token)))
		list = list->next;
	return list;
}

struct probe {
	const struct store *store;
	int dir;
	struct arena *arena;
	struct lease **list;
	struct record *record;
};

/* A record does not say that a GPU was shared, so a restored lease is exclusive. */
static int add_missing(const struct probe *probe, const char *gpu)
{
	const struct record *record = probe->record;
	struct lease *lease = arena_alloc(probe->arena, sizeof(*lease));

	if (!lease)
		return -ENOMEM;
	lease_init(lease, record);
	COPY(lease->gpu, gpu);
	COPY(lease->boot_id, record->boot_id);
	lease->since_ms = record->gpus_since_ms ?: record->steps[0].at_ms;
	lease->bound = lease->missing = true;
	lease->process = record->init;
	lease->cgroup = record->cgroup;
	lease->state = LEASE_RUNNING;
	if (!lease_is_revoked(probe->dir, lease))
		leases_insert(probe->list, lease);
	return 0;
}

static int compare_with_record(const struct run *run, void *context)
{
	const struct probe *probe = context;
	const char *ids = probe->record->gpus;
	char gpu[GPU_ID_SIZE];
	int r = 0;

	for (struct lease *lease = *probe->list; lease; lease = lease->next)
		if (lease->state == LEASE_UNREADABLE && streq(lease->run.token, run->token))
			lease->run = *run;
	if (live_load(probe->store, run, probe->record) < 0 || probe->record->state == STATE_EXITED)
		return 0;
	while (r == 0 && next_word(&ids, ",", gpu, sizeof(gpu))) {
		bool cut_off = !*ids && ids == probe->record->gpus + OLD_GPU_LIST_MAX;

		if (!cut_off && !strchr(gpu, '/') && !find(*probe->list, gpu, run->token))
			r = add_missing(probe, gpu);
	}
	return r;
}

int leases_probe(const struct store *store, int dir, struct arena *arena, struct lease **list)
{
	cleanup_record struct record *record = record_new();
	struct probe probe = { store, dir, arena, list, record };
	int r = record ? live_each(store, NULL, compare_with_record, &probe) : -ENOMEM;

	for (struct lease *lease = *list; r == 0 && lease; lease = lease->next)
		if (lease->state != LEASE_UNREADABLE)
			lease->state = probe_owner(store, lease, record);
	return r;
}

static void restore(const struct store *store, int dir, const struct lease *lease)
{
	char message[GPU_ID_SIZE + 64];

	FORMAT(message, "the lease of GPU %s was missing, and has been restored", lease->gpu);
	if (lease_save(dir, lease, false) == 0)
		event_emit(store, LOG_WARNING, lease->run.id, lease->name, "gpu-restore", message);
}

/* An owner that was gone stays gone. One that is new, or newly bound, counts as alive. */
void leases_merge(const struct store *store, int dir, struct lease *probed, struct lease **list)
{
	for (struct lease *next; probed; probed = next) {
		struct lease *fresh = find(*list, probed->gpu, probed->run.token);

		next = probed->next;
		if (fresh && fresh->bound == probed->bound &&
		    process_id_equal(&fresh->process, &probed->process)) {
			fresh->run = probed->run;
			fresh->state = probed->state;
			COPY(fresh->detail, probed->detail);
		} else if (!fresh && probed->missing && probed->state != LEASE_GONE &&
		           !lease_is_revoked(dir, probed)) {
			restore(store, dir, probed);
			leases_insert(list, probed);
		}
	}
}
