/* SPDX-License-Identifier: Apache-2.0 */
#include "task/create.h"

#include <signal.h>

#include "api.h"
#include "rootfs.h"
#include "task/delete.h"
#include "task/exit.h"
#include "task/launch.h"
#include "task/supervision.h"

#define CALLER_CHECK_MS 100
/* A runtime that is killed cannot clean up after itself, so it gets a moment to finish. */
#define RUNTIME_GRACE_MS (2 * SECOND_MS)

static bool is_restore(const struct creation *creation)
{
	return creation->request->checkpoint[0];
}

/* A Delete during the creation is containerd cleaning up after a caller that has given up. */
static bool is_unwanted(const struct task *init)
{
	for (const struct call *call = init->deferred; call; call = call->next)
		if (call->rpc.method == METHOD_DELETE)
			return true;
	return call_is_abandoned(init->operation);
}

/* A launch can wait for minutes: for a GPU, a logger or a hook. */
static void check_caller(struct timer *timer)
{
	struct creation *creation = container_of(timer, struct creation, caller_check);
	struct task *init = &creation->container->init;

	if (!is_unwanted(init))
		creation->wanted_at_ms = now_ms();
	else if (!creation->launch->runtime.path[0] || now_ms() >= creation->wanted_at_ms + RUNTIME_GRACE_MS)
		worker_cancel(&init->worker);
	timer_set(timer, now_ms() + CALLER_CHECK_MS);
}

static void ignore_exit(struct child *child, int wait_status)
{
}

static void undo_launch(struct container *container, const struct outcome *outcome)
{
	struct child init = { .exited = ignore_exit };
	const struct record *record = &container->creation->launch->record;

	if (outcome->pid > 0)
		child_adopt(&init, outcome->pid);
	child_signal(&init, SIGKILL);
	child_forget(&init);
	container->init.pid = 0;
	container->teardown.force = true;
	container->teardown.removes_cgroup = container->creation->launch->making_cgroup;
	if (record->run.token[0])
		admit_cancel(&shim.host, record);
}

/* Takes over from the worker. If init has already exited, adopt_init() handles that. */
static int finish_launch(struct container *container, struct outcome *outcome)
{
	struct launch *launch = container->creation->launch;
	struct task *init = &container->init;
	int r;

	timer_set(&container->creation->caller_check, NEVER);
	container->runtime = launch->runtime;
	container->io_uid = launch->io_uid;
	container->io_gid = launch->io_gid;
	container->own_pid_namespace = launch->record.own_pid_namespace;
	init->pid = outcome->pid;
	if (outcome->code == 0 && is_unwanted(init))
		outcome->code = fail(&outcome->error, -ECANCELED, "the caller has given up");
	r = streams_connect(init->streams, &init->stdio, outcome);
	if (r == 0 && init->pid)
		r = supervision_start(container, launch, &outcome->error);
	if (r < 0)
		undo_launch(container, outcome);
	return r;
}

static void adopt_init(struct container *container)
{
	creation_end(container);
	container->init.child.exited = container_task_exited;
	child_adopt(&container->init.child, container->init.pid);
}

static void publish_created(const struct container *container, const Api__CreateRequest *request)
{
	Api__TaskIo io = API__TASK_IO__INIT;
	Api__TaskCreate event = API__TASK_CREATE__INIT;

	io.stdin_path = request->stdin_path;
	io.stdout_path = request->stdout_path;
	io.stderr_path = request->stderr_path;
	io.terminal = request->terminal;
	event.container_id = request->id;
	event.bundle = request->bundle;
	event.n_rootfs = request->n_rootfs;
	event.rootfs = request->rootfs;
	event.io = &io;
	event.checkpoint = request->checkpoint;
	event.pid = (uint32_t)container->init.pid;
	publish(TOPIC_CREATE, &event, NULL);
}

static int create(struct worker *worker, struct outcome *outcome)
{
	const struct container *container = container_of_worker(worker);
	const struct creation *creation = container->creation;
	int r = rootfs_mount(container->bundle, creation->request->rootfs, creation->request->n_rootfs,
	                     &outcome->error);

	return r < 0 || is_restore(creation) ? r : launch_init(container, outcome);
}

static void created(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of_worker(worker);
	int r = finish_launch(container, outcome);

	if (r < 0) {
		roll_back_container(container, r, &outcome->error);
		return;
	}
	container->phase = CONTAINER_PRESENT;
	publish_created(container, container->creation->request);
	task_reply_pid(&container->init, task_end(&container->init));
	if (container->init.pid)
		adopt_init(container);
}

static void watch_caller(struct creation *creation)
{
	creation->wanted_at_ms = now_ms();
	creation->caller_check.fire = check_caller;
	timer_set(&creation->caller_check, now_ms() + CALLER_CHECK_MS);
}

static bool check_request(const Api__CreateRequest *request, struct call *call)
{
	if (!id_is_valid(request->id))
		call_fail(call, STATUS_INVALID_ARGUMENT, "\"%s\" is not a valid container id", request->id);
	else if (request->bundle[0] != '/' || strlen(request->bundle) >= BUNDLE_SIZE)
		call_fail(call, STATUS_INVALID_ARGUMENT,
		          "the bundle must be an absolute path of under %d bytes: \"%s\"", BUNDLE_SIZE,
		          request->bundle);
	else if (container_find(request->id))
		call_fail(call, STATUS_ALREADY_EXISTS, "container %s", request->id);
	else
		return true;
	return false;
}

void serve_create(struct call *call)
{
	const Api__CreateRequest *request = call->rpc.request;
	struct worker worker = { .work = create, .done = created };
	struct container *container;

	if (!check_request(request, call) || !(call = call_keep(call)))
		return;
	container = container_new(request);
	if (container && creation_begin(container, request) < 0) {
		creation_end(container);
		container_free(container);
		container = NULL;
	}
	if (!container) {
		call_fail_to(call, "create the container", -ENOMEM);
		return;
	}
	container->init.operation = call;
	container->settle_timer.fire = container_check_exit;
	watch_caller(container->creation);
	if (is_restore(container->creation))
		task_run(&container->init, worker, NULL, 0);
	else
		task_launch(&container->init, worker);
}

static int start(struct worker *worker, struct outcome *outcome)
{
	const struct container *container = container_of_worker(worker);

	if (container->creation)
		return launch_init(container, outcome);
	return runtime_run_verb(&container->runtime, "start", container->id, container->bundle,
	                        &outcome->error);
}

static void started(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of_worker(worker);
	struct task *init = &container->init;
	bool restored = container->creation;
	int r = restored ? finish_launch(container, outcome) : outcome->code;

	if (r < 0) {
		call_fail(task_end(init), status_of(r), "%s", outcome->error.text);
	} else {
		init->state = TASK_RUNNING;
		container_publish_init(container, TOPIC_START);
		task_reply_pid(init, task_end(init));
	}
	if (restored && r == 0) {
		adopt_init(container);
	} else if (restored) {
		task_note_exit(init, EXIT_START_FAILED);
		task_report_exit(init);
	}
	container_settle(container);
}

void start_container(struct container *container, struct call *call)
{
	struct worker worker = { .work = start, .done = started };
	struct task *init = &container->init;

	if (task_refuses(init, call, "start", 1U << TASK_CREATED) || !task_begin(init, call))
		return;
	if (container->creation) {
		watch_caller(container->creation);
		task_launch(init, worker);
	} else {
		init->starting = true;
		task_run(init, worker, NULL, 0);
	}
}
