/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The shim's containers: their tasks and their watchers. */

#include "runtime.h"
#include "task/task.h"
#include "watcher/watcher.h"

struct container {
	struct container *next;
	char *id, *bundle;
	struct task init, *execs;
	enum {
		CONTAINER_CREATING,
		CONTAINER_PRESENT,
		CONTAINER_DELETED, /* containerd is done with it, but its watcher is not */
	} phase;
	struct creation *creation; /* until init is launched */

	struct runtime runtime; /* without a path while the runtime does not know the container */
	uid_t io_uid;
	gid_t io_gid;
	bool has_mounts, own_pid_namespace;
	bool frozen; /* paused and not resumed, whether or not init has died since */

	struct watcher *watcher; /* NULL if unwatched */
	struct watch watcher_watch;
	struct timer watcher_timer;
	bool emptied, abandoned;
	struct unwatched_cgroup *unwatched;
	struct queued_event *oom_event;
	uint64_t oom_ticket, oom_at_ms;
	uint64_t delete_due_ms; /* 0 until the exit has been reported to Docker */
	struct timer settle_timer;
	struct worker background_worker; /* a run of the runtime that no call waits for */

	struct teardown {
		unsigned pending; /* of two parts that run side by side: the drain and the worker */
		bool force, skips_runtime, removes_cgroup;
		int code;
		char *error;
	} teardown;
};

/* For the worker of a container's init. */
static inline struct container *container_of_worker(struct worker *worker)
{
	return container_of(worker, struct container, init.worker);
}

/* NULL without memory. */
struct container *container_new(const Api__CreateRequest *request);
void container_free(struct container *container);
/* A deleted container is not found. */
struct container *container_find(const char *id);
struct task *container_find_task(struct container *container, const char *exec_id);
void container_remove_exec(struct task *exec);

struct container *containers_first(void);

/* In a later turn of the loop, reports an exit or frees a deleted container, if the time has come. */
void container_settle(struct container *container);

void container_publish(const struct container *container, enum topic topic, const char *subject, pid_t pid);
void container_publish_init(struct container *container, enum topic topic);
