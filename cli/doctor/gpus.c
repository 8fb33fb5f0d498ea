/* SPDX-License-Identifier: Apache-2.0 */
/* The GPUs' states, and who really has each one open. */

#include "doctor/checkup.h"
#include "gpu/registry/status.h"
#include "lifecycle/reconcile.h"

static const char *cgroup_of(const struct holder *holder)
{
	const struct cgroup_dir *dir = cgroup_id_role(&holder->cgroup, CGROUP_MEMBERS);

	return dir ? cgroup_dir_path(&holder->cgroup, dir) : "/";
}

static uint64_t mount_namespace_of(pid_t pid)
{
	cleanup_close int proc_dir = proc_open(pid);

	return proc_dir < 0 ? 0 : proc_namespace(proc_dir, "mnt");
}

/* A container that quietus never saw shows only by its mount namespace and its cgroup. */
static bool is_contained(const struct holder *holder)
{
	uint64_t namespace = mount_namespace_of(holder->pid);

	return namespace != 0 && namespace != mount_namespace_of(getpid());
}

static bool is_first_of_its_cgroup(const struct gpu_snapshot *snapshot, const struct holder *holder,
                                   unsigned gpu)
{
	for (const struct holder *earlier = snapshot->holders->list; earlier < holder; earlier++)
		if (gpu_snapshot_is_foreign(snapshot, earlier, gpu) &&
		    is_contained(earlier) == is_contained(holder) &&
		    streq(cgroup_of(earlier), cgroup_of(holder)))
			return false;
	return true;
}

static void check_users(struct checkup *checkup, const struct gpu_snapshot *snapshot, unsigned gpu)
{
	static const char share[] = "give each its own GPU, or run them all with gpu_mode = shared";
	unsigned owners = snapshot->status[gpu].owners, unknown_containers = 0, foreigners = 0;
	const char *id = snapshot->inventory.gpus[gpu].id;
	bool all_agreed = true;
	char leased[512], buffer[1024];
	struct text lessees = TEXT(leased), users = TEXT(buffer);

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (gpu_snapshot_overlap(snapshot, lease->place, gpu)) {
			all_agreed &= lease->mode == GPU_MODE_SHARED || lease->place != gpu;
			/* A job and the container that has its ticket are one owner. */
			owners -= lease->by_ticket && owners > 1;
			text_separate(&lessees, ", ");
			text_add_owner(&lessees, lease->run.id, lease->name, &lease->person);
		}
	for (unsigned i = 0; i < snapshot->holders->count; i++) {
		const struct holder *holder = &snapshot->holders->list[i];

		if (!gpu_snapshot_is_foreign(snapshot, holder, gpu) ||
		    !is_first_of_its_cgroup(snapshot, holder, gpu))
			continue;
		foreigners++;
		unknown_containers += is_contained(holder);
		text_separate(&users, ", ");
		text_addf(&users, "%s (pid %d in %s)", holder->comm, holder->pid, cgroup_of(holder));
	}
	text_mark_cut(&lessees);
	text_mark_cut(&users);
	if (owners > 1 && !all_agreed)
		add_finding(checkup, SEVERITY_WARNING, share, "%s is shared by several containers: %s", id,
		            leased);
	if (owners > 0 && foreigners > 0)
		add_finding(checkup, SEVERITY_WARNING,
		            "end what has no lease, or name its program in gpu_ignore_holder",
		            "%s is leased to %s, and also in use without a lease: %s", id, leased, buffer);
	else if (unknown_containers > 1)
		add_finding(checkup, SEVERITY_WARNING, share, "%s is shared by several containers: %s", id,
		            buffer);
	else if (foreigners > 0)
		add_finding(checkup, SEVERITY_WARNING,
		            "run it under quietus, or name its program in gpu_ignore_holder",
		            "%s is in use without a lease: %s", id, buffer);
}

static void check_gpu(struct checkup *checkup, const struct gpu_snapshot *snapshot, unsigned gpu)
{
	const struct gpu_status *status = &snapshot->status[gpu];
	const char *id = snapshot->inventory.gpus[gpu].id;
	char fix[GPU_ID_SIZE + 32];

	FORMAT(fix, "quietus gpu enable %s", id);
	if (status->state == GPU_QUARANTINED)
		add_finding(checkup, SEVERITY_PROBLEM,
		            snapshot->health[gpu].fault[0]
		                    ? "reset it with `nvidia-smi --gpu-reset`, or reboot"
		                    : "remove the cause, and the GPU returns by itself",
		            "%s is quarantined: %s", id, status->reason);
	if (snapshot->inventory.gpus[gpu].lacks_slices)
		add_finding(checkup, SEVERITY_NOTE, "make slices with `nvidia-smi mig`, or turn MIG off",
		            "%s is disabled: %s", id, status->reason);
	else if (status->state == GPU_DISABLED)
		add_finding(checkup, SEVERITY_NOTE, snapshot->inventory.gpus[gpu].excluded ? NULL : fix,
		            "%s is disabled: %s", id, status->reason);
	check_users(checkup, snapshot, gpu);
}

void check_gpus(struct checkup *checkup)
{
	const struct gpu_context context = reconcile_gpu_context(checkup->host);
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	unsigned available = 0;
	struct error error;

	if (checkup->host->store.rootless)
		return;
	if (gpu_inspect(&context, GPU_DEPTH_HOLDERS, &snapshot, &error) < 0) {
		add_finding(checkup, SEVERITY_PROBLEM, "correct that; until then no container gets a GPU",
		            "%s", error.text);
		return;
	}
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		available += snapshot->status[i].state == GPU_FREE;
	add_finding(checkup, SEVERITY_OK, NULL, "%u known, %u free", snapshot->inventory.count, available);
	if (snapshot->holders->failure[0])
		add_finding(checkup, SEVERITY_WARNING, "look for processes in state D",
		            "some users of GPUs may be missing: %s", snapshot->holders->failure);
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		check_gpu(checkup, snapshot, i);
}
