/* SPDX-License-Identifier: Apache-2.0 */
/* What the process table shows and the records do not. */

#include "processes.h"

#include <limits.h>

#include "cli.h"
#include "doctor/checks.h"
#include "store/live.h"
#include "store/lookup.h"
#include "store/plugin_status.h"

#define NAMED_MAX 10

static bool is_halted(int proc_dir)
{
	struct task_status status = {};
	char wchan[WCHAN_SIZE];

	task_status_read(proc_dir, ".", &status);
	task_read_wchan(proc_dir, wchan);
	return status.state == 'T' || status.state == 't' || strstr(wchan, "refrigerator") ||
	       strstr(wchan, "freezer");
}

/* A watcher holds the control FIFO of each of its containers: RUN/containers/ID/TOKEN.control. */
static void check_watcher(struct checkup *checkup, struct arena *arena, pid_t pid)
{
	const char *folder = arena_format(arena, "%s/containers/", checkup->host->store.run_path) ?: "";
	const char *fix = arena_format(arena, "kill -CONT %d", pid);
	cleanup_close int proc_dir = proc_open(pid);
	cleanup_dir struct dir fds = { .fd = -1 };
	char target[PATH_MAX];

	if (proc_dir < 0 || !is_halted(proc_dir) || dir_open(&fds, proc_dir, "fd") < 0)
		return;
	for (const char *name; (name = dir_next(&fds));) {
		const char *id =
			link_read(fds.fd, name, target, sizeof(target)) < 0 ? NULL : strstr(target, folder);

		if (id && has_suffix(target, ".control"))
			add_finding(checkup, SEVERITY_PROBLEM, fix,
			            "%.*s is unwatched: its watcher, pid %d, is stopped or frozen",
			            (int)strcspn(id + strlen(folder), "/"), id + strlen(folder), pid);
	}
}

/* Every engine gives a container a shim or a conmon, whose command line has the id. "-e" is an exec's. */
static void check_bypass(struct checkup *checkup, struct arena *arena)
{
	struct json *ids = json_new(arena, JSON_OBJECT);
	const char *list = "";
	unsigned count = 0;
	char status[PLUGIN_STATUS_SIZE];
	bool has_plugin = plugin_status_read(&checkup->host->store, status) > 0;

	for (const struct host_process *parent = find_processes(arena, "containerd-shim|conmon"); parent;
	     parent = parent->next) {
		const char *id = process_option(parent, "-id") ?: process_option(parent, "-c");

		/* A pod's shim has the id of its sandbox, which the plugin leaves alone. */
		if (has_plugin && streq(process_option(parent, "-namespace") ?: "", "k8s.io"))
			continue;
		if (!id || process_option(parent, "-e") || !id_is_valid(id) || json_get(ids, id) ||
		    strstr(base_name(parent->arguments), "quietus") ||
		    live_has_container(&checkup->host->store, id))
			continue;
		json_add_bool(ids, id, true);
		if (count++ < NAMED_MAX)
			list = arena_format(arena, "%s%s%s", list, list[0] ? ", " : "", SHORT_ID(id)) ?: "";
	}
	if (count > 0)
		add_finding(checkup, checkup->is_a_default ? SEVERITY_WARNING : SEVERITY_NOTE,
		            "recreate them with the runtime quietus; a container keeps the runtime that it "
		            "was made with",
		            "%u container%s run%s past quietus: %s%s", count, plural(count),
		            count == 1 ? "s" : "", list, count > NAMED_MAX ? " and more" : "");
}

void check_processes(struct checkup *checkup)
{
	cleanup_arena struct arena arena = { .limit = 1024 * MIB };

	for (const struct host_process *watcher = find_processes(&arena, "quietus-watch|containerd-shim");
	     watcher; watcher = watcher->next)
		check_watcher(checkup, &arena, watcher->pid);
	check_bypass(checkup, &arena);
}
