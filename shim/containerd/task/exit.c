/* SPDX-License-Identifier: Apache-2.0 */
#include "task/exit.h"

#include <signal.h>

#include "sys/log.h"
#include "task/control.h"
#include "task/launch.h"
#include "task/supervision.h"

/* CRI learns of an OOM from the event and of the exit from Wait, and must have them in that order. */
#define OOM_ACKNOWLEDGE_MS SECOND_MS
#define OUTPUT_POLL_MS 20

static int delete_late(struct worker *worker, struct outcome *outcome)
{
	const struct container *container = container_of(worker, struct container, background_worker);

	return runtime_delete_abandoned(&container->runtime, container->id, &outcome->error);
}

static void deleted_late(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of(worker, struct container, background_worker);

	if (outcome->code < 0)
		log_line("container %s: %s", container->id, outcome->error.text);
	container->runtime.path[0] = '\0';
	supervision_request(container, REQUEST_DELETED);
}

/* The runtime can delete an abandoned container only once its last process has gone. */
static void settle_deleted(struct container *container)
{
	if (worker_is_running(&container->background_worker))
		return;
	if (!container->watcher) {
		supervision_end(container);
		creation_end(container);
		container_free(container);
	} else if (container->emptied && container->runtime.path[0]) {
		container->background_worker = (struct worker){ .work = delete_late, .done = deleted_late };
		if (worker_start(&container->background_worker, NULL, 0) < 0)
			timer_set(&container->settle_timer, now_ms() + SECOND_MS);
	}
}

static bool has_ended(const struct container *container)
{
	if (container->abandoned)
		return true;
	return container->init.dead && !(container->watcher && watcher_holds_exit(container->watcher)) &&
	       !worker_is_running(&container->background_worker);
}

/* Returns whether it has been reported, or never ran. */
static bool end_exec(struct task *exec)
{
	bool abandoned = exec->container->abandoned;

	if (exec->state == TASK_RUNNING && abandoned)
		task_note_exit(exec, EXIT_KILLED);
	if (exec->state == TASK_RUNNING && exec->dead && (abandoned || !exec->starting))
		task_report_exit(exec);
	if (abandoned && exec->starting)
		worker_cancel(&exec->worker);
	else if (abandoned)
		streams_cut(exec->streams);
	child_signal(&exec->child, SIGKILL);
	return !exec->starting && exec->state != TASK_RUNNING;
}

/*
 * Whether init's exit can follow. Docker's client hangs on an exec that is reported after init, so that is
 * done only to one whose client does not read.
 */
static bool end_execs(struct container *container)
{
	bool all_reported = true;

	for (struct task *exec = container->execs; exec; exec = exec->next) {
		if (exec->state != TASK_RUNNING || exec->starting || !exec_exit_must_wait(exec)) {
			all_reported &= end_exec(exec);
		} else if (now_ms() < exec_output_deadline_ms(exec)) {
			timer_set(&container->settle_timer, now_ms() + OUTPUT_POLL_MS);
			all_reported = false;
		}
	}
	return all_reported;
}

static void settle_present(struct container *container)
{
	struct task *init = &container->init;
	uint64_t since_oom_ms = now_ms() - container->oom_at_ms;

	if (init->state == TASK_STOPPED)
		container_check_unread_output(container);
	if (init->state == TASK_STOPPED || !has_ended(container))
		return;
	if (container->abandoned)
		worker_cancel(&init->worker);
	if (!end_execs(container) || init->starting)
		return;
	if (publisher_is_pending(container->oom_ticket) && since_oom_ms < OOM_ACKNOWLEDGE_MS) {
		timer_set(&container->settle_timer, now_ms() + backoff_ms(since_oom_ms, OOM_ACKNOWLEDGE_MS));
		return;
	}
	if (container->abandoned) {
		init->dead = false; /* how init ended is not how the container did */
		task_note_exit(init, EXIT_KILLED);
		streams_cut(init->streams);
	}
	if (container->watcher && record_step(watcher_record(container->watcher), STEP_FAIL_EXIT))
		init->exit_status = EXIT_KILLED;
	task_report_exit(init);
	end_execs(container);
	container_check_unread_output(container);
}

void container_check_exit(struct timer *timer)
{
	struct container *container = container_of(timer, struct container, settle_timer);

	if (container->phase == CONTAINER_PRESENT)
		settle_present(container);
	else if (container->phase == CONTAINER_DELETED)
		settle_deleted(container);
}

void container_task_exited(struct child *child, int wait_status)
{
	struct task *task = container_of(child, struct task, child);
	struct container *container = task->container;

	task_note_exit(task, (uint32_t)exit_code_of(wait_status));
	supervision_note_exit(task, wait_status);
	if (task_is_init(task))
		kill_leftovers(container);
	else if (task->state == TASK_RUNNING && !exec_exit_must_wait(task))
		task_report_exit(task);
	container_settle(container);
}
