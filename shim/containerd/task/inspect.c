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

struct entry {
	Api__ProcessInfo process;
	Api__Any info;
};

static int describe_exec(struct scratch *scratch, const struct task *exec, struct entry *entry)
{
	Api__OneString details = API__ONE_STRING__INIT;

	details.value = exec->exec_id;
	entry->info.type_url = "containerd.runc.v1.ProcessDetails";
	entry->process.info = &entry->info;
	return message_pack(scratch, &details, &entry->info.value);
}

/* The list is full whenever its length is zero or a power of two. */
static int make_room(struct scratch *scratch, Api__PidsResponse *list)
{
	size_t size = list->n_processes * sizeof(void *);
	Api__ProcessInfo **longer;

	if (!powerof2(list->n_processes))
		return 0;
	longer = scratch_alloc(scratch, MAX(2 * size, sizeof(void *)));
	if (!longer)
		return -ENOMEM;
	list->processes = size ? memcpy(longer, list->processes, size) : longer;
	return 0;
}

static int list_process(pid_t pid, void *context)
{
	struct listing *listing = context;
	struct entry *entry = scratch_alloc(listing->scratch, sizeof(*entry));

	if (!entry || make_room(listing->scratch, &listing->response) < 0)
		return -ENOMEM;
	*entry = (struct entry){ API__PROCESS_INFO__INIT, API__ANY__INIT };
	entry->process.pid = (uint32_t)pid;
	listing->response.processes[listing->response.n_processes++] = &entry->process;
	for (const struct task *exec = listing->container->execs; exec; exec = exec->next)
		if (exec->child.pid == pid)
			return describe_exec(listing->scratch, exec, entry);
	return 0;
}

/* To a containerd that has just restarted, an error or an empty list means a shim to get rid of. */
void serve_pids(struct task *init, struct call *call)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct listing listing = { init->container, &scratch, API__PIDS_RESPONSE__INIT };
	const struct cgroup_id *id = supervision_cgroup(init->container);
	bool is_live = init->pid && init->state != TASK_STOPPED;
	struct cgroup cgroup;

	if (is_live && id && cgroup_open(&cgroup, id) >= 0) {
		cgroup_each_pid(&cgroup, list_process, &listing);
		cgroup_close(&cgroup);
	}
	if (is_live && listing.response.n_processes == 0)
		list_process(init->pid, &listing);
	call_reply(call, &listing.response);
}

void serve_stats(struct task *init, struct call *call)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const struct cgroup_id *cgroup = supervision_cgroup(init->container);
	Api__OneAny response = API__ONE_ANY__INIT;
	Api__Any stats = API__ANY__INIT;
	int r = cgroup ? stats_collect(&scratch, cgroup, &stats) : 0;

	response.value = &stats;
	if (!cgroup)
		call_fail(call, STATUS_NOT_FOUND, "cgroup does not exist");
	else if (r < 0)
		call_fail_to(call, "read the cgroup", r);
	else
		call_reply(call, &response);
}

void serve_state(struct task *task, struct call *call)
{
	Api__StateResponse response = API__STATE_RESPONSE__INIT;
	enum task_state whole = task->container->init.state;
	/* An exec that could not be started has released its waiters, but has not run. */
	enum task_state own = task->pid || task_is_init(task) ? task->state : TASK_CREATED;

	response.id = task_is_init(task) ? task->container->id : task->exec_id;
	response.exec_id = task->exec_id;
	response.bundle = task->container->bundle;
	response.pid = (uint32_t)task->pid;
	response.status = own;
	if (own != TASK_STOPPED && (whole == TASK_PAUSED || whole == TASK_PAUSING))
		response.status = whole;
	response.stdin_path = task->stdio.addresses[STDIN_FILENO];
	response.stdout_path = task->stdio.addresses[STDOUT_FILENO];
	response.stderr_path = task->stdio.addresses[STDERR_FILENO];
	response.terminal = task->stdio.terminal;
	if (own == TASK_STOPPED) {
		response.exit_status = task->exit_status;
		response.exited_at = &task->exited_at;
	}
	call_reply(call, &response);
}
