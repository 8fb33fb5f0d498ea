/* SPDX-License-Identifier: Apache-2.0 */
#include "diagnose/waiting.h"

#include "cgroup/control.h"
#include "cgroup/members.h"
#include "diagnose/blockage.h"
#include "store/liveness.h"
#include "sys/child.h"
#include "sys/clock.h"

/* Ordinary I/O sleeps uninterruptibly too, but wakes within this time. */
#define SAMPLE_INTERVAL_MS 500
#define SEARCH_LIMIT_MS (4 * SECOND_MS)
#define SLEEPERS_MAX 16384
#define UNINTERRUPTIBLE "in uninterruptible sleep"

struct sleeper {
	pid_t tid;
	uint64_t wait_id;
};

struct search {
	const struct store *store;
	const struct record *record;
	struct waiting_tasks *waiting;
	size_t count;
	struct sleeper *sleepers;
};

/* Fills in the state and the wchan. Until it gets a signal, a task waits for FUSE interruptibly. */
static bool is_waiting(int task, struct survivor *ret)
{
	struct task_status status;

	if (task_status_read(task, ".", &status) < 0 || (status.state != 'D' && status.state != 'S'))
		return false;
	ret->state[0] = status.state;
	task_read_wchan(task, ret->wchan);
	return status.state == 'D' || skip_prefix(ret->wchan, "request_wait_answer") ||
	       skip_prefix(ret->wchan, "fuse_get_req");
}

static int note_sleepers(pid_t pid, void *context)
{
	cleanup_close int process = proc_open(pid);
	struct search *search = context;
	cleanup_dir struct dir threads;
	struct survivor unused;

	dir_open(&threads, process, "task");
	for (pid_t tid; search->count < SLEEPERS_MAX && (tid = dir_next_pid(&threads));) {
		cleanup_close int task = proc_open(tid);

		if (is_waiting(task, &unused))
			search->sleepers[search->count++] = (struct sleeper){ tid, blockage_wait_id(task) };
	}
	return 0;
}

static void add_if_still_waiting(struct survivors *tasks, const struct sleeper *sleeper)
{
	cleanup_close int task = proc_open(sleeper->tid);
	struct survivor found = { .pid = sleeper->tid, .reason = "it could not be examined in time" };

	if (!is_waiting(task, &found) || blockage_wait_id(task) != sleeper->wait_id)
		return;
	tasks->total++;
	if (tasks->count == SURVIVORS_MAX)
		return;
	proc_read_comm(found.pid, found.comm);
	tasks->list[tasks->count] = found;
	tasks->count++;
}

static void explain(const struct record *record, struct survivor *waiter)
{
	cleanup_close int task = proc_open(waiter->pid);
	const char *detail;

	blockage_explain(task, record->bundle, waiter);
	detail = skip_prefix(waiter->reason, UNINTERRUPTIBLE ", ");
	/* Tasks that wait for one thing may sleep in different ways, and the state says how. */
	if (detail && strstr(detail, "waiting for"))
		memmove(waiter->reason, detail, strlen(detail) + 1);
}

static void search_tasks(void *context)
{
	struct search *search = context;
	const struct record *record = search->record;
	struct waiting_tasks *waiting = search->waiting;
	struct run_processes processes;

	search->sleepers = pages_new(SLEEPERS_MAX * sizeof(struct sleeper));
	if (!search->sleepers || run_processes_open(&processes, search->store, &record->run, record->boot_id,
	                                            &record->init, &record->cgroup) < 0)
		return;
	waiting->paused = cgroup_is_frozen(&processes.cgroup);
	if (!waiting->paused && run_processes_liveness(&processes) != RUN_GONE)
		cgroup_each_pid(&processes.cgroup, note_sleepers, search);
	if (search->count > 0)
		sleep_ms(SAMPLE_INTERVAL_MS);
	/* All are listed before any is explained, since that can block. */
	for (size_t i = 0; i < search->count; i++)
		add_if_still_waiting(&waiting->tasks, &search->sleepers[i]);
	for (unsigned i = 0; i < waiting->tasks.count; i++)
		explain(record, &waiting->tasks.list[i]);
	waiting->complete = true;
}

struct waiting_tasks *waiting_tasks_find(const struct store *store, const struct record *record)
{
	struct search search = { store, record, pages_new_shared(sizeof(struct waiting_tasks)) };
	struct helper helper = HELPER_NONE;

	if (search.waiting && helper_start(&helper, SEARCH_LIMIT_MS, search_tasks, &search, NULL, 0) == 0)
		helper_wait(&helper);
	if (search.waiting)
		viewer_redact_tasks(&store->viewer, record, &search.waiting->tasks);
	return search.waiting;
}

void waiting_tasks_free(struct waiting_tasks **waiting)
{
	pages_free(*waiting, sizeof(**waiting));
	*waiting = NULL;
}
