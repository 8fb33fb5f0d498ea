/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/view.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "gpu/verdict.h"
#include "sys/clock.h"

#define SWEEP_LOCK_LIMIT_MS SECOND_MS

int gpu_view_load_inventory(struct gpu_view *view, struct error *error)
{
	int r = inventory_load(&view->inventory, view->site->rules->devices, view->site->root ?: "");

	if (r == 0 && view->inventory.overflowed)
		return fail(error, -E2BIG,
		            "this host has more than %d GPUs and slices; list those to use with gpu_device",
		            GPUS_MAX);
	return r < 0 ? fail_because(error, r, "cannot list the GPUs") : 0;
}

int gpu_view_new(const struct gpu_site *site, struct gpu_view **ret, struct error *error)
{
	struct gpu_view *view = pages_new(sizeof(*view));

	*ret = view;
	if (!view)
		return fail_because(error, -ENOMEM, "cannot list the GPUs");
	view->site = site;
	view->dir = -1;
	view->arena.limit = view->marks_arena.limit = 256 * MIB;
	return 0;
}

void gpu_view_free(struct gpu_view **view)
{
	if (!*view)
		return;
	close_fd(&(*view)->dir);
	arena_done(&(*view)->arena);
	arena_done(&(*view)->marks_arena);
	pages_free((*view)->holders, sizeof(struct holders));
	pages_free(*view, sizeof(**view));
	*view = NULL;
}

int gpu_view_examine(struct gpu_view *view, bool scan, struct error *error)
{
	const struct gpu_site *site = view->site;
	int r = view->holders ? gpu_view_load_inventory(view, error) : 0;

	if (r < 0)
		return r;
	/* New pages each time, since a scan that was given up on may still write to the old ones. */
	pages_free(view->holders, sizeof(struct holders));
	view->holders = pages_new_shared(sizeof(struct holders));
	if (!view->holders)
		return fail_because(error, -ENOMEM, "cannot examine the GPUs");
	memset(view->opinions, 0, sizeof(view->opinions));
	if (site->nvml && site->nvml->fd >= 0)
		nvml_consult(site->nvml, &view->inventory, view->holders, site->rules->ignored_holders,
		             view->opinions);
	view->scanned = scan || site->rules->foreign_holders == GPU_FOREIGN_QUARANTINE;
	if (view->scanned && view->inventory.count > 0)
		holders_scan(view->holders, &view->inventory, site->rules->ignored_holders);
	view->examined_ms = now_ms();
	return 0;
}

/* A GPU that has gone from the inventory stays in sight for as long as it is leased. */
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

static int sort_out_leases(struct gpu_view *view, bool locked)
{
	for (struct lease **link = &view->leases, *lease; (lease = *link);) {
		int r;

		if (lease->standing == LEASE_GONE) {
			*link = lease->next;
			lease->next = view->expired;
			view->expired = lease;
			r = locked ? lease_remove(view->dir, lease) : 0;
		} else {
			link = &lease->next;
			r = place_lease(&view->inventory, lease);
		}
		if (r < 0)
			return r;
	}
	return 0;
}

int gpu_view_load_marks(struct gpu_view *view, struct error *error)
{
	int r;

	arena_done(&view->marks_arena);
	r = disabled_marks_load(view->site->store, &view->marks_arena, &view->marks);
	return r < 0 ? store_fail(view->site->store, STORE_LIB, r, error) : 0;
}

static int fail_to_read(const struct gpu_view *view, int code, struct error *error)
{
	return fail_because(error, code, "cannot read the GPU registry in %s", view->site->store->run_path);
}

/* The directory is opened anew each time, in case it has been removed. */
static int probe_leases(struct gpu_view *view, bool create, struct error *error)
{
	const struct store *store = view->site->store;
	int r = 0;

	arena_done(&view->arena);
	view->leases = view->expired = NULL;
	close_fd(&view->dir);
	view->dir = (create ? store_ensure : store_open)(store, STORE_RUN, LEASES_DIR);
	if (view->dir >= 0)
		r = leases_load(view->dir, &view->arena, &view->leases);
	else if (create || view->dir != -ENOENT)
		return store_fail(store, STORE_RUN, view->dir, error);
	r = r ?: leases_probe(store, view->dir, &view->arena, &view->leases);
	return r < 0 ? fail_to_read(view, r, error) : 0;
}

static int read_queue_and_sort(struct gpu_view *view, bool locked)
{
	return sort_out_leases(view, locked)
	               ?: queue_load(view->site->store, &view->arena, locked, &view->waiters);
}

