/* SPDX-License-Identifier: Apache-2.0 */
#include "task/delete.h"

#include <signal.h>

#include "api.h"
#include "format/oci.h"
#include "lifecycle/reconcile.h"
#include "rootfs.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "task/control.h"
#include "task/supervision.h"

/* The init of a runtime that was killed ends by itself when it finds the runtime gone. */
#define STRAY_INIT_MS SECOND_MS

/* A runtime that was killed before it saved its state knows nothing of the cgroup that it had made. */
static void remove_stray_cgroup(const char *bundle)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *spec = NULL;
	const char *path;

	if (oci_spec_load(&arena, bundle, &spec, NULL) < 0)
		return;
	path = json_string_or(json_path(spec, "linux.cgroupsPath"), "");
	for (uint64_t began = now_ms();
	     cgroup_remove_path(path) == -EBUSY && now_ms() - began < STRAY_INIT_MS;)
		sleep_ms(backoff_ms(now_ms() - began, 50));
}

static int tear_down(struct worker *worker, struct outcome *outcome)
{
	const struct container *container = container_of_worker(worker);
	const struct teardown *teardown = &container->teardown;
	int deleted = 0, unmounted = 0;

	/* Without a watcher to thaw it, the runtime would take it for paused, and refuse. */
	if (container->frozen && !container->watcher)
		runtime_run_verb(&container->runtime, "resume", container->id, container->bundle, NULL);
	if (teardown->skips_runtime)
		runtime_mark_abandoned(&container->runtime, container->id);
	else if (container->runtime.path[0])
		deleted = runtime_delete(&container->runtime, container->id, container->bundle,
		                         teardown->force, &outcome->error);
	if (teardown->removes_cgroup)
		remove_stray_cgroup(container->bundle);
	if (container->has_mounts)
		unmounted = rootfs_unmount(container->bundle, teardown->skips_runtime,
		                           deleted < 0 ? NULL : &outcome->error);
	if (deleted == 0 && unmounted == 0)
		runtime_unsave(container->bundle);
	if (container->init.pid && !container->watcher) {
		host_open(&shim.host);
		reconcile_deleted(&shim.host, &(struct container_key){ container->id, INTEGRATION_SHIM,
		                                                       shim.namespace_name });
	}
	return deleted ?: unmounted;
}

/* A Delete that was repeated while the first one ran has the same answer. */
static void answer_deletes(struct task *init)
{
	for (struct call **place = &init->deferred; *place;)
		if ((*place)->rpc.method == METHOD_DELETE)
			task_reply_deleted(init, call_take(place));
		else
			place = &(*place)->next;
	task_reply_deleted(init, task_end(init));
}

static void fail_operation(struct container *container)
{
	struct teardown *teardown = &container->teardown;

	call_fail(task_end(&container->init), status_of(teardown->code), "%s",
	          teardown->error ?: strerror(-teardown->code));
	free(teardown->error);
	*teardown = (struct teardown){ .force = teardown->force };
}

static void finish_part(struct container *container)
{
	if (--container->teardown.pending > 0)
		return;
	if (container->phase == CONTAINER_PRESENT && container->teardown.code < 0) {
		fail_operation(container); /* it can be tried again */
		return;
	}
	if (!container->teardown.skips_runtime) {
		container->runtime.path[0] = '\0';
		supervision_request(container, REQUEST_DELETED);
	}
	if (container->phase == CONTAINER_CREATING) {
		fail_operation(container);
	} else {
		while (container->execs)
			container_remove_exec(container->execs);
		container_publish_init(container, TOPIC_DELETE);
		answer_deletes(&container->init);
	}
	container->phase = CONTAINER_DELETED;
	container_settle(container);
}

static void keep_failure(struct teardown *teardown, int code, const struct error *error)
{
	teardown->code = code;
	teardown->error = strdup(error->text);
}

static void torn_down(struct worker *worker, struct outcome *outcome)
{
	struct container *container = container_of_worker(worker);

	if (outcome->code < 0 && container->teardown.code == 0)
		keep_failure(&container->teardown, outcome->code, &outcome->error);
	else if (outcome->code < 0)
		log_line("container %s: %s", container->id, outcome->error.text);
	finish_part(container);
}

static void drained(void *context)
{
	struct container *container = context;

	container->init.streams = NULL;
	finish_part(container);
}

static void begin_teardown(struct container *container)
{
	container->teardown.pending = container->init.streams ? 2 : 1;
	/* The runtime would wait for the survivors, and then fail. */
	container->teardown.skips_runtime = container->abandoned && !container->emptied;
	streams_close(container->init.streams, drained, container);
	task_run(&container->init, (struct worker){ .work = tear_down, .done = torn_down }, NULL, 0);
}

void delete_container(struct container *container, struct call *call)
{
	struct task *init = &container->init;

	if (task_refuses(init, call, "delete", 1U << TASK_CREATED | 1U << TASK_STOPPED))
		return;
	if (init->state == TASK_CREATED && init->pid) {
		kill_container(container, NULL, SIGKILL, false);
		call_defer(call, &init->deferred);
		return;
	}
	if (call && !task_begin(init, call))
		return;
	if (init->state == TASK_CREATED) { /* a restore that was never started */
		task_note_exit(init, 0);
		task_report_exit(init);
	}
	begin_teardown(container);
}

void roll_back_container(struct container *container, int code, const struct error *error)
{
	keep_failure(&container->teardown, code, error);
	streams_cut(container->init.streams);
	begin_teardown(container);
}
