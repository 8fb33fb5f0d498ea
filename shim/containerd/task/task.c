/* SPDX-License-Identifier: Apache-2.0 */
#include "task/task.h"

#include "base/parse.h"

#define LAST_OUTPUT_MS SECOND_MS

static void reply_exit(struct task *task, struct call *call)
{
	Api__WaitResponse response = API__WAIT_RESPONSE__INIT;

	response.exit_status = task->exit_status;
	response.exited_at = &task->exited_at;
	call_reply(call, &response);
}

static void release_waiters(struct task *task)
{
	timer_set(&task->output_timer, NEVER);
	while (task->waiters)
		reply_exit(task, call_take(&task->waiters));
}

/* ctr closes its FIFOs when Wait returns, and what has not reached them by then is lost. */
static void release_waiters_after_output(struct timer *timer)
{
	struct task *task = container_of(timer, struct task, output_timer);
	uint64_t waited_ms = now_ms() - task->stopped_at_ms;

	if (task->waiters && waited_ms < LAST_OUTPUT_MS && streams_are_behind(task->streams))
		timer_set(timer, now_ms() + backoff_ms(waited_ms, LAST_OUTPUT_MS - waited_ms));
	else
		release_waiters(task);
}

int task_init(struct task *task, struct container *container, char *container_id, const char *exec_id,
              const struct stdio_config *config)
{
	*task = (struct task){
		.container = container,
		.container_id = container_id,
		.exec_id = strdup(exec_id),
		.state = TASK_CREATED,
		.exited_at = API__TIMESTAMP__INIT,
		.exit_event = event_reserve(container_id, exec_id[0] ? exec_id : container_id),
		.output_timer.fire = release_waiters_after_output,
		.stdio.terminal = config->terminal,
	};
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (!(task->stdio.addresses[stream] = strdup(config->addresses[stream])))
			return -ENOMEM;
	return task->exec_id && task->exit_event ? 0 : -ENOMEM;
}

void task_done(struct task *task)
{
	if (task->state != TASK_STOPPED) {
		task_note_exit(task, 0);
		task->pid = 0;
		task_report_exit(task);
	}
	release_waiters(task);
	task_reply_deleted(task, task_end(task));
	child_forget(&task->child);
	streams_close(task->streams, NULL, NULL);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		free(task->stdio.addresses[stream]);
	free(task->exec_id);
	free(task->exit_event);
	arena_done(&task->spec_memory);
}

bool task_begin(struct task *task, struct call *call)
{
	task->operation = call_keep(call);
	return task->operation != NULL;
}

struct call *task_end(struct task *task)
{
	struct call *call = task->operation;

	task->operation = NULL;
	task->starting = false;
	calls_retry(&task->deferred);
	return call;
}

void task_run(struct task *task, struct worker worker, const int *keep, size_t keep_count)
{
	struct outcome outcome;
	int r;

	task->worker = worker;
	r = worker_start(&task->worker, keep, keep_count);
	if (r == 0)
		return;
	outcome = (struct outcome){ .code = r };
	error_set(&outcome.error, r, "cannot start a worker");
	worker.done(&task->worker, &outcome);
}

void task_launch(struct task *task, struct worker worker)
{
	struct outcome outcome = { 0 };

	task->starting = true;
	outcome.code = streams_open(&task->stdio, &task->streams, &outcome.error);
	if (outcome.code < 0)
		worker.done(&task->worker, &outcome);
	else
		task_run(task, worker, task->streams->worker_fds, STREAMS_WORKER_FDS);
}

bool task_refuses(const struct task *task, struct call *call, const char *verb, unsigned states)
{
	if (states & (1U << task->state))
		return false;
	call_fail(call, STATUS_UNKNOWN, "cannot %s a %s %s", verb,
	          CHOICE_NAME("created|running|stopped|paused|pausing", task->state - TASK_CREATED),
	          task_is_init(task) ? "container" : "process");
	return true;
}

void task_note_exit(struct task *task, uint32_t exit_status)
{
	if (task->dead)
		return;
	task->dead = true;
	task->exit_status = exit_status;
	task->exited_at = timestamp_now();
}

void task_report_exit(struct task *task)
{
	Api__TaskEvent event = API__TASK_EVENT__INIT;

	task->state = TASK_STOPPED;
	task->stopped_at_ms = now_ms();
	streams_process_exited(task->streams);
	if (task->pid) {
		event.container_id = task->container_id;
		event.subject = task_is_init(task) ? task->container_id : task->exec_id;
		event.pid = (uint32_t)task->pid;
		event.exit_status = task->exit_status;
		event.exited_at = &task->exited_at;
		publish(TOPIC_EXIT, &event, &task->exit_event);
	}
	release_waiters_after_output(&task->output_timer);
	if (!task->operation)
		calls_retry(&task->deferred);
}

void task_reply_pid(const struct task *task, struct call *call)
{
	Api__PidResponse response = API__PID_RESPONSE__INIT;

	response.pid = (uint32_t)task->pid;
	call_reply(call, &response);
}

void task_reply_deleted(struct task *task, struct call *call)
{
	Api__DeleteResponse response = API__DELETE_RESPONSE__INIT;

	response.pid = (uint32_t)task->pid;
	response.exit_status = task->exit_status;
	response.exited_at = &task->exited_at;
	call_reply(call, &response);
}

void serve_wait(struct task *task, struct call *call)
{
	if (task->state == TASK_STOPPED)
		reply_exit(task, call);
	else
		call_defer(call, &task->waiters);
}

/* A request that comes before the process has started is applied when it has. */
static void apply_stdio(struct task *task, struct call *call, const char *action)
{
	int r = streams_apply(task->streams, &task->stdio);

	if (r < 0)
		call_fail_to(call, action, r);
	else
		call_reply(call, NULL);
}

void serve_resize_pty(struct task *task, struct call *call)
{
	const Api__ResizeRequest *request = call->rpc.request;

	task->stdio.size =
		(struct winsize){ .ws_row = (uint16_t)request->height, .ws_col = (uint16_t)request->width };
	apply_stdio(task, call, "resize the terminal");
}

void serve_close_io(struct task *task, struct call *call)
{
	const Api__CloseRequest *request = call->rpc.request;

	task->stdio.stdin_closed |= request->close_stdin != 0;
	apply_stdio(task, call, "close standard input");
}
