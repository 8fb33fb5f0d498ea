/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A process that containerd asked for: a container's init, or an exec. */

#include "io/streams.h"
#include "publisher.h"
#include "ttrpc/server.h"

#define EXIT_KILLED 137
#define EXIT_START_FAILED 255

/* The state as reported to containerd, with containerd's numbers. */
enum task_state {
	TASK_CREATED = 1,
	TASK_RUNNING = 2,
	TASK_STOPPED = 3,
	TASK_PAUSED = 4,
	TASK_PAUSING = 5,
};

struct task {
	struct container *container;
	char *container_id;
	struct task *next;
	char *exec_id; /* "" for init */
	enum task_state state;
	pid_t pid;
	struct child child;
	bool starting; /* an exit must wait, so that it does not overtake the event for the start */
	bool dead;     /* the exit below is known, though perhaps not reported yet */
	uint32_t exit_status;
	Api__Timestamp exited_at;
	struct queued_event *exit_event;
	struct call *waiters;
	struct timer output_timer; /* while the waiters are kept for the last output */
	uint64_t stopped_at_ms;

	/* One operation at a time changes a task. Those that arrive meanwhile are deferred. */
	struct call *operation, *deferred;
	struct worker worker;

	struct stdio_config stdio;
	struct streams *streams;
	/* An exec's process.json, until it is started. */
	struct arena spec_memory;
	const char *spec;
};

/* Takes all the memory that the task's end will need. After a failure too, call task_done(). */
int task_init(struct task *task, struct container *container, char *container_id, const char *exec_id,
              const struct stdio_config *config);
/* Answers whoever still waits for the task, and leaves its streams to drain by themselves. */
void task_done(struct task *task);

static inline bool task_is_init(const struct task *task)
{
	return !task->exec_id[0];
}

/* Makes the call the task's operation. Without memory, it fails the call and returns false. */
bool task_begin(struct task *task, struct call *call);
/* Ends the operation and returns its call, to be answered. */
struct call *task_end(struct task *task);
/* Starts a worker for the operation. If that fails, `done` is called before this returns. */
void task_run(struct task *task, struct worker worker, const int *keep, size_t keep_count);
/* The same with the task's streams: they are opened first, and the worker keeps its ends of them. */
void task_launch(struct task *task, struct worker worker);
/* Fails the call, and returns true, unless the task is in one of the states in the mask of 1 << state. */
bool task_refuses(const struct task *task, struct call *call, const char *verb, unsigned states);

/* Only the first call has an effect. */
void task_note_exit(struct task *task, uint32_t exit_status);
/* Marks the task as stopped and releases its waiters. One that has run also gets its exit event. */
void task_report_exit(struct task *task);
void task_reply_pid(const struct task *task, struct call *call);
void task_reply_deleted(struct task *task, struct call *call);

void serve_wait(struct task *task, struct call *call);
void serve_resize_pty(struct task *task, struct call *call);
void serve_close_io(struct task *task, struct call *call);
