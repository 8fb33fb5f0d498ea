/* SPDX-License-Identifier: Apache-2.0 */
#include "task/control.h"

#include <limits.h>

#include "proto/options.pb-c.h"
#include "task/supervision.h"

#define LIVE_STATES (1U << TASK_RUNNING | 1U << TASK_PAUSED)

static void answer(struct job *job, struct outcome *outcome)
{
	struct call *call = task_end(&container_of_job(job)->init);

	if (outcome->code < 0)
		call_fail(call, status_of(outcome->code), "%s", outcome->error.text);
	else
		call_reply(call, NULL);
}

static int run_verb(struct job *job, struct outcome *outcome)
{
	const struct container *container = container_of_job(job);

	return runtime_run_verb(&container->runtime, job->argument, container->id, container->bundle,
	                        &outcome->error);
}

static void paused(struct job *job, struct outcome *outcome)
{
	struct container *container = container_of_job(job);

	if (container->init.state == TASK_PAUSING) {
		container->init.state = outcome->code < 0 ? TASK_RUNNING : TASK_PAUSED;
		if (outcome->code == 0)
			container_publish(container, TOPIC_PAUSED, "", 0);
	}
	container->frozen = outcome->code == 0;
	/* A kill may have overtaken the pause, and then the watcher must thaw again. */
	supervision_request(container, REQUEST_CHECK);
	answer(job, outcome);
}

void serve_pause(struct task *init, struct call *call)
{
	if (task_refuses(init, call, "pause", 1U << TASK_RUNNING) || !task_begin(init, call))
		return;
	init->state = TASK_PAUSING;
	task_run(init, (struct job){ run_verb, paused, "pause" }, NULL, 0);
}

static void resumed(struct job *job, struct outcome *outcome)
{
	struct container *container = container_of_job(job);

	container->frozen &= outcome->code < 0;
	if (container->init.state == TASK_PAUSED && outcome->code == 0) {
		container->init.state = TASK_RUNNING;
		container_publish(container, TOPIC_RESUMED, "", 0);
	}
	answer(job, outcome);
}

void serve_resume(struct task *init, struct call *call)
{
	if (!task_refuses(init, call, "resume", 1U << TASK_PAUSED) && task_begin(init, call))
		task_run(init, (struct job){ run_verb, resumed, "resume" }, NULL, 0);
}

static int update(struct job *job, struct outcome *outcome)
{
	const struct container *container = container_of_job(job);
	const Api__Any *resources = job->argument;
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
		task_run(init, (struct job){ update, answer, request->resources }, NULL, 0);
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

static int checkpoint(struct job *job, struct outcome *outcome)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	const struct container *container = container_of_job(job);
	const Api__CheckpointRequest *request = job->argument;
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
		task_run(init, (struct job){ checkpoint, answer, call->rpc.request }, NULL, 0);
}
