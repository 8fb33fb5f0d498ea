/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/snapshot.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "sys/clock.h"

int gpu_snapshot_new(const struct gpu_context *context, enum gpu_depth depth, struct gpu_snapshot **ret,
                     struct error *error)
{
	struct gpu_snapshot *snapshot = *ret = pages_new(sizeof(*snapshot));

	if (!snapshot)
		return fail_because(error, -ENOMEM, "cannot list the GPUs");
	snapshot->context = context;
	snapshot->dir = -1;
	snapshot->arena.limit = 256 * MIB;
	return depth == GPU_DEPTH_NONE ? 0 : gpu_snapshot_examine(snapshot, depth, error);
}

void gpu_snapshot_free(struct gpu_snapshot **snapshot)
{
	if (!*snapshot)
		return;
	close_fd(&(*snapshot)->dir);
	arena_done(&(*snapshot)->arena);
	pages_free((*snapshot)->holders, sizeof(struct holders));
	pages_free(*snapshot, sizeof(**snapshot));
	*snapshot = NULL;
}

static void name_users(const struct gpu_snapshot *snapshot)
{
	for (unsigned i = 0; i < snapshot->holders->count; i++) {
		struct holder *holder = &snapshot->holders->list[i];
		uint64_t uid = holder->ignored ? UINT64_MAX : process_real_uid(holder->pid);

		if (uid != UINT64_MAX)
			user_name(snapshot->context->users, uid, holder->user);
	}
}

/* Waiters' processes use no GPU, and there can be thousands. */
static void scan_for_holders(struct gpu_snapshot *snapshot)
{
	struct pid_set *waiting = pages_new(sizeof(*waiting));

	if (!waiting) {
		COPY(snapshot->holders->failure, "there is no memory for it");
		return;
	}
	queue_add_pids(snapshot->context->store, waiting);
	holders_scan(snapshot->holders, &snapshot->inventory, snapshot->context->settings->ignored_holders,
	             waiting);
	pages_free(waiting, sizeof(*waiting));
}

int gpu_snapshot_examine(struct gpu_snapshot *snapshot, enum gpu_depth depth, struct error *error)
{
	const struct gpu_settings *settings = snapshot->context->settings;
	const struct launcher *nvml = snapshot->context->nvml;
	struct inventory *inventory = &snapshot->inventory;
	bool just_listed =
		snapshot->depth == GPU_DEPTH_INVENTORY && now_ms() - snapshot->examined_ms < SECOND_MS;
	int r = just_listed ? 0 : inventory_load(inventory, settings->devices);

	if (r < 0)
		return fail_because(error, r, "cannot list the GPUs");
	if (inventory->overflowed)
		return fail(error, -E2BIG,
		            "this host has more than %d GPUs and slices; list those to use with gpu_device",
		            GPUS_MAX);
	snapshot->depth = depth;
	snapshot->examined_ms = now_ms();
	if (depth == GPU_DEPTH_INVENTORY)
		return 0;
	/* New pages each time, since a scan that timed out may still write to the old ones. */
	pages_free(snapshot->holders, sizeof(struct holders));
	snapshot->holders = pages_new_shared(sizeof(struct holders));
	if (!snapshot->holders)
		return fail_because(error, -ENOMEM, "cannot examine the GPUs");
	memset(snapshot->health, 0, sizeof(snapshot->health));
	if (nvml && nvml->fd >= 0)
		nvml_query(nvml, inventory, snapshot->holders, settings->ignored_holders, snapshot->health);
	gpu_faults_apply(snapshot->context->store, inventory, snapshot->health);
	if (settings->foreign_holders != GPU_FOREIGN_REPORT)
		snapshot->depth = GPU_DEPTH_HOLDERS;
	if (snapshot->depth == GPU_DEPTH_HOLDERS && inventory->count > 0)
		scan_for_holders(snapshot);
	name_users(snapshot);
	snapshot->examined_ms = now_ms();
	return 0;
}

/* A GPU that has gone from the inventory stays listed for as long as it is leased. */
static int place_lease(struct inventory *inventory, struct lease *lease)
{
	int place = inventory_find_id(inventory, lease->gpu);
	struct gpu *gone;

	if (place < 0)
		place = inventory_find_device(inventory, (dev_t)lease->device);
	if (place < 0) {
		gone = inventory_add(inventory, lease->gpu);
		if (!gone)
			return -ENOSPC;
		gone->missing = true;
		place = (int)inventory->count - 1;
	}
	lease->place = (unsigned)place;
	return 0;
}

/* Of waiters that are alike, no more can be served now than there are GPUs without an exclusive lease. */
static int read_queue_front(struct gpu_snapshot *snapshot)
{
	struct gpu_set taken = { 0 };
	int r;

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		taken.has[lease->place] |= lease->mode == GPU_MODE_EXCLUSIVE;
	r = queue_load_front(snapshot->context->store, &snapshot->arena,
	                     snapshot->inventory.count - gpu_set_count(&taken) + 1, snapshot->claimant,
	                     &snapshot->waiters);
	snapshot->queue_length = (unsigned)MAX(r, 0);
	return MIN(r, 0);
}

