/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "cli.h"
#include "findings/monitor.h"
#include "gpu/registry/status.h"
#include "lifecycle/reconcile.h"
#include "member.h"
#include "run/events.h"
#include "run/exit_cause.h"
#include "run/iterator.h"

struct tally {
	uint64_t states[STATE_EXITED + 1], unwatched, idle_after_oom;
};

static int count_runs(const struct store *store, struct tally *tally)
{
	static struct record record;
	cleanup_runs struct runs live = RUNS(store, RUNS_LIVE, NULL);
	cleanup_runs struct runs unrecorded = RUNS(store, RUNS_UNRECORDED, NULL);
	enum supervision supervision;

	while (runs_next(&live)) {
		if (live_inspect(store, &live.run, &record, &supervision) == 0) {
			tally->states[record.state]++;
			tally->idle_after_oom += stands_still_after_oom(&record);
		}
		tally->unwatched += supervision == RUN_UNWATCHED;
	}
	while (runs_next(&unrecorded))
		tally->unwatched += unrecorded.marker.alive;
	return live.error;
}

static void add_family(struct text *text, const char *name, const char *help)
{
	text_addf(text, "# HELP quietus_%s %s\n# TYPE quietus_%s %s\n", name, help, name,
	          has_suffix(name, "_total") ? "counter" : "gauge");
}

static void add_single(struct text *text, const char *name, const char *help, uint64_t value)
{
	add_family(text, name, help);
	text_addf(text, "quietus_%s %" PRIu64 "\n", name, value);
}

static void add_series(struct text *text, const char *name, const char *label, const char *word,
                       uint64_t value)
{
	text_addf(text, "quietus_%s{%s=\"%s\"} %" PRIu64 "\n", name, label, word, value);
}

static int add_counters(struct text *text, const struct store *store)
{
	uint64_t values[COUNTERS];
	struct error error;

	if (counters_read(store, values, &error) < 0)
		return report_error(&error);
	add_family(text, "destroy_failures_total",
	           "Teardowns that became stuck, and orphans that recovery could not finish.");
	add_series(text, "destroy_failures_total", "kind", "container", values[COUNTER_FAILED_DESTROYS]);
	add_series(text, "destroy_failures_total", "kind", "orphan", values[COUNTER_FAILED_ORPHANS]);
	add_single(text, "oom_kills_total", "Processes of containers that the OOM killer took.",
	           values[COUNTER_OOM_KILLS]);
	add_single(text, "oom_warnings_total", "Times that a container was sent its oom_signal.",
	           values[COUNTER_OOM_WARNINGS]);
	add_single(text, "freezer_timeouts_total", "Teardowns in which the freezer missed its deadline.",
	           values[COUNTER_FREEZER_TIMEOUTS]);
	add_single(text, "cpu_quota_lifts_total", "Killed containers whose CPU quota was lifted.",
	           values[COUNTER_CPU_QUOTA_LIFTS]);
	add_family(text, "findings_total", "Causes of a death or a hang that were found, other than OOMs.");
	for (unsigned i = 0; finding_kind_name(i); i++)
		add_series(text, "findings_total", "kind", finding_kind_name(i),
		           values[COUNTER_FINDINGS + i]);
	return EXIT_OK;
}

/* A series that cannot be read is left out, since a zero would say that all is well. */
static int add_containers(struct text *text, const struct store *store)
{
	struct tally tally = {};
	int r = count_runs(store, &tally);
	struct error error;

	/* Count the unwatched containers even if the state directory is broken. */
	if (r == 0 || tally.unwatched > 0)
		add_single(text, "unwatched_containers",
		           "Containers that should have a watcher and have none.", tally.unwatched);
	if (r < 0) {
		store_fail(store, STORE_RUN, r, &error);
		return report_error(&error);
	}
	add_family(text, "containers", "Containers under quietus.");
	for (enum state state = 0; state < STATE_EXITED; state++)
		add_series(text, "containers", "state", CHOICE_NAME(STATE_NAMES, state), tally.states[state]);
	add_single(text, "stuck_containers", "Killed containers with a process that cannot die.",
	           tally.states[STATE_STUCK]);
	add_single(text, "idle_after_oom_containers", "Running containers that are idle after an OOM kill.",
	           tally.idle_after_oom);
	return add_counters(text, store);
}

static int add_gpus(struct text *text, struct host *host)
{
	const struct gpu_context context = reconcile_gpu_context(host);
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	unsigned counts[GPU_STATES] = {};
	struct error error;

	if (!host->store.rootless && gpu_inspect(&context, GPU_DEPTH_NVML, &snapshot, &error) < 0)
		return report_error(&error);
	for (unsigned i = 0; snapshot && i < snapshot->inventory.count; i++)
		counts[snapshot->status[i].state]++;
	add_family(text, "gpus", "GPUs in the registry.");
	for (enum gpu_state state = 0; state < GPU_STATES; state++)
		add_series(text, "gpus", "state", CHOICE_NAME(GPU_STATE_NAMES, state), counts[state]);
	return EXIT_OK;
}

/* Adds the host's value to each of a member's own series. */
static int add_host(struct text *text)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char *hosts = NULL, *own = arena_copy(&arena, text->data, text->length);
	struct error error;
	int r = reader_output(&arena, (char *[]){ "metrics", NULL }, &hosts, &error);

	*text = text_over(text->data, text->size);
	if (r < 0)
		return report_error(&error);
	for (char *line; (line = strsep(&own, "\n")) && line[0];) {
		uint64_t own_value = 0, host_value = 0;
		char *value = strrchr(line, ' ');

		if (line[0] == '#' || !value) {
			text_addf(text, "%s\n", line);
			continue;
		}
		*value++ = '\0';
		if (parse_u64(value, &own_value) == 0 && keyed_u64(hosts, line, &host_value) == 0)
			text_addf(text, "%s %" PRIu64 "\n", line, own_value + host_value);
	}
	return EXIT_OK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' }, {} };
	const char *output = NULL;
	char buffer[8 * KIB];
	struct text text = TEXT(buffer);
	bool with_host;
	int r, status;

	while (next_option(argc, argv, options) == 'o')
		output = optarg;
	r = require_no_operands(argc, argv);
	if (r != EXIT_OK)
		return r;
	with_host = host->store.rootless && is_member();
	/* The file is written with the user's own rights. The helper tells a non-member why not. */
	if (!has_state(host) && !(with_host && output))
		reader_exec((char *[]){ "metrics", NULL });
	status = add_containers(&text, &host->store);
	if (status == EXIT_OK)
		status = add_gpus(&text, host);
	if (with_host)
		status = add_host(&text) ?: status;
	if (!output)
		return fputs(buffer, stdout) < 0 ? EXIT_FAILED : status;
	r = file_replace(AT_FDCWD, output, buffer, text.length, 0644, 0);
	return r == 0 ? status : report_failure(r, "cannot write %s", output);
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "print counters and gauges for Prometheus",
	.help = "Usage: quietus metrics [--output=FILE]\n"
		"\n"
		"Prints every series in the Prometheus text format. Counters start from zero at boot.\n"
		"A series that cannot be read is left out, and the exit status is then 1.\n"
		"\n"
		"  --output=FILE  replace FILE atomically, for node_exporter's textfile collector\n",
	.run = run,
	.needs = HOST_NEEDS_NVML | HOST_NEEDS_WATCHERS,
	.for_members = true,
};
