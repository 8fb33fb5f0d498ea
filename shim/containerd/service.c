/* SPDX-License-Identifier: Apache-2.0 */
#include "service.h"

#include <signal.h>
#include <sys/prctl.h>

#include "api.h"
#include "sys/loop.h"
#include "task/control.h"
#include "task/create.h"
#include "task/delete.h"
#include "task/exec.h"

/* containerd gives its first connection this long. */
#define FIRST_CLIENT_MS (100 * SECOND_MS)
#define NO_CLIENTS_MS (2 * SECOND_MS)
#define FLUSH_MS (10 * SECOND_MS)
#define TRIM_MS 200

static struct {
	struct server server;
	struct timer trim, no_clients, flush;
	bool had_clients, closing;
	uint64_t closed_at_ms;
} service;

static void stop_listening(void)
{
	if (service.closing)
		return;
	service.closing = true;
	service.closed_at_ms = now_ms();
	unlink(shim.socket_path);
	server_stop_listening(&service.server);
	timer_set(&service.flush, service.closed_at_ms + FLUSH_MS);
}

/* Those that containerd has deleted do not count. */
static bool has_containers(void)
{
	const struct container *container = containers_first();

	while (container && container->phase == CONTAINER_DELETED)
		container = container->next;
	return container != NULL;
}

static void serve_connect(struct call *call)
{
	const struct container *container = container_find(request_string(&call->rpc, "id"));
	Api__PidResponse response = API__PID_RESPONSE__INIT;

	response.pid = (uint32_t)getpid();
	response.task_pid = container ? (uint32_t)container->init.pid : 0;
	call_reply(call, &response);
}

static void serve_shutdown(struct call *call)
{
	if (!has_containers())
		stop_listening();
	call_reply(call, NULL);
}

static void serve_start(struct task *task, struct call *call)
{
	if (task_is_init(task))
		start_container(task->container, call);
	else
		start_exec(task, call);
}

static void serve_delete(struct task *task, struct call *call)
{
	if (task_is_init(task))
		delete_container(task->container, call);
	else
		delete_exec(task, call);
}

/*
 * A new method also needs its messages in proto/task.proto and its name in api.[ch]. A handler answers, keeps
 * or defers each call exactly once.
 */
static const struct {
	void (*serve)(struct task *task, struct call *call);
	bool is_operation; /* it waits for the task's current operation; the others never wait for one */
} task_methods[METHODS] = {
	[METHOD_START] = { serve_start, true },
	[METHOD_DELETE] = { serve_delete, true },
	[METHOD_PAUSE] = { serve_pause, true },
	[METHOD_RESUME] = { serve_resume, true },
	[METHOD_UPDATE] = { serve_update, true },
	[METHOD_CHECKPOINT] = { serve_checkpoint, true },
	[METHOD_EXEC] = { serve_exec },
	[METHOD_STATE] = { serve_state },
	[METHOD_WAIT] = { serve_wait },
	[METHOD_KILL] = { serve_kill },
	[METHOD_PIDS] = { serve_pids },
	[METHOD_STATS] = { serve_stats },
	[METHOD_RESIZE_PTY] = { serve_resize_pty },
	[METHOD_CLOSE_IO] = { serve_close_io },
};

static void serve_task(struct call *call)
{
	enum method method = call->rpc.method;
	struct container *container = container_find(request_string(&call->rpc, "id"));
	const char *exec_id = request_string(&call->rpc, "exec_id");
	struct task *task;

	if (!container || (container->phase == CONTAINER_CREATING && method != METHOD_DELETE)) {
		call_fail(call, STATUS_NOT_FOUND, "container not created");
		return;
	}
	task = container_find_task(container, method == METHOD_EXEC ? "" : exec_id);
	if (!task)
		call_fail(call, STATUS_NOT_FOUND, "process does not exist %s", exec_id);
	else if (task_methods[method].is_operation && (task->operation || worker_is_running(&task->worker)))
		call_defer(call, &task->deferred);
	else
		task_methods[method].serve(task, call);
}

static void serve(struct call *call)
{
	timer_set(&service.trim, now_ms() + TRIM_MS);
	if (call->rpc.method == METHOD_CREATE)
		serve_create(call);
	else if (call->rpc.method == METHOD_CONNECT)
		serve_connect(call);
	else if (call->rpc.method == METHOD_SHUTDOWN)
		serve_shutdown(call);
	else
		serve_task(call);
}

/*
 * No client is connected. Either containerd is restarting and will reconnect, or it has given up on this
 * shim. In that case it has removed the bundles, and no Delete or Shutdown will come.
 */
static void check_no_clients(struct timer *timer)
{
	if (service.server.clients)
		return;
	for (struct container *container = containers_first(); container; container = container->next)
		if (container->phase == CONTAINER_PRESENT && container->init.state == TASK_STOPPED &&
		    !container->init.operation && !container->teardown.pending &&
		    !runtime_is_saved(container->bundle))
			delete_container(container, NULL);
	if (has_containers())
		timer_set(timer, now_ms() + NO_CLIENTS_MS);
	else
		stop_listening();
}

/* As when the shim is killed, containerd now runs `delete` for each container. */
static _Noreturn void stop(void)
{
	stop_listening();
	_exit(EXIT_SUCCESS);
}

static void trim(struct timer *timer)
{
	memory_trim();
}

static void wake(struct timer *timer)
{
}

int service_open(int listener)
{
	static const int ignored[] = { SIGHUP, SIGPIPE, SIGUSR1, SIGXFSZ, 0 };
	int r = loop_open();

	if (r == 0)
		r = loop_handle_signals(stop, ignored);
	if (r == 0)
		r = or_errno(prctl(PR_SET_CHILD_SUBREAPER, 1));
	if (r < 0)
		return r;
	host_init(&shim.host);
	service.server = (struct server){ &task_service, serve };
	service.trim.fire = trim;
	service.no_clients.fire = check_no_clients;
	service.flush.fire = wake;
	timer_set(&service.no_clients, now_ms() + FIRST_CLIENT_MS);
	worker_raise_own_limits();
	return server_listen(&service.server, listener);
}

static bool is_finished(void)
{
	return service.closing && !containers_first() && !streams_remain() &&
	       (publisher_is_idle() || now_ms() >= service.closed_at_ms + FLUSH_MS);
}

void service_run(void)
{
	while (!is_finished()) {
		loop_turn();
		if (service.had_clients && !service.server.clients) {
			service.had_clients = false;
			timer_set(&service.no_clients, now_ms() + NO_CLIENTS_MS);
		}
		service.had_clients |= service.server.clients > 0;
	}
	_exit(EXIT_SUCCESS);
}
