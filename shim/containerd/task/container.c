/* SPDX-License-Identifier: Apache-2.0 */
#include "task/container.h"

#include <signal.h>

#include "sys/log.h"
#include "task/create.h"
#include "task/kill.h"
#include "task/supervision.h"

/* CRI learns of an OOM from the event and of the exit from Wait, and must have them in that order. */
#define OOM_ACKNOWLEDGE_MS SECOND_MS

static struct container *containers;

static void container_free(struct container *container)
{
	struct container **place = &containers;

	while (*place && *place != container)
		place = &(*place)->next;
	if (*place)
		*place = container->next;
	supervision_end(container);
	task_done(&container->init);
	timer_set(&container->settle_timer, NEVER);
	creation_end(container);
	free(container->teardown.error);
	free(container->oom_event);
	free(container->bundle);
	free(container->id);
	free(container);
}

static int delete_late(struct job *job, struct outcome *outcome)
{
	const struct container *container = container_of(job, struct container, background_job);

	return runtime_delete_abandoned(&container->runtime, container->id, &outcome->error);
}

static void deleted_late(struct job *job, struct outcome *outcome)
{
	struct container *container = container_of(job, struct container, background_job);

	if (outcome->code < 0)
		log_line("container %s: %s", container->id, outcome->error.text);
	container->runtime.path[0] = '\0';
	supervision_request(container, REQUEST_DELETED);
}

/* The runtime can delete an abandoned container only once its last process has gone. */
static void settle_deleted(struct container *container)
{
	if (job_is_running(&container->background_job))
		return;
	if (!container->watcher) {
		container_free(container);
	} else if (container->emptied && container->runtime.path[0]) {
		container->background_job = (struct job){ .work = delete_late, .done = deleted_late };
		if (job_start(&container->background_job, NULL, 0) < 0)
			timer_set(&container->settle_timer, now_ms() + SECOND_MS);
	}
}

static bool has_ended(const struct container *container)
{
	if (container->abandoned)
		return true;
	return container->init.dead && (container->emptied || !supervision_enforces(container)) &&
	       !job_is_running(&container->background_job);
}

/* Whether every exec that has run has been reported. Docker hangs on one that is reported after init. */
static bool end_execs(struct container *container)
{
	bool all_reported = true;

	for (struct task *exec = container->execs; exec; exec = exec->next) {
		if (exec->state == TASK_RUNNING && container->abandoned) {
			task_note_exit(exec, EXIT_KILLED);
			task_report_exit(exec);
		}
		if (container->abandoned && exec->starting)
			job_cancel(&exec->job);
		else if (container->abandoned)
			streams_cut(exec->streams);
		child_signal(&exec->child, SIGKILL);
		all_reported = all_reported && !exec->starting && exec->state != TASK_RUNNING;
	}
	return all_reported;
}

static void settle_present(struct container *container)
{
	struct task *init = &container->init;
	uint64_t since_oom_ms = now_ms() - container->oom_at_ms;

	if (init->state == TASK_STOPPED || !has_ended(container))
		return;
	if (container->abandoned)
		job_cancel(&init->job);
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
	task_report_exit(init);
}

static void settle(struct timer *timer)
{
	struct container *container = container_of(timer, struct container, settle_timer);

	if (container->phase == CONTAINER_PRESENT)
		settle_present(container);
	else if (container->phase == CONTAINER_DELETED)
		settle_deleted(container);
}

void container_settle(struct container *container)
{
	timer_set(&container->settle_timer, 0);
}

void container_task_exited(struct child *child, int wait_status)
{
	struct task *task = container_of(child, struct task, child);
	struct container *container = task->container;

	task_note_exit(task, (uint32_t)exit_code_of(wait_status));
	supervision_note_exit(task, wait_status);
	if (task_is_init(task))
		kill_leftovers(container);
	else if (task->state == TASK_RUNNING)
		task_report_exit(task);
	container_settle(container);
}

struct container *container_new(const Api__CreateRequest *request)
{
	struct stdio_config config = { { request->stdin_path, request->stdout_path, request->stderr_path },
		                       request->terminal };
	struct container *container = calloc(1, sizeof(*container));

	if (!container || !(container->id = strdup(request->id))) {
		free(container);
		return NULL;
	}
	container->settle_timer.fire = settle;
	container->has_mounts = request->n_rootfs > 0;
	container->bundle = strdup(request->bundle);
	container->oom_event = event_reserve(request->id, "");
	if (task_init(&container->init, container, "", &config) < 0 || !container->bundle ||
	    !container->oom_event || creation_begin(container, request) < 0) {
		container_free(container);
		return NULL;
	}
	container->next = containers;
	return containers = container;
}

struct container *container_find(const char *id)
{
	struct container *container = containers;

	while (container && (container->phase == CONTAINER_DELETED || !streq(container->id, id)))
		container = container->next;
	return container;
}

struct task *container_find_task(struct container *container, const char *exec_id)
{
	struct task *task = exec_id[0] ? container->execs : &container->init;

	while (task && !streq(task->exec_id, exec_id))
		task = task->next;
	return task;
}

void container_remove_exec(struct task *exec)
{
	struct task **place = &exec->container->execs;

	while (*place && *place != exec)
		place = &(*place)->next;
	if (*place)
		*place = exec->next;
	task_done(exec);
	free(exec);
}

struct container *containers_first(void)
{
	return containers;
}

void container_publish(const struct container *container, enum topic topic, const char *subject, pid_t pid)
{
	Api__TaskEvent event = API__TASK_EVENT__INIT;

	event.container_id = container->id;
	event.subject = message_string(subject);
	event.pid = (uint32_t)pid;
	publish(topic, &event, NULL);
}

void container_publish_init(struct container *container, enum topic topic)
{
	Api__InitEvent event = API__INIT_EVENT__INIT;

	event.container_id = container->id;
	event.pid = (uint32_t)container->init.pid;
	if (topic == TOPIC_DELETE) {
		event.exit_status = container->init.exit_status;
		event.exited_at = &container->init.exited_at;
	}
	publish(topic, &event, NULL);
}
