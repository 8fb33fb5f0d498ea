/* SPDX-License-Identifier: Apache-2.0 */
#include "diagnose/dead_mounts.h"

#include <linux/capability.h>

#include "diagnose/blockage.h"
#include "diagnose/task_mounts.h"
#include "sys/clock.h"

/* A server that works is soon seen with nothing left to answer. */
#define SAMPLES 25
#define SAMPLE_INTERVAL_MS 2
#define STALLED_MAX 1024

_Static_assert(SURVIVORS_MAX <= 64, "a survivor's bit must fit in uint64_t");

struct search {
	const struct record *record;
	struct mount_waits *waits;
	unsigned survivor;
	/* The machine's FUSE connections that have unanswered requests all along. */
	bool sampled, all_listed;
	unsigned stalled_count;
	uint64_t stalled[STALLED_MAX];
};

static void find_stalled(struct search *search)
{
	cleanup_close int fusectl = fusectl_open();
	cleanup_dir struct dir connections;
	const char *name = NULL;
	uint64_t device;

	search->sampled = true;
	dir_open(&connections, fusectl, ".");
	while (search->stalled_count < STALLED_MAX && (name = dir_next(&connections)))
		if (parse_u64(name, &device) == 0 && fuse_unanswered(fusectl, device) > 0)
			search->stalled[search->stalled_count++] = device;
	search->all_listed = !name && connections.error == 0;
	for (unsigned sample = 0; sample < SAMPLES && search->stalled_count > 0; sample++) {
		sleep_ms(SAMPLE_INTERVAL_MS);
		for (unsigned i = search->stalled_count; i-- > 0;)
			if (fuse_unanswered(fusectl, search->stalled[i]) == 0)
				search->stalled[i] = search->stalled[--search->stalled_count];
	}
}

static bool is_stalled(struct search *search, uint64_t device)
{
	if (!search->sampled)
		find_stalled(search);
	for (unsigned i = 0; i < search->stalled_count; i++)
		if (search->stalled[i] == device)
			return true;
	return false;
}

static void add_wait(struct search *search, enum mount_kind kind, uint64_t device, enum wait_proof proof)
{
	struct mount_waits *waits = search->waits;
	unsigned i = 0;

	while (i < waits->count && waits->list[i].device != device)
		i++;
	if (i == DEAD_MOUNTS_MAX)
		return;
	if (i == waits->count)
		waits->list[waits->count++] = (struct mount_wait){ kind, device };
	waits->list[i].proof = MAX(waits->list[i].proof, proof);
	waits->list[i].survivors |= UINT64_C(1) << search->survivor;
}

/* virtiofs waits as FUSE does, but has no entry in fusectl. It may lie below an overlay. */
static bool may_use_virtiofs(struct arena *arena, const struct mount_entry *mounts)
{
	cleanup_close int self = proc_open(getpid());
	struct mount_entry *host = NULL;

	return mounts_load(arena, self, &host) < 0 || mounts_find_type(host, "virtiofs") ||
	       mounts_find_type(mounts, "virtiofs");
}

static void deduce_fuse(struct search *search, struct arena *arena, const struct mount_entry *mounts)
{
	for (const struct mount_entry *mount = mounts; mount; mount = mount->next)
		if (mount_is_fuse(mount) && is_stalled(search, mount_device(mount))) {
			bool only = search->stalled_count == 1 && search->all_listed &&
			            !may_use_virtiofs(arena, mounts);

			add_wait(search, MOUNT_FUSE, mount_device(mount),
			         only ? PROOF_CERTAIN : PROOF_IF_UNSHARED);
		}
}

static void deduce_nfs(struct search *search, struct arena *arena, int task, const struct mount_entry *mounts)
{
	const struct mount_entry *mount = task_mount_find_only(arena, mounts, search->record->bundle, "nfs");
	uint64_t capabilities = 0;

	/* Late in an exit only the spec is left, which does not show what the container mounted itself. */
	if (!mounts)
		capabilities = task_status_number(task, "CapBnd:", 16);
	if (mount && mount_device(mount) && nfs_count_volumes() == 1 && !(capabilities >> CAP_SYS_ADMIN & 1))
		add_wait(search, MOUNT_NFS, mount_device(mount), PROOF_CERTAIN);
}

static void examine_thread(struct search *search, int task, const struct survivor *survivor)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	struct mount_entry *mounts = NULL;
	const struct mount_entry *mount;
	struct task_status status;
	enum wait_type type;
	uint64_t device;
	char wchan[WCHAN_SIZE];

	if (task_status_read(task, ".", &status) < 0 || !task_is_dying(&status))
		return;
	task_read_wchan(task, wchan);
	if (!blockage_holds(&status, wchan))
		return;
	type = blockage_wait_type(wchan);
	mounts_load(&arena, task, &mounts);
	/* The path was in its memory, which has been released since the first diagnosis. */
	device = survivor->device && survivor->wait_id == blockage_wait_id(task)
	                 ? survivor->device
	                 : blockage_device(task, mounts);
	mount = device ? mounts_find_device(mounts, device) : NULL;

	if ((type == WAIT_FUSE || type == WAIT_IN_VFS) && device && is_stalled(search, device))
		add_wait(search, MOUNT_FUSE, device, PROOF_CERTAIN);
	else if ((type == WAIT_NFS || type == WAIT_IN_VFS) && mount && mount_is_nfs(mount))
		add_wait(search, MOUNT_NFS, device, PROOF_CERTAIN);
	else if (type == WAIT_FUSE)
		deduce_fuse(search, &arena, mounts);
	else if (type == WAIT_NFS)
		deduce_nfs(search, &arena, task, mounts);
}

void mount_waits_find(const struct record *record, const struct survivors *survivors, struct mount_waits *ret)
{
	struct search search = { record, ret };

	ret->count = 0;
	for (; search.survivor < survivors->count; search.survivor++) {
		const struct survivor *survivor = &survivors->list[search.survivor];
		cleanup_close int process = proc_open(survivor->pid);
		cleanup_dir struct dir threads;

		dir_open(&threads, process, "task");
		for (const char *thread; (thread = dir_next(&threads));) {
			cleanup_close int task = subdir_open(threads.fd, thread);

			examine_thread(&search, task, survivor);
		}
	}
}
