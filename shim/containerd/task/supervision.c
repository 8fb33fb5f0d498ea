/* SPDX-License-Identifier: Apache-2.0 */
#include "task/supervision.h"

#include "shim.h"
#include "stats/stats.h"

static void publish_oom(struct container *container)
{
	Api__TaskEvent event = API__TASK_EVENT__INIT;

	/* The event says nothing but that it happened, so one in the queue is enough. */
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
		timer_set(&container->watcher_timer, watcher_deadline(container->watcher));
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
	poll_watcher(container_of(timer, struct container, watcher_timer));
}

int supervision_start(struct container *container, const struct record *record, struct error *error)
{
	struct watcher *watcher;
	int r = watcher_start(&shim.host, record, true, &watcher, error);

	if (r < 0)
		return r;
	container->watcher = watcher;
	container->watcher_watch = (struct watch){ .fd = watcher_fd(watcher), .ready = watcher_ready };
	container->watcher_timer.fire = watcher_due;
	/* Should this fail, the watcher still looks at every check interval. */
	watch_set(&container->watcher_watch, EPOLLIN);
	timer_set(&container->watcher_timer, watcher_deadline(watcher));
	return 0;
}

void supervision_skip(struct container *container)
{
	struct cgroup_id *cgroup = malloc(sizeof(*cgroup));

	if (!cgroup || cgroup_id_of(container->init.pid, cgroup) < 0) {
		free(cgroup);
		return;
	}
	container->unwatched_cgroup = cgroup;
	container->unwatched_oom_kills = stats_oom_kills(cgroup);
}

void supervision_end(struct container *container)
{
	free(container->unwatched_cgroup);
	container->unwatched_cgroup = NULL;
	if (!container->watcher)
		return;
	watch_set(&container->watcher_watch, 0);
	timer_set(&container->watcher_timer, NEVER);
	watcher_free(container->watcher);
	container->watcher = NULL;
}

bool supervision_enforces(const struct container *container)
{
	return container->watcher && watcher_record(container->watcher)->settings.mode == MODE_ENFORCE;
}

const struct cgroup_id *supervision_cgroup(const struct container *container)
{
	return container->watcher ? &watcher_record(container->watcher)->cgroup : container->unwatched_cgroup;
}

void supervision_request(struct container *container, enum request_kind kind)
{
	if (!container->watcher)
		return;
	watcher_request(container->watcher, (struct request){ .kind = kind });
	poll_watcher(container);
}

void supervision_note_exit(const struct task *task, int wait_status)
{
	struct container *container = task->container;
	uint64_t oom_kills;

	if (container->watcher && task_is_init(task)) {
		watcher_init_reaped(container->watcher, wait_status);
		poll_watcher(container);
	} else if (wait_status != 0) {
		supervision_request(container, REQUEST_CHECK);
	}
	if (!container->unwatched_cgroup)
		return;
	oom_kills = stats_oom_kills(container->unwatched_cgroup);
	if (oom_kills > container->unwatched_oom_kills)
		publish_oom(container);
	container->unwatched_oom_kills = oom_kills;
}
