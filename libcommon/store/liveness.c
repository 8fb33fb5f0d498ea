/* SPDX-License-Identifier: Apache-2.0 */
#include "store/liveness.h"

#include "cgroup/members.h"
#include "store/cgroup_owner.h"

int run_processes_open(struct run_processes *processes, const struct store *store, const struct run *run,
                       const char *boot_id, const struct process_id *init, const struct cgroup_id *cgroup)
{
	static const struct cgroup_id no_cgroup;
	bool rebooted = boot_is_earlier(boot_id);
	int r;

	*processes = (struct run_processes){ store, run, PROCESS_NONE };
	r = cgroup_open(&processes->cgroup, rebooted ? &no_cgroup : cgroup);
	if (r == 0 && !rebooted)
		r = process_open(&processes->init, init);
	return r == -ESRCH ? 0 : r;
}

void run_processes_close(struct run_processes *processes)
{
	process_close(&processes->init);
	cgroup_close(&processes->cgroup);
}

enum liveness run_processes_liveness(const struct run_processes *processes)
{
	if (!process_is_dead(&processes->init))
		return RUN_ALIVE;
	/* In this order: a later run becomes the owner before anything in the cgroup is worth saving. */
	if (cgroup_is_populated(&processes->cgroup) &&
	    !cgroup_owner_changed(processes->store, processes->cgroup.id, processes->run))
		return RUN_ORPHANED;
	return RUN_GONE;
}

enum liveness run_liveness(const struct store *store, const struct run *run, const char *boot_id,
                           const struct process_id *init, const struct cgroup_id *cgroup)
{
	struct run_processes processes;
	int r = run_processes_open(&processes, store, run, boot_id, init, cgroup);
	enum liveness liveness = r < 0 ? RUN_ALIVE : run_processes_liveness(&processes);

	run_processes_close(&processes);
	return liveness;
}
