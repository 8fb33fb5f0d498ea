/* SPDX-License-Identifier: Apache-2.0 */
#include "task/control.h"

#include <limits.h>
#include <signal.h>

#include "cgroup/members.h"
#include "kill/escalation.h"
#include "proto/options.pb-c.h"
#include "stats/stats.h"
#include "sys/log.h"
#include "task/supervision.h"

#define LIVE_STATES (1U << TASK_RUNNING | 1U << TASK_PAUSED)

static void answer(struct worker *worker, struct outcome *outcome)
{
	struct call *call = task_end(&container_of_worker(worker)->init);

	if (outcome->code < 0)
		call_fail(call, status_of(outcome->code), "%s", outcome->error.text);
	else
		call_reply(call, NULL);
}

static int run_verb(struct worker *worker, struct outcome *outcome)
{
	const struct container *container = container_of_worker(worker);

	return runtime_run_verb(&container->runtime, worker->argument, container->id, container->bundle,
	                        &outcome->error);
}

static void paused(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of_worker(worker);

	if (container->init.state == TASK_PAUSING) {
		container->init.state = outcome->code < 0 ? TASK_RUNNING : TASK_PAUSED;
		if (outcome->code == 0)
			container_publish(container, TOPIC_PAUSED, "", 0);
	}
	container->frozen = outcome->code == 0;
	/* A kill may have overtaken the pause, and then the watcher must thaw again. */
	supervision_request(container, REQUEST_CHECK);
	answer(worker, outcome);
}

void serve_pause(struct task *init, struct call *call)
{
	if (task_refuses(init, call, "pause", 1U << TASK_RUNNING) || !task_begin(init, call))
		return;
	init->state = TASK_PAUSING;
	task_run(init, (struct worker){ run_verb, paused, "pause" }, NULL, 0);
}

static void resumed(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of_worker(worker);

	container->frozen &= outcome->code < 0;
	if (container->init.state == TASK_PAUSED && outcome->code == 0) {
		container->init.state = TASK_RUNNING;
		container_publish(container, TOPIC_RESUMED, "", 0);
	}
	answer(worker, outcome);
}

void serve_resume(struct task *init, struct call *call)
{
	if (!task_refuses(init, call, "resume", 1U << TASK_PAUSED) && task_begin(init, call))
		task_run(init, (struct worker){ run_verb, resumed, "resume" }, NULL, 0);
}

static int update(struct worker *worker, struct outcome *outcome)
{
	const struct container *container = container_of_worker(worker);
	const Api__Any *resources = worker->argument;
	cleanup_close int input = memory_file(resources->value.data, resources->value.len);
	struct command command = { .bundle = container->bundle, .stdio = (int[]){ input, -1, -1 } };

	if (input < 0)
		return fail_because(&outcome->error, input, "cannot write the resources");
	command_add(&command, "update");
	command_add(&command, "--resources=-");
	command_add(&command, container->id);
	return runtime_run(&container->runtime, &command, &outcome->error);
}

void serve_update(struct task *init, struct call *call)
{
	const Api__UpdateRequest *request = call->rpc.request;

	if (!request->resources)
		call_fail(call, STATUS_INVALID_ARGUMENT, "the update has no resources");
	else if (!init->pid)
		call_fail(call, STATUS_FAILED_PRECONDITION, "process not created");
	else if (!task_refuses(init, call, "update", LIVE_STATES | 1U << TASK_CREATED) &&
	         task_begin(init, call))
		task_run(init, (struct worker){ update, answer, request->resources }, NULL, 0);
}

static const Api__CheckpointOptions *checkpoint_options(struct scratch *scratch, const Api__Any *any)
{
	Api__CheckpointOptions *options = message_unpack(scratch, &api__checkpoint_options__descriptor,
	                                                 any ? any->value : (ProtobufCBinaryData){ 0 });

	if (options && any_is(any, "containerd.linux.runc.CheckpointOptions"))
		options->work_path = options->image_path;
	return options;
}

