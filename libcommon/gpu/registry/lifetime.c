/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/lifetime.h"

#include "gpu/registry/status.h"
#include "store/events.h"

#define SWEEP_LOCK_LIMIT_MS SECOND_MS

static int bind_leases(struct gpu_snapshot *snapshot, const struct record *record, struct error *error)
{
	int32_t bound = 0, expected = 1;

	for (struct lease *lease = snapshot->leases; lease; lease = lease->next) {
		int r;

		if (!streq(lease->run.token, record->run.token) || lease->state != LEASE_STARTING)
			continue;
		lease->bound = true;
		lease->process = record->init;
		lease->cgroup = record->cgroup;
		lease->time_limit = record->time_limit;
		r = lease_save(snapshot->dir, lease, true);
		if (r < 0)
			return fail_because(error, r, "cannot update the lease of GPU %s", lease->gpu);
		expected = MAX(expected, lease->claim_size);
		bound++;
	}
	if (bound < expected)
		return fail(error, -ESTALE, "the lease of GPU %s ended before the container started",
		            record->gpus);
	return 0;
}

int gpu_bind(const struct gpu_context *context, const struct record *record, struct error *error)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	int r;

	if (!record->gpus[0])
		return 0;
	r = gpu_snapshot_new(context, GPU_DEPTH_NONE, &snapshot, error);
	r = r ?: gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);
	return r ?: bind_leases(snapshot, record, error);
}

static bool may_have_survivors(const struct gpu_snapshot *snapshot, const struct lease *lease)
{
	/* Of an unreadable lease whose run has no record, only a scan can tell. */
	return lease->state != LEASE_UNREADABLE || lease->run.id[0] ||
	       snapshot->status[lease->place].has_warning;
}

static int revoke_leases(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error)
{
	const char *id = snapshot->inventory.gpus[gpu].id;
	char message[GPU_ID_SIZE + 64];
	int count = 0;

	gpu_status_update(snapshot, 0);
	for (const struct lease *lease = snapshot->leases; lease && !force; lease = lease->next)
		if (gpu_snapshot_overlap(snapshot, lease->place, gpu) && may_have_survivors(snapshot, lease))
			return fail(error, -EBUSY, "GPU %s is not free: %s; --force releases it regardless",
			            id, snapshot->status[gpu].reason);
	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next) {
		int r;

		if (!gpu_snapshot_overlap(snapshot, lease->place, gpu))
			continue;
		r = lease_revoke(snapshot->dir, lease);
		if (r < 0)
			return fail_because(error, r, "cannot remove the lease of GPU %s", lease->gpu);
		FORMAT(message, "an operator released GPU %s%s", lease->gpu, force ? " by force" : "");
		event_emit(snapshot->context->store, LOG_WARNING, lease->run.id, lease->name, "gpu-release",
		           message);
		count++;
	}
	return count;
}

int gpu_revoke(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error)
{
	int r = gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);

	if (r == 0)
		r = revoke_leases(snapshot, gpu, force, error);
	gpu_snapshot_unlock(snapshot);
	return r;
}

unsigned gpu_sweep(const struct gpu_context *context)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	unsigned count = 0;

	if (context->store->rootless || gpu_snapshot_new(context, GPU_DEPTH_NONE, &snapshot, NULL) < 0 ||
	    gpu_snapshot_lock(snapshot, SWEEP_LOCK_LIMIT_MS, NULL) < 0)
		return 0;
	for (const struct lease *lease = snapshot->expired; lease; lease = lease->next)
		count++;
	return count;
}
