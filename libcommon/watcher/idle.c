/* SPDX-License-Identifier: Apache-2.0 */
#include "watcher/idle.h"

#include "base/parse.h"
#include "sys/kernel_log.h"

#define V2_KEY "usage_usec "
/* Each change rewrites the record, so a shorter pause is not noted. */
#define IDLE_NOTED_MS (2 * SECOND_MS)

void watcher_open_idle(struct watcher *watcher)
{
	const struct cgroup *cgroup = &watcher->termination.processes.cgroup;
	const struct cgroup_dir *v1 = cgroup_id_find(&watcher->record.cgroup, "cpuacct");
	cleanup_close int dir = v1 ? cgroup_dir_open(&watcher->record.cgroup, v1) : -1;

	watcher->idle.cpu_time = v1 ? file_open(dir, "cpuacct.usage", O_RDONLY)
	                            : file_open(cgroup->dirs[CGROUP_UNIFIED], "cpu.stat", O_RDONLY);
}

bool watcher_cpu_time_stood_still(struct watcher *watcher)
{
	uint64_t before = watcher->idle.cpu_time_used, used;
	char text[sizeof(V2_KEY "18446744073709551615")];
	const char *digits;

	file_reread(watcher->idle.cpu_time, text, sizeof(text));
	digits = skip_prefix(text, V2_KEY) ?: text;
	used = watcher->idle.cpu_time_used = next_number(&digits, 10);
	if (used > 0 && used == before)
		return true;
	watcher->idle.busy_ms = watcher->now_ms;
	return false;
}

void watcher_note_idle_after_oom(struct watcher *watcher)
{
	struct oom_facts *oom = &watcher->record.oom;
	uint64_t since_ms = MAX(watcher->idle.busy_ms, watcher->memory.killed_ms);

	if (oom->kills == 0 || watcher->record.state != STATE_RUNNING ||
	    watcher->now_ms - since_ms < IDLE_NOTED_MS)
		since_ms = 0;
	watcher->unsaved |= oom->idle_since_ms != since_ms;
	oom->idle_since_ms = since_ms;
}

bool watcher_can_idle(const struct watcher *watcher)
{
	const struct record *record = &watcher->record;
	struct task_status init;

	/* A limit can be reached, and a stall go on, while no process of the container runs. */
	if (record->state != STATE_RUNNING || watcher->unsaved || watcher->warning ||
	    record->settings.thrash_timeout_ms > 0)
		return false;
	/* A later check has yet to note it. */
	if (record->oom.kills > 0 && record->oom.idle_since_ms == 0)
		return false;
	/* In any other state, SIGKILL could be left pending without making init run. */
	return task_status_read(watcher->termination.processes.init.proc_dir, ".", &init) == 0 &&
	       init.state == 'S';
}

bool watcher_is_still_idle(struct watcher *watcher)
{
	/* Left unread, a neighbour's OOM kill could later be taken for the container's. */
	if (!watcher_cpu_time_stood_still(watcher) || kernel_log_has_news(watcher->memory.watch.log.fd))
		return false;
	/* The v1 freezer stops a sleeper without waking it, and only the shim tells of a pause. */
	return watcher->integration->hosts_watcher ||
	       watcher->termination.processes.cgroup.v2[CGROUP_FREEZER] ||
	       !process_is_dying(&watcher->termination.processes.init);
}
