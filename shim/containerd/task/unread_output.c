/* SPDX-License-Identifier: Apache-2.0 */
#include "task/unread_output.h"

#include <poll.h>

#include "runtime/docker.h"
#include "shim.h"
#include "task/supervision.h"

#define UNREAD_AFTER_MS (2 * SECOND_MS)
/* Docker deletes a task as soon as it has seen the exit. */
#define DELETE_EXPECTED_MS (3 * SECOND_MS)

/* When a full output last moved, or NEVER if none is full. */
static uint64_t backed_up_since_ms(const struct task *task)
{
	uint64_t since_ms = NEVER;

	for (int stream = STDOUT_FILENO; task->streams && stream <= STDERR_FILENO; stream++) {
		const struct relay *relay = &task->streams->relays[stream];

		if (relay->sink.fd >= 0 && poll(&(struct pollfd){ relay->sink.fd, POLLOUT }, 1, 0) == 0)
			since_ms = MIN(since_ms, relay_moved_at_ms(relay));
	}
	return since_ms;
}

static bool is_ending(const struct container *container)
{
	const struct watcher *watcher = container->watcher;

	return container->init.dead || container->abandoned ||
	       (watcher &&
	        (watcher->engine_killed || process_is_dying(&watcher->termination.processes.init)));
}

bool exec_exit_must_wait(const struct task *exec)
{
	return docker_is_namespace(shim.namespace_name) && backed_up_since_ms(exec) != NEVER &&
	       exec->container->init.state != TASK_STOPPED && is_ending(exec->container);
}

uint64_t exec_output_deadline_ms(const struct task *exec)
{
	return MIN(backed_up_since_ms(exec), now_ms()) + UNREAD_AFTER_MS;
}

void container_check_unread_output(struct container *container)
{
	bool backed_up = backed_up_since_ms(&container->init) != NEVER;

	if (!docker_is_namespace(shim.namespace_name) || container->init.operation)
		return;
	container->delete_due_ms = container->delete_due_ms ?: now_ms() + DELETE_EXPECTED_MS;
	if (now_ms() < container->delete_due_ms) {
		timer_set(&container->settle_timer, container->delete_due_ms);
		return;
	}
	for (const struct task *exec = container->execs; exec; exec = exec->next)
		backed_up |= backed_up_since_ms(exec) != NEVER;
	if (backed_up)
		supervision_request(container, REQUEST_OUTPUT_UNREAD);
}
