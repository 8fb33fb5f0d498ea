/* SPDX-License-Identifier: Apache-2.0 */
#include "task/container.h"

static struct container *containers;

void container_free(struct container *container)
{
	list_remove(&containers, container);
	task_done(&container->init);
	timer_set(&container->settle_timer, NEVER);
	free(container->teardown.error);
	free(container->oom_event);
	free(container->bundle);
	free(container->id);
	free(container);
}

void container_settle(struct container *container)
{
	timer_set(&container->settle_timer, 0);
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
	container->has_mounts = request->n_rootfs > 0;
	container->bundle = strdup(request->bundle);
	container->oom_event = event_reserve(request->id, "");
	if (task_init(&container->init, container, container->id, "", &config) < 0 || !container->bundle ||
	    !container->oom_event) {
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
	list_remove(&exec->container->execs, exec);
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
