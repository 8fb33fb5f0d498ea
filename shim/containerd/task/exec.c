/* SPDX-License-Identifier: Apache-2.0 */
#include "task/exec.h"

#include <limits.h>
#include <signal.h>

#include "task/exit.h"

/* The request's terminal flag overrides the spec's. */
static int copy_spec(const Api__ExecRequest *request, struct task *exec, struct error *error)
{
	struct json *spec;
	int r;

	if (!request->spec || request->spec->value.len == 0)
		return fail(error, -EBADMSG, "exec %s has no process spec", request->exec_id);
	exec->spec_memory = JSON_ARENA;
	r = json_parse(&exec->spec_memory, (const char *)request->spec->value.data, request->spec->value.len,
	               "the process spec", &spec, error);
	if (r < 0)
		return r == -ENOMEM ? r : -EBADMSG;
	if (!json_is(spec, JSON_OBJECT))
		return fail(error, -EBADMSG, "the process spec is not an object");
	json_add_bool(spec, "terminal", request->terminal);
	exec->spec = json_print(spec, NULL);
	return exec->spec ? 0 : fail_because(error, -ENOMEM, "cannot keep the process spec");
}

static int add_exec(struct container *container, const Api__ExecRequest *request, struct error *error)
{
	struct stdio_config config = { { request->stdin_path, request->stdout_path, request->stderr_path },
		                       request->terminal };
	struct task *exec = malloc(sizeof(*exec));
	int r = exec ? task_init(exec, container, container->id, request->exec_id, &config) : -ENOMEM;

	if (r < 0)
		error_set(error, r, "cannot add exec %s", request->exec_id);
	if (!exec)
		return r;
	exec->next = container->execs;
	container->execs = exec;
	if (r == 0)
		r = copy_spec(request, exec, error);
	if (r < 0)
		container_remove_exec(exec);
	return r;
}

void serve_exec(struct task *init, struct call *call)
{
	const Api__ExecRequest *request = call->rpc.request;
	struct error error;
	int r;

	if (!id_is_valid(request->exec_id)) {
		call_fail(call, STATUS_INVALID_ARGUMENT, "\"%s\" is not a valid exec id", request->exec_id);
	} else if (container_find_task(init->container, request->exec_id)) {
		call_fail(call, STATUS_ALREADY_EXISTS, "id %s", request->exec_id);
	} else if (!task_refuses(init, call, "exec in", 1U << TASK_CREATED | 1U << TASK_RUNNING)) {
		r = add_exec(init->container, request, &error);
		if (r < 0) {
			call_fail(call, status_of(r), "%s", error.text);
			return;
		}
		container_publish(init->container, TOPIC_EXEC_ADDED, request->exec_id, 0);
		call_reply(call, NULL);
	}
}

static int start(struct worker *worker, struct outcome *outcome)
{
	const struct task *exec = container_of(worker, struct task, worker);
	const struct container *container = exec->container;
	struct command command = { .bundle = container->bundle, .stdio = exec->streams->worker_fds };
	/* In memory, because the environment in it may hold secrets. */
	cleanup_close int spec = memory_file(exec->spec, strlen(exec->spec));
	char spec_path[64], pid_file[PATH_MAX];
	int r;

	if (spec < 0)
		return fail_because(&outcome->error, spec, "cannot write the process spec");
	FORMAT(spec_path, "/proc/%d/fd/%d", getpid(), spec);
	FORMAT(pid_file, "%s/exec.%d.pid", container->bundle, getpid());
	command_add(&command, "exec");
	command_add_option(&command, "--process", spec_path);
	command_add_option(&command, "--console-socket", exec->streams->console.path);
	command_add(&command, "--detach");
	command_add_option(&command, "--pid-file", pid_file);
	command_add(&command, container->id);
	r = streams_prepare(exec->streams, &exec->stdio, exec->exec_id, container->io_uid, container->io_gid,
	                    outcome);
	if (r == 0)
		r = runtime_run(&container->runtime, &command, &outcome->error);
	if (r == 0)
		r = pid_file_read(pid_file, &outcome->error);
	unlink(pid_file);
	outcome->pid = MAX(r, 0);
	return MIN(r, 0);
}

static void fail_start(struct task *exec, struct call *call, enum status status, const char *reason)
{
	task_note_exit(exec, EXIT_START_FAILED);
	task_report_exit(exec);
	call_fail(call, status, "%s", reason);
}

static void started(struct worker *worker, struct outcome *outcome)
{
	struct task *exec = container_of(worker, struct task, worker);
	int r = streams_connect(exec->streams, &exec->stdio, outcome);

	arena_done(&exec->spec_memory);
	exec->spec = NULL;
	if (r < 0) {
		fail_start(exec, task_end(exec), status_of(r), outcome->error.text);
	} else {
		exec->pid = outcome->pid;
		exec->state = TASK_RUNNING;
		container_publish(exec->container, TOPIC_EXEC_STARTED, exec->exec_id, exec->pid);
		task_reply_pid(exec, task_end(exec));
	}
	exec->child.exited = container_task_exited;
	if (outcome->pid > 0)
		child_adopt(&exec->child, outcome->pid);
	if (r < 0)
		child_signal(&exec->child, SIGKILL);
	container_settle(exec->container);
}

void start_exec(struct task *exec, struct call *call)
{
	const struct task *init = &exec->container->init;

	if (task_refuses(exec, call, "start", 1U << TASK_CREATED))
		return;
	/* Else a stream of execs could put off init's exit, or outlive it in a shared PID namespace. */
	if (!init->child.pid || init->state == TASK_STOPPED)
		fail_start(exec, call, STATUS_FAILED_PRECONDITION, "the container's init is not running");
	else if (task_begin(exec, call))
		task_launch(exec, (struct worker){ .work = start, .done = started });
}

static void drained(void *context)
{
	struct task *exec = context;

	exec->streams = NULL;
	container_remove_exec(exec);
}

void delete_exec(struct task *exec, struct call *call)
{
	if (task_refuses(exec, call, "delete", 1U << TASK_CREATED | 1U << TASK_STOPPED) ||
	    !task_begin(exec, call))
		return;
	if (exec->streams)
		streams_close(exec->streams, drained, exec);
	else
		container_remove_exec(exec);
}
