/* SPDX-License-Identifier: Apache-2.0 */
#include "task/inspect.h"

#include "cgroup/members.h"
#include "stats/stats.h"
#include "task/supervision.h"

struct listing {
	const struct container *container;
	struct scratch *scratch;
	Api__PidsResponse response;
};

static int describe_exec(struct scratch *scratch, const struct task *exec, Api__ProcessInfo *process)
{
	Api__ProcessDetails details = API__PROCESS_DETAILS__INIT;

	process->info = message_new(&scratch->arena, &api__any__descriptor);
	if (!process->info)
		return -ENOMEM;
	details.exec_id = exec->exec_id;
	process->info->type_url = "containerd.runc.v1.ProcessDetails";
	return message_pack(scratch, &details, &process->info->value);
}

static int list_process(pid_t pid, void *context)
{
	struct listing *listing = context;
	Api__ProcessInfo *process = message_append(&listing->scratch->arena, &listing->response, "processes");

	if (!process)
		return -ENOMEM;
	process->pid = (uint32_t)pid;
	for (const struct task *exec = listing->container->execs; exec; exec = exec->next)
		if (exec->child.pid == pid)
			return describe_exec(listing->scratch, exec, process);
	return 0;
}

void serve_pids(struct task *init, struct call *call)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct listing listing = { init->container, &scratch, API__PIDS_RESPONSE__INIT };
	const struct cgroup_id *id = supervision_cgroup(init->container);
	struct cgroup cgroup;

	if (id && init->state != TASK_STOPPED && cgroup_open(&cgroup, id) >= 0) {
		cgroup_each_pid(&cgroup, list_process, &listing);
		cgroup_close(&cgroup);
	}
	/* To a containerd that has just restarted, an error or an empty list means a shim to get rid of. */
	if (listing.response.n_processes == 0 && init->pid && init->state != TASK_STOPPED) {
		Api__ProcessInfo only = API__PROCESS_INFO__INIT, *list = &only;

		only.pid = (uint32_t)init->pid;
		listing.response.n_processes = 1;
		listing.response.processes = &list;
		call_reply(call, &listing.response);
		return;
	}
	call_reply(call, &listing.response);
}

void serve_stats(struct task *init, struct call *call)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const struct cgroup_id *cgroup = supervision_cgroup(init->container);
	Api__StatsResponse response = API__STATS_RESPONSE__INIT;
	Api__Any stats = API__ANY__INIT;
	int r = cgroup ? stats_collect(&scratch, cgroup, &stats) : 0;

	response.stats = &stats;
	if (!cgroup)
		call_fail(call, STATUS_NOT_FOUND, "cgroup does not exist");
	else if (r < 0)
		call_fail_to(call, "read the cgroup", r);
	else
		call_reply(call, &response);
}