static time_t changed_at(int dir)
{
	struct stat status = {};

	fstat(dir, &status);
	return status.st_mtime;
}

/* The limit is for a holder that has stopped. While leases come and go, this process is only losing races. */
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

static int lock_within(struct gpu_view *view, uint64_t limit_ms, struct error *error)
{
	const struct store *store = view->site->store;
	struct lease *probed;
	int r = probe_leases(view, true, error);

	if (r < 0)
		return r;
	r = lock_registry(view->dir, limit_ms);
	if (r == -EWOULDBLOCK)
		return fail(error, r,
		            "%s/" LEASES_DIR " stays locked by another process; `lslocks` shows which",
		            store->run_path);
	if (r < 0)
		return fail_because(error, r, "cannot lock %s/" LEASES_DIR, store->run_path);
	leases_tidy(store, view->dir);
	probed = view->leases;
	r = leases_load(view->dir, &view->arena, &view->leases);
	if (r == 0) {
		leases_merge(store, view->dir, probed, &view->leases);
		r = read_queue_and_sort(view, true);
	}
	if (r == 0)
		return 0;
	gpu_view_unlock(view);
	return fail_to_read(view, r, error);
}

int gpu_view_lock(struct gpu_view *view, struct error *error)
{
	return lock_within(view, REGISTRY_LOCK_LIMIT_MS, error);
}

void gpu_view_unlock(struct gpu_view *view)
{
	if (view->dir >= 0)
		flock(view->dir, LOCK_UN);
}

int gpu_view_inspect(const struct gpu_site *site, bool scan, struct gpu_view **ret, struct error *error)
{
	int r = gpu_view_new(site, ret, error);

	if (r == 0)
		r = gpu_view_load_inventory(*ret, error);
	if (r == 0)
		r = gpu_view_examine(*ret, scan, error);
	if (r == 0)
		r = gpu_view_load_marks(*ret, error) ?: probe_leases(*ret, false, error);
	if (r == 0 && (r = read_queue_and_sort(*ret, false)) < 0)
		return fail_to_read(*ret, r, error);
	if (r == 0)
		gpu_judge(*ret, UINT64_MAX);
	return r;
}

static void reconcile_owners(const struct gpu_site *site, const struct lease *list)
{
	for (const struct lease *lease = list; lease; lease = lease->next) {
		const struct lease *first = list;

		while (!streq(first->run.token, lease->run.token))
			first = first->next;
		if (first == lease && lease->bound && lease->standing != LEASE_RUNNING)
			site->reconcile(&lease->run, site->context);
	}
}

void gpu_view_reconcile(const struct gpu_view *view, bool only_expired)
{
	if (!view->site->reconcile)
		return;
	reconcile_owners(view->site, view->expired);
	if (!only_expired)
		reconcile_owners(view->site, view->leases);
}

bool gpu_view_lease_touches(const struct gpu_view *view, const struct lease *lease, unsigned gpu)
{
	return gpus_overlap(&view->inventory.gpus[lease->place], &view->inventory.gpus[gpu]);
}

bool gpu_view_is_foreign(const struct gpu_view *view, const struct holder *holder, unsigned gpu)
{
	char path[32];

	if (holder->ignored || !gpu_set_has(&holder->gpus, gpu))
		return false;
	for (const struct lease *lease = view->leases; lease; lease = lease->next)
		if (gpu_view_lease_touches(view, lease, gpu) &&
		    lease_covers(lease, holder->pid, &holder->cgroup))
			return false;
	/* It may have been an owner's, and have ended since the scan. */
	FORMAT(path, "/proc/%d", holder->pid);
	return holder->from_nvml || access(path, F_OK) == 0;
}

unsigned gpu_sweep(const struct gpu_site *site)
{
	cleanup_gpu_view struct gpu_view *view = NULL;
	unsigned count = 0;

	if (site->store->rootless || gpu_view_new(site, &view, NULL) < 0 ||
	    lock_within(view, SWEEP_LOCK_LIMIT_MS, NULL) < 0)
		return 0;
	for (const struct lease *lease = view->expired; lease; lease = lease->next)
		count++;
	return count;
}

int gpu_count_states(const struct gpu_site *site, unsigned counts[static GPU_STATES], struct error *error)
{
	cleanup_gpu_view struct gpu_view *view = NULL;
	int r;

	memset(counts, 0, GPU_STATES * sizeof(counts[0]));
	if (site->store->rootless)
		return 0;
	r = gpu_view_inspect(site, false, &view, error);
	for (unsigned i = 0; r == 0 && i < view->inventory.count; i++)
		counts[view->status[i].state]++;
	return r;
}