/* CRIU's log is the only place that says why a dump failed. */
static void keep_dump_log(const struct container *container, const char *work, struct error *error)
{
	cleanup_arena struct arena arena = { .limit = 512 * MIB };
	const char *from = arena_format(&arena, "%s/dump.log", work);
	const char *to = arena_format(&arena, "%s/criu-dump.log", container->bundle);
	size_t length;
	char *log;

	if (from && to && file_load_at(&arena, AT_FDCWD, from, 256 * MIB, &log, &length) == 0 &&
	    file_replace(AT_FDCWD, to, log, length, 0600, 0) == 0)
		error_set(error, 0, "%s path= %s", error->text, to);
}

static void remove_flat_directory(const char *path)
{
	cleanup_dir struct dir dir = { .fd = -1 };

	dir_open(&dir, AT_FDCWD, path);
	for (const char *name; (name = dir_next(&dir));)
		unlinkat(dir.fd, name, 0);
	rmdir(path);
}

static int checkpoint(struct worker *worker, struct outcome *outcome)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const struct container *container = container_of_worker(worker);
	const Api__CheckpointRequest *request = worker->argument;
	const Api__CheckpointOptions *options = checkpoint_options(&scratch, request->options);
	struct command command = { .bundle = container->bundle };
	char own_work[PATH_MAX];
	const char *work;
	int r;

	if (!options)
		return fail(&outcome->error, -EBADMSG, "the checkpoint options are malformed");
	FORMAT(own_work, "%s/work/criu-work", container->bundle);
	work = options->work_path[0] ? options->work_path : own_work;
	command_add(&command, "checkpoint");
	command_add_option(&command, "--image-path", request->path);
	command_add_option(&command, "--work-path", work);
	command_add_option(&command, "--parent-path", options->parent_path);
	command_add_option(&command, "--manage-cgroups-mode", options->cgroups_mode);
	command_add_flag(&command, "--leave-running", !options->exit);
	command_add_flag(&command, "--tcp-established", options->open_tcp);
	command_add_flag(&command, "--ext-unix-sk", options->external_unix_sockets);
	command_add_flag(&command, "--shell-job", options->terminal);
	command_add_flag(&command, "--file-locks", options->file_locks);
	for (size_t i = 0; i < options->n_empty_namespaces; i++)
		command_add_option(&command, "--empty-ns", options->empty_namespaces[i]);
	command_add(&command, container->id);
	r = runtime_run(&container->runtime, &command, &outcome->error);
	if (r < 0)
		keep_dump_log(container, work, &outcome->error);
	remove_flat_directory(own_work);
	return r;
}

void serve_checkpoint(struct task *init, struct call *call)
{
	if (!task_refuses(init, call, "checkpoint", LIVE_STATES) && task_begin(init, call))
		task_run(init, (struct worker){ checkpoint, answer, call->rpc.request }, NULL, 0);
}

struct listing {
	const struct container *container;
	struct scratch *scratch;
	Api__PidsResponse response;
};

struct entry {
	Api__ProcessInfo process;
	Api__Any info;
};

static int describe_exec(struct scratch *scratch, const struct task *exec, struct entry *entry)
{
	Api__OneString details = API__ONE_STRING__INIT;

	details.value = exec->exec_id;
	entry->info.type_url = "containerd.runc.v1.ProcessDetails";
	entry->process.info = &entry->info;
	return message_pack(scratch, &details, &entry->info.value);
}

/* The list is full whenever its length is zero or a power of two. */
static int make_room(struct scratch *scratch, Api__PidsResponse *list)
{
	size_t size = list->n_processes * sizeof(void *);
	Api__ProcessInfo **longer;

	if (!powerof2(list->n_processes))
		return 0;
	longer = scratch_alloc(scratch, MAX(2 * size, sizeof(void *)));
	if (!longer)
		return -ENOMEM;
	list->processes = size ? memcpy(longer, list->processes, size) : longer;
	return 0;
}

static int list_process(pid_t pid, void *context)
{
	struct listing *listing = context;
	struct entry *entry = scratch_alloc(listing->scratch, sizeof(*entry));

	if (!entry || make_room(listing->scratch, &listing->response) < 0)
		return -ENOMEM;
	*entry = (struct entry){ API__PROCESS_INFO__INIT, API__ANY__INIT };
	entry->process.pid = (uint32_t)pid;
	listing->response.processes[listing->response.n_processes++] = &entry->process;
	for (const struct task *exec = listing->container->execs; exec; exec = exec->next)
		if (exec->child.pid == pid)
			return describe_exec(listing->scratch, exec, entry);
	return 0;
}

