/* SPDX-License-Identifier: Apache-2.0 */
#include "task/kill.h"

#include <signal.h>

#include "cgroup/members.h"
#include "policy/signal.h"
#include "sys/log.h"
#include "task/supervision.h"

struct delivery {
	const struct container *container;
	int signal;
	bool all;
};

/* A job of its own, since it may outlive the container. */
struct runtime_kill {
	struct job job;
	struct call *call;
	bool delivered; /* the shim has sent the signal too, so the runtime may find nothing to send it to */
};

static int deliver(struct job *job, struct outcome *outcome)
{
	const struct delivery *delivery = job->argument;
	struct command command = { .bundle = delivery->container->bundle };
	char number[16];

	FORMAT(number, "%d", delivery->signal);
	command_add(&command, "kill");
	command_add_flag(&command, "--all", delivery->all);
	command_add(&command, delivery->container->id);
	command_add(&command, number);
	return runtime_run(&delivery->container->runtime, &command, &outcome->error);
}

static bool says_it_has_ended(const char *message)
{
	return strstr(message, "not running") || strstr(message, "no such process") ||
	       strstr(message, "No such process") || strstr(message, "already finished") ||
	       strstr(message, "does not exist");
}

static void runtime_killed(struct job *job, struct outcome *outcome)
{
	struct runtime_kill *kill = container_of(job, struct runtime_kill, job);

	if (outcome->code == 0 || kill->delivered)
		call_reply(kill->call, NULL);
	else if (says_it_has_ended(outcome->error.text))
		call_fail(kill->call, STATUS_NOT_FOUND, "process already finished");
	else
		call_fail(kill->call, status_of(outcome->code), "%s", outcome->error.text);
	free(kill);
}

static void kill_through_runtime(const struct delivery *delivery, struct call *call, bool delivered)
{
	struct runtime_kill *kill;
	int r = -ENOMEM;

	if (!(call = call_keep(call)))
		return;
	kill = malloc(sizeof(*kill));
	if (kill) {
		*kill = (struct runtime_kill){ { deliver, runtime_killed, delivery }, call, delivered };
		r = job_start(&kill->job, NULL, 0);
	}
	if (r < 0) {
		free(kill);
		call_fail_to(call, "run the runtime's kill", r);
	}
}

static unsigned actions_for(const struct delivery *delivery, bool ended)
{
	const struct container *container = delivery->container;

	return signal_actions(&(struct signal_request){
		.signal = delivery->signal,
		.all = delivery->all,
		.ended = ended,
		.paused = container->init.state == TASK_PAUSED || container->init.state == TASK_PAUSING,
		.own_pid_namespace = container->own_pid_namespace,
		.native_runtime = runtime_is_native(&container->runtime),
		.settings = container->watcher ? &container->watcher->record.settings : NULL,
	});
}

static void leftovers_killed(struct job *job, struct outcome *outcome)
{
	struct container *container = container_of(job, struct container, background_job);

	if (outcome->code < 0 && !says_it_has_ended(outcome->error.text))
		log_line("container %s: %s", container->id, outcome->error.text);
	container_settle(container);
}

void kill_leftovers(struct container *container)
{
	struct delivery delivery = { container, SIGKILL, true };

	if (container->init.state == TASK_STOPPED || !actions_for(&delivery, true))
		return;
	container->background_job = (struct job){ deliver, leftovers_killed, &delivery };
	if (job_start(&container->background_job, NULL, 0) < 0)
		log_line("container %s: cannot start a worker to kill its other processes", container->id);
	container->background_job.argument = NULL;
}

static int signal_cgroup(const struct container *container, int signal)
{
	struct cgroup cgroup;
	int r = cgroup_open(&cgroup, supervision_cgroup(container));

	if (r < 0)
		return r;
	cgroup_signal(&cgroup, signal);
	cgroup_close(&cgroup);
	return 0;
}

static void reply_sent(struct call *call, int r)
{
	/* A container whose init is dead runs on, as containerd sees it, until its last process has gone. */
	if (r < 0 && r != -ESRCH)
		call_fail_to(call, "send the signal", r);
	else
		call_reply(call, NULL);
}

void kill_container(struct container *container, struct call *call, int signal, bool all)
{
	const struct delivery delivery = { container, signal, all };
	bool ended = container->init.state == TASK_STOPPED;
	unsigned actions = actions_for(&delivery, ended);
	int r = 0;

	if (actions & SIGNAL_BY_WATCHER)
		supervision_request(container, REQUEST_KILL);
	else
		supervision_note_signal(container, signal);
	if (actions & SIGNAL_INIT)
		r = child_signal(&container->init.child, signal);
	if (actions & SIGNAL_CGROUP)
		r = signal_cgroup(container, signal);
	if (call && (actions & SIGNAL_BY_RUNTIME))
		kill_through_runtime(&delivery, call, ended || (actions & SIGNAL_INIT));
	else if (call)
		reply_sent(call, r);
}

void serve_kill(struct task *task, struct call *call)
{
	const Api__KillRequest *request = call->rpc.request;
	bool all = request->all && task_is_init(task);

	if (request->signal >= NSIG)
		call_fail(call, STATUS_INVALID_ARGUMENT, "there is no signal %u", request->signal);
	else if (!task->pid && task->starting)
		call_defer(call, &task->deferred);
	else if (!task->pid && !task_is_init(task))
		call_fail(call, STATUS_FAILED_PRECONDITION, "process not created");
	else if (!task->pid || (task->state == TASK_STOPPED && !all))
		call_fail(call, STATUS_NOT_FOUND, "process already finished");
	else if (task_is_init(task))
		kill_container(task->container, call, (int)request->signal, all);
	else
		reply_sent(call, child_signal(&task->child, (int)request->signal));
}