/* Sets the expired leases apart, and reads the queue. */
static int finish_reading(struct gpu_snapshot *snapshot, bool locked)
{
	int r = 0;

	for (struct lease **link = &snapshot->leases, *lease; r == 0 && (lease = *link);) {
		if (lease->state == LEASE_GONE) {
			*link = lease->next;
			lease->next = snapshot->expired;
			snapshot->expired = lease;
			r = locked ? lease_remove(snapshot->dir, lease) : 0;
		} else {
			link = &lease->next;
			r = place_lease(&snapshot->inventory, lease);
		}
	}
	if (r == 0 && snapshot->claimant)
		return read_queue_front(snapshot);
	/* Whoever else takes the lock has no use for the queue. */
	if (r == 0 && !locked)
		return queue_load(snapshot->context->store, &snapshot->arena, false, &snapshot->waiters);
	return r;
}

static int explain(const struct gpu_snapshot *snapshot, int r, struct error *error)
{
	return r < 0 ? fail_because(error, r, "cannot read the GPU registry in %s",
	                            snapshot->context->store->run_path)
	             : 0;
}

/* The part of reading that can block. The directory is opened anew each time, in case it has been removed. */
static int begin_reading(struct gpu_snapshot *snapshot, bool create, struct error *error)
{
	const struct store *store = snapshot->context->store;
	int r = 0;

	arena_done(&snapshot->arena);
	snapshot->leases = snapshot->expired = NULL;
	snapshot->waiters = NULL;
	if (snapshot->depth > GPU_DEPTH_NONE &&
	    (r = disabled_marks_load(store, &snapshot->arena, &snapshot->marks)) < 0)
		return store_fail(store, STORE_LIB, r, error);
	close_fd(&snapshot->dir);
	snapshot->dir = (create ? store_ensure : store_open)(store, STORE_RUN, LEASES_DIR);
	if (snapshot->dir >= 0)
		r = leases_load(snapshot->dir, &snapshot->arena, &snapshot->leases);
	else if (create || snapshot->dir != -ENOENT)
		return store_fail(store, STORE_RUN, snapshot->dir, error);
	if (r == 0)
		r = leases_probe(store, snapshot->dir, &snapshot->arena, &snapshot->leases);
	return explain(snapshot, r, error);
}

int gpu_snapshot_read(struct gpu_snapshot *snapshot, struct error *error)
{
	int r = begin_reading(snapshot, false, error);

	return r < 0 ? r : explain(snapshot, finish_reading(snapshot, false), error);
}

static time_t changed_at(int dir)
{
	struct stat status = {};

	fstat(dir, &status);
	return status.st_mtime;
}

/* Times out only if the lock's holder is stuck. While the leases keep changing, it is just contention. */
static int lock_registry(int dir, uint64_t limit_ms)
{
	time_t before;
	int r;

	do {
		before = changed_at(dir);
		r = file_lock(dir, now_ms() + limit_ms);
	} while (r == -EWOULDBLOCK && changed_at(dir) != before);
	return r;
}

int gpu_snapshot_lock(struct gpu_snapshot *snapshot, uint64_t limit_ms, struct error *error)
{
	const struct store *store = snapshot->context->store;
	struct lease *probed;
	int r = begin_reading(snapshot, true, error);

	if (r < 0)
		return r;
	r = lock_registry(snapshot->dir, limit_ms);
	if (r == -EWOULDBLOCK)
		return fail(error, r,
		            "%s/" LEASES_DIR " stays locked by another process; `lslocks` shows which",
		            store->run_path);
	if (r < 0)
		return fail_because(error, r, "cannot lock %s/" LEASES_DIR, store->run_path);
	leases_tidy(store, snapshot->dir);
	probed = snapshot->leases;
	r = leases_load(snapshot->dir, &snapshot->arena, &snapshot->leases);
	if (r == 0) {
		leases_merge(store, snapshot->dir, probed, &snapshot->leases);
		r = finish_reading(snapshot, true);
	}
	if (r < 0)
		gpu_snapshot_unlock(snapshot);
	return explain(snapshot, r, error);
}

void gpu_snapshot_unlock(struct gpu_snapshot *snapshot)
{
	if (snapshot->dir >= 0)
		flock(snapshot->dir, LOCK_UN);
}

bool gpu_snapshot_overlap(const struct gpu_snapshot *snapshot, unsigned a, unsigned b)
{
	return gpus_overlap(&snapshot->inventory.gpus[a], &snapshot->inventory.gpus[b]);
}

bool gpu_snapshot_is_foreign(const struct gpu_snapshot *snapshot, const struct holder *holder, unsigned gpu)
{
	if (holder->ignored || !holder->gpus.has[gpu])
		return false;
	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (gpu_snapshot_overlap(snapshot, lease->place, gpu) &&
		    lease_covers(lease, holder->pid, &holder->cgroup))
			return false;
	/* It may have been an owner's, and have ended since the scan. */
	return holder->only_in_driver || !holder_has_ended(holder);
}