/* A containerd that has just restarted takes an error or an empty list for a leaked shim, and removes it. */
void serve_pids(struct task *init, struct call *call)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct listing listing = { init->container, &scratch, API__PIDS_RESPONSE__INIT };
	const struct cgroup_id *id = supervision_cgroup(init->container);
	bool is_live = init->pid && init->state != TASK_STOPPED;
	struct cgroup cgroup;

	if (is_live && id && cgroup_open(&cgroup, id) >= 0) {
		cgroup_each_pid(&cgroup, list_process, &listing);
		cgroup_close(&cgroup);
	}
	if (is_live && listing.response.n_processes == 0)
		list_process(init->pid, &listing);
	call_reply(call, &listing.response);
}

void serve_stats(struct task *init, struct call *call)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const struct cgroup_id *cgroup = supervision_cgroup(init->container);
	Api__OneAny response = API__ONE_ANY__INIT;
	Api__Any stats = API__ANY__INIT;
	int r = cgroup ? stats_collect(&scratch, cgroup, &stats) : 0;

	response.value = &stats;
	if (!cgroup)
		call_fail(call, STATUS_NOT_FOUND, "cgroup does not exist");
	else if (r < 0)
		call_fail_to(call, "read the cgroup", r);
	else
		call_reply(call, &response);
}

void serve_state(struct task *task, struct call *call)
{
	Api__StateResponse response = API__STATE_RESPONSE__INIT;
	enum task_state whole = task->container->init.state;
	/* An exec that could not be started has released its waiters, but has not run. */
	enum task_state own = task->pid || task_is_init(task) ? task->state : TASK_CREATED;

	response.id = task_is_init(task) ? task->container->id : task->exec_id;
	response.exec_id = task->exec_id;
	response.bundle = task->container->bundle;
	response.pid = (uint32_t)task->pid;
	response.status = own;
	if (own != TASK_STOPPED && (whole == TASK_PAUSED || whole == TASK_PAUSING))
		response.status = whole;
	response.stdin_path = task->stdio.addresses[STDIN_FILENO];
	response.stdout_path = task->stdio.addresses[STDOUT_FILENO];
	response.stderr_path = task->stdio.addresses[STDERR_FILENO];
	response.terminal = task->stdio.terminal;
	if (own == TASK_STOPPED) {
		response.exit_status = task->exit_status;
		response.exited_at = &task->exited_at;
	}
	call_reply(call, &response);
}

struct delivery {
	const struct container *container;
	int signal;
	bool all;
};

/* Allocated separately, since its worker may outlive the container. */
struct runtime_kill {
	struct worker worker;
	struct call *call;
	bool delivered; /* the shim has sent the signal too, so the runtime may find nothing to send it to */
};

static int deliver(struct worker *worker, struct outcome *outcome)
{
	const struct delivery *delivery = worker->argument;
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

static void runtime_killed(struct worker *worker, struct outcome *outcome)
{
	struct runtime_kill *kill = container_of(worker, struct runtime_kill, worker);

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
		r = worker_start(&kill->worker, NULL, 0);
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
		.settings = container->watcher ? &watcher_record(container->watcher)->settings : NULL,
	});
}

static void leftovers_killed(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of(worker, struct container, background_worker);

	if (outcome->code < 0 && !says_it_has_ended(outcome->error.text))
		log_line("container %s: %s", container->id, outcome->error.text);
	container_settle(container);
}

void kill_leftovers(struct container *container)
{
	struct delivery delivery = { container, SIGKILL, true };

	if (container->init.state == TASK_STOPPED || !actions_for(&delivery, true))
		return;
	container->background_worker = (struct worker){ deliver, leftovers_killed, &delivery };
	if (worker_start(&container->background_worker, NULL, 0) < 0)
		log_line("container %s: cannot start a worker to kill its other processes", container->id);
	container->background_worker.argument = NULL;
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
