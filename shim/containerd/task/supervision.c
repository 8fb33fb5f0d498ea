/* SPDX-License-Identifier: Apache-2.0 */
#include "task/supervision.h"

#include <poll.h>
#include <signal.h>

#include "api.h"
#include "oom/detect.h"
#include "runtime.h"

/* Without a watcher the engine still needs statistics and OOM events. This cgroup is only read. */
struct unwatched_cgroup {
	struct cgroup cgroup;
	struct oom_watch watch;
	struct oom_facts facts;
	struct cgroup_id id;
};

static void publish_oom(struct container *container)
{
	Api__TaskEvent event = API__TASK_EVENT__INIT;

	/* The event carries no details, so one in the queue is enough. */
	if (container->init.state == TASK_STOPPED || publisher_is_pending(container->oom_ticket))
		return;
	event.container_id = container->id;
	container->oom_ticket = publish(TOPIC_OOM, &event, &container->oom_event);
	container->oom_at_ms = now_ms();
	container->oom_event = event_reserve(container->id, "");
}

static void poll_watcher(struct container *container)
{
	unsigned events = watcher_poll(container->watcher);

	if (events & WATCHER_OOM)
		publish_oom(container);
	if (events & WATCHER_ABANDONED)
		container->abandoned = true;
	if (events & WATCHER_EXITED)
		container->emptied = true;
	if (events & WATCHER_FINISHED)
		supervision_end(container);
	else
		timer_set(&container->watcher_timer, watcher_wake_ms(container->watcher));
	if (events)
		container_settle(container);
}

static void watcher_ready(struct watch *watch, uint32_t events)
{
	struct container *container = container_of(watch, struct container, watcher_watch);

	/* If it is init's death that woke the watcher, it gets the status along with it. */
	if (!child_collect(&container->init.child))
		poll_watcher(container);
}

static void watcher_due(struct timer *timer)
{
	struct container *container = container_of(timer, struct container, watcher_timer);

	if (container->watcher_watch.events && watcher_skip_poll(container->watcher))
		timer_set(timer, watcher_wake_ms(container->watcher));
	else
		poll_watcher(container);
}

static void open_unwatched(struct container *container)
{
	struct unwatched_cgroup *own = pages_new(sizeof(*own));

	if (!own || cgroup_id_of(container->init.pid, &own->id) < 0 ||
	    cgroup_open(&own->cgroup, &own->id) < 0) {
		pages_free(own, sizeof(*own));
		return;
	}
	container->unwatched = own;
	oom_watch_open(&own->watch, &own->cgroup, container->init.pid, &own->facts);
	oom_watch_read(&own->watch, &own->facts, now_ms());
}

/*
 * Opens a new write end of init's standard error pipe, which works even if init has closed or redirected its
 * own.
 */
static int open_log(const struct streams *streams)
{
	int source = streams->relays[streams->terminal ? STDOUT_FILENO : STDERR_FILENO].source.fd;

	if (source < 0)
		return -EBADF;
	return streams->terminal ? ioctl(source, TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
	                         : fifo_reopen(source, O_WRONLY);
}

int supervision_start(struct container *container, struct launch *launch, struct error *error)
{
	int r = launch->admitted;

	shim.host.settings.watcher = launch->watcher_settings;
	if (r == ADMITTED)
		r = admit_watch(&shim.host, &launch->admission, &launch->record, &container->watcher, error);
	if (r == ADMITTED_UNWATCHED)
		open_unwatched(container);
	if (r != ADMITTED)
		return MIN(r, 0);
	watcher_take_log(container->watcher, open_log(container->init.streams));
	container->watcher_watch =
		(struct watch){ .fd = watcher_fd(container->watcher), .ready = watcher_ready };
	container->watcher_timer.fire = watcher_due;
	/* Should this fail, the watcher still looks at every check interval. */
	watch_set(&container->watcher_watch, EPOLLIN);
	timer_set(&container->watcher_timer, 0);
	return 0;
}

void supervision_end(struct container *container)
{
	struct run_lock lock;

	if (container->unwatched) {
		oom_watch_close(&container->unwatched->watch);
		cgroup_close(&container->unwatched->cgroup);
		pages_free(container->unwatched, sizeof(*container->unwatched));
		container->unwatched = NULL;
	}
	if (!container->watcher)
		return;
	watch_set(&container->watcher_watch, 0);
	timer_set(&container->watcher_timer, NEVER);
	lock = watcher_close(container->watcher);
	run_lock_release(&lock);
	container->watcher = NULL;
}

const struct cgroup_id *supervision_cgroup(const struct container *container)
{
	if (container->watcher)
		return &watcher_record(container->watcher)->cgroup;
	return container->unwatched ? &container->unwatched->id : NULL;
}

void supervision_request(struct container *container, enum request_kind kind)
{
	if (!container->watcher)
		return;
	watcher_request(container->watcher, (struct request){ .kind = kind });
	poll_watcher(container);
}

void supervision_note_signal(struct container *container, int signal)
{
	if (!container->watcher)
		return;
	watcher_request(container->watcher, (struct request){ REQUEST_SIGNAL, .signal = (uint32_t)signal });
	timer_set(&container->watcher_timer, 0);
}

void supervision_note_exit(const struct task *task, int wait_status)
{
	struct container *container = task->container;
	struct unwatched_cgroup *unwatched = container->unwatched;

	if (container->watcher && task_is_init(task)) {
		watcher_init_reaped(container->watcher, wait_status);
		poll_watcher(container);
	} else if (wait_status != 0) {
		if (container->watcher && wait_status == SIGKILL)
			watcher_exec_killed(container->watcher, task->pid);
		supervision_request(container, REQUEST_CHECK);
	}
	if (unwatched && oom_watch_read(&unwatched->watch, &unwatched->facts, now_ms()).kills > 0)
		publish_oom(container);
}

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
	return container->init.dead || container->abandoned ||
	       (container->watcher && watcher_init_is_ending(container->watcher));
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
