/* SPDX-License-Identifier: Apache-2.0 */
/* Checks of the containers: those that are stuck, unwatched, or not supervised at all. */

#include <limits.h>

#include "cli.h"
#include "doctor/checkup.h"
#include "processes.h"
#include "run/iterator.h"
#include "run/lookup.h"
#include "run/record.h"
#include "run/store.h"

static void add_dependent(struct checkup *checkup, const struct record *record)
{
	struct json *container = json_add(checkup->dependents, NULL, JSON_OBJECT);
	char full_name[512];
	struct text text = TEXT(full_name);

	add_container_name(&text, record);
	json_add_string(container, "id", record->run.id);
	json_add_string(container, "name", text.length ? full_name : NULL);
	json_add_string(container, "door", CHOICE_NAME(INTEGRATION_NAMES, record->integration));
	json_add_string(container, "state", CHOICE_NAME(STATE_NAMES, record->state));
}

/* Returns whether it is running and watched. */
static bool check_run(struct checkup *checkup, const struct run *run, struct record *record)
{
	enum supervision supervision;
	int r = live_inspect(&checkup->host->store, run, record, &supervision);
	char fix[ID_SIZE + 16], label[CONTAINER_LABEL_SIZE];

	if (r == -EPROTONOSUPPORT)
		add_finding(checkup, SEVERITY_WARNING, "upgrade quietus",
		            "%s was recorded by a newer release", run->id);
	else if (r < 0 && r != -ENOENT)
		add_finding(checkup, SEVERITY_PROBLEM, "quietus recover",
		            "the record of %s is unreadable: %s", run->id, strerror(-r));
	if (r < 0)
		return false;
	add_dependent(checkup, record);
	container_label(record, label);
	FORMAT(fix, "quietus why %s", run->id);
	if (record->state == STATE_STUCK)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "%s is stuck", label);
	if (supervision == RUN_NEEDS_NO_WATCHER)
		add_finding(checkup, SEVERITY_NOTE, "quietus recover",
		            "%s has exited, and its record has not been moved to the history", label);
	else if (supervision == RUN_UNWATCHED)
		add_finding(checkup, SEVERITY_PROBLEM, "quietus recover",
		            "%s is unwatched: its watcher has died", label);
	if (mode_is_degraded(&record->settings))
		add_finding(checkup, SEVERITY_WARNING, "restart it once the config is valid",
		            "%s started while the config was broken, and is only observed", label);
	return supervision == RUN_WATCHED && record->state != STATE_EXITED;
}

static void check_unrecorded(struct checkup *checkup)
{
	cleanup_runs struct runs runs = RUNS(&checkup->host->store, RUNS_UNRECORDED, NULL);

	while (runs_next(&runs))
		if (runs.marker.alive)
			add_finding(checkup, SEVERITY_PROBLEM,
			            "find the cause in the system log, then restart the container",
			            "%s is unwatched: quietus failed when it started", runs.run.id);
}

void check_containers(struct checkup *checkup)
{
	cleanup_record struct record *record = record_new();
	cleanup_runs struct runs runs = RUNS(&checkup->host->store, RUNS_LIVE, NULL);
	unsigned watched = 0;
	int r;

	while (record && runs_next(&runs))
		watched += check_run(checkup, &runs.run, record);
	r = record ? runs.error : -ENOMEM;
	if (r < 0 && r != -ENOENT)
		add_finding(checkup, SEVERITY_PROBLEM,
		            "correct the state directory, then run `quietus recover`",
		            "cannot list the containers: %s", strerror(-r));
	else
		add_finding(checkup, SEVERITY_OK, NULL, "%u watched", watched);
	check_unrecorded(checkup);
}

/* Checks of the process table: stopped watchers, and containers that have no record. */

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
		    strstr(base_name(parent->arguments.first), "quietus") ||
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
		            "%u container%s %s not supervised by quietus: %s%s", count, plural(count),
		            count == 1 ? "is" : "are", list, count > NAMED_MAX ? " and more" : "");
}

void check_processes(struct checkup *checkup)
{
	cleanup_arena struct arena arena = { .limit = 1024 * MIB };

	for (const struct host_process *watcher = find_processes(&arena, "quietus-watch|containerd-shim");
	     watcher; watcher = watcher->next)
		check_watcher(checkup, &arena, watcher->pid);
	check_bypass(checkup, &arena);
}
