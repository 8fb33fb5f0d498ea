/* SPDX-License-Identifier: Apache-2.0 */
/* quietus why: chooses a run, and prints its report. */
#include <inttypes.h>

#include "cli.h"
#include "commands/waiters.h"
#include "config/host.h"
#include "findings/monitor.h"
#include "lifecycle/reconcile.h"
#include "member.h"
#include "oom/messages.h"
#include "oom/usage.h"
#include "report/report.h"
#include "run/exit_cause.h"
#include "run/live.h"
#include "run/lookup.h"
#include "run/oom_facts.h"
#include "stuck/survivors.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "terminal.h"

#define PLOT_ROWS 4
#define EIGHTHS 8

typedef void (*row_fn)(const char *label, const char *text);

static void print_processes(const struct largest_processes *largest, row_fn print_row)
{
	for (unsigned i = 0; i < largest->count; i++) {
		const struct process_use *process = &largest->list[i];
		char buffer[512];
		struct text line = TEXT(buffer);

		text_addf(&line, "%9s  '%s'", process->rss_bytes > 0 ? FORMAT_SIZE(process->rss_bytes) : "?",
		          process->comm);
		if (process->pid > 0)
			text_addf(&line, ", pid %d", process->pid);
		if (process->host_pid > 0 && process->host_pid != process->pid)
			text_addf(&line, process->pid > 0 ? " (%d on the host)" : ", host pid %d",
			          process->host_pid);
		if (process->killed)
			text_add(&line, ", killed");
		if (process->command[0])
			text_addf(&line, ": %s", process->command);
		print_row(i == 0 ? "Largest" : "", buffer);
	}
}

static void add_bars(struct text *line, const struct usage_history *history, uint64_t top_kib, unsigned row)
{
	static const char bars[EIGHTHS + 1][4] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };

	for (unsigned i = 0; i < history->count; i++) {
		uint64_t height = howmany((uint64_t)MAX(history->kib[i], 0) * PLOT_ROWS * EIGHTHS, top_kib);
		uint64_t below = (uint64_t)row * EIGHTHS;

		text_add(line, bars[MIN(height - MIN(height, below), EIGHTHS)]);
	}
}

static void print_plot(const struct autopsy *autopsy, row_fn print_row)
{
	const struct usage_history *history = &autopsy->history;
	uint64_t top_kib = autopsy->limit_bytes / KIB;
	char buffer[512];

	for (unsigned i = 0; i < history->count; i++)
		top_kib = MAX(top_kib, (uint64_t)MAX(history->kib[i], 1));
	for (unsigned row = PLOT_ROWS; row-- > 0;) {
		struct text line = TEXT(buffer);

		text_addf(&line, "%9s │",
		          row == PLOT_ROWS - 1 ? FORMAT_SIZE(top_kib * KIB)
		          : row == 0           ? "0"
		                               : "");
		add_bars(&line, history, top_kib, row);
		if (row == 0)
			text_addf(&line, " over %s", FORMAT_AGE(history->count * history->step_ms));
		print_row("", buffer);
	}
}

static void print_autopsy(const struct autopsy *autopsy, row_fn print_row)
{
	char buffer[512];
	struct text line = TEXT(buffer);

	print_processes(&autopsy->processes, print_row);
	if (memory_use_held(&autopsy->memory) == 0)
		return;
	report_memory_use(&line, &autopsy->memory);
	print_row("Held by", buffer);
	line = TEXT(buffer);
	report_growth(&line, autopsy);
	if (line.length > 0)
		print_row("Growth", buffer);
	if (line.length > 0 && autopsy->history.count > 2)
		print_plot(autopsy, print_row);
}

#define CATCH_UP_MS SECOND_MS

/* Updates the record first: init may have died before its watcher has noticed. */
static int catch_up(struct host *host, const char *wanted, struct record *record, struct error *error)
{
	const struct container_key key = record_key(record);
	bool watched;

	if (record->state == STATE_EXITED || process_id_alive(&record->init))
		return 0;
	watched = live_is_watched(&host->store, &record->run);
	if (watched && record->state != STATE_RUNNING)
		return 0;
	if (!host->store.read_only)
		reconcile(host, &record->run, (struct request){ REQUEST_CHECK });
	else if (!watched && record->state == STATE_RUNNING && live_exists(&host->store, &record->run))
		return fail(error, -EROFS,
		            "%s has ended without a watcher; `sudo quietus recover` records that",
		            CONTAINER_LABEL(record));
	reconcile_wait(host, &key, now_ms() + CATCH_UP_MS);
	return find_container(&host->store, wanted, record, error);
}

/* Of a member's own container and the host's, a live one comes first, and else the one that ended last. */
static bool host_has_better(char *wanted, const struct record *own)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *hosts = NULL;
	uint64_t ended_ms = 0;

	if (own->state != STATE_EXITED ||
	    reader_json(&arena, (char *[]){ "why", "--json", "--", wanted, NULL }, &hosts, NULL) < 0)
		return false;
	return parse_time(json_get_string(hosts, "ended_at"), &ended_ms) < 0 || ended_ms > record_end_ms(own);
}

/* Warns if a running job has the same name, so that the container's report is not mistaken for the job's. */
static void mention_job(const struct store *store, const char *wanted)
{
	cleanup_record struct record *job = record_new();

	if (job && find_running(store, wanted, job, NULL) == 0 && match_record(job, wanted) == MATCH_JOB_NAME)
		log_line("this is the container; a running job has the name too, see `quietus why %s`",
		         job->run.id);
}

/*
 * The container that `wanted` names, or for NULL the latest bad end. If that is one of the host's and this
 * process cannot read those, the reader takes its place, with the same arguments.
 */
static int why_lookup(struct host *host, char **argv, char *wanted, struct record *ret, struct error *error)
{
	bool with_host = choose_state(host, argv);
	int r = wanted ? find_container(&host->store, wanted, ret, error)
	               : find_latest_bad_end(&host->store, ret, error);

	if (with_host && (r == -ENOENT || (r == 0 && host_has_better(wanted, ret))))
		reader_exec(argv);
	if (r == 0 && wanted && ret->state == STATE_EXITED && ret->integration != INTEGRATION_JOB)
		mention_job(&host->store, wanted);
	return r == 0 && wanted ? catch_up(host, wanted, ret, error) : r;
}

#define EARLIER_RUNS_SHOWN 5

static void print_row(const char *label, const char *text)
{
	char padded[16];

	FORMAT(padded, "  %-10s ", label);
	print_text(COLOUR_DIM, padded);
	print_text(COLOUR_NONE, text);
	putchar('\n');
}

static void print_heading(const struct record *record, const struct waiting_tasks *waiting)
{
	char buffer[REPORT_SIZE];
	struct text line = TEXT(buffer);

	add_container_name(&line, record);
	print_text(COLOUR_BOLD, SHORT_ID(record->run.id));
	if (line.length > 0) {
		fputs(" (", stdout);
		print_text(COLOUR_NONE, buffer);
		putchar(')');
	}
	line = TEXT(buffer);
	text_add(&line, CHOICE_NAME(STATE_NAMES, record->state));
	if (record->cause != CAUSE_NONE)
		text_addf(&line, ", cause %s", CHOICE_NAME(CAUSE_NAMES, record->cause));
	if (record_exit_code(record) >= 0)
		text_addf(&line, ", exit code %d", record_exit_code(record));
	fputs(": ", stdout);
	print_text(container_colour(record), buffer);
	putchar('\n');
	line = TEXT(buffer);
	report_message(&line, record);
	if (waiting)
		report_waiting(&line, &waiting->tasks);
	print_text(COLOUR_NONE, buffer);
	fputs("\n\n", stdout);
}

/* What `why` shows of a run besides its record. */
struct extras {
	const struct waiting_tasks *waiting; /* NULL unless the tasks were examined */
	struct good_runs good_runs;          /* only after an OOM */
	bool all_steps;
};

/* The record has a live run's peak as of its last change. */
static void read_present_peak(struct record *record)
{
	const struct cgroup_dir *memory = cgroup_id_role(&record->cgroup, CGROUP_MEMORY);
	cleanup_close int dir = -1;

	if (!memory || record->state == STATE_EXITED || !process_id_is_visible(&record->init))
		return;
	dir = cgroup_dir_open(&record->cgroup, memory);
	record->oom.peak_bytes =
		MAX(record->oom.peak_bytes, memory_dir_peak(dir, cgroup_dir_is_v2(&record->cgroup, memory)));
}

static void print_memory(const struct oom_facts *oom, const struct good_runs *good)
{
	char buffer[256];
	struct text line = TEXT(buffer);

	if (oom->kills > 0 || oom->events > 0)
		text_addf(&line, "%" PRIu64 " OOM kill%s, %" PRIu64 " time%s at a limit", oom->kills,
		          plural(oom->kills), oom->events, plural(oom->events));
	if (line.length > 0 && oom->limit_bytes > 0)
		text_addf(&line, "; limit %s", FORMAT_SIZE(oom->limit_bytes));
	if (oom->peak_bytes > 0) {
		text_separate(&line, "; ");
		text_addf(&line, "peak %s%s, with page cache", FORMAT_SIZE(oom->peak_bytes),
		          oom->peak_is_lower_bound ? " or more" : "");
	}
	if (line.length > 0)
		print_row("Memory", buffer);
	if (good->count == 0)
		return;
	FORMAT(buffer, "%u earlier run%s that ended well had a peak of %s%s", good->count,
	       plural(good->count), FORMAT_SIZE(good->peak_bytes),
	       good->peak_is_lower_bound ? " or more" : "");
	print_row("", buffer);
}

static void print_time_left(const struct record *record)
{
	uint64_t now = now_ms();
	char buffer[128];
	struct text line = TEXT(buffer);

	if (record->state != STATE_RUNNING || record->time_limit.deadline_ms <= now)
		return;
	text_addf(&line, "%s left of ", FORMAT_AGE(record->time_limit.deadline_ms - now));
	report_time_limit(&line, &record->time_limit);
	print_row("Time", buffer);
}

static void print_tasks(const char *label, const struct survivors *tasks)
{
	char buffer[REPORT_SIZE];

	for (unsigned i = 0; i < tasks->count; i++) {
		struct text line = TEXT(buffer);

		if (report_task_group(&line, tasks, i))
			print_row(i == 0 ? label : "", buffer);
	}
	if (tasks->total > tasks->count) {
		FORMAT(buffer, "and %" PRIu64 " more that were not examined", tasks->total - tasks->count);
		print_row("", buffer);
	}
}

static void print_waiting(const struct waiting_tasks *waiting)
{
	const struct survivors *tasks = &waiting->tasks;

	if (waiting->paused)
		print_row("Waiting", "it is paused, so none of its tasks can run");
	else if (tasks->count == 0 && !waiting->complete)
		print_row("Waiting", "its tasks could not be examined");
	print_tasks("Waiting", tasks);
}

static void print_findings(const struct findings *findings)
{
	char buffer[FINDING_TEXT_SIZE + 1];

	for (unsigned i = 0; i < findings->count; i++) {
		FORMAT(buffer, "%s.", findings->list[i].message);
		print_row("Found", buffer);
		if (findings->list[i].advice[0])
			print_row("", findings->list[i].advice);
	}
}

/* The steps of every start, stop and kill that goes as it should. */
static bool is_routine(enum step_kind kind)
{
	return kind == STEP_START || kind == STEP_ENGINE_STOP || kind == STEP_STOP || kind == STEP_KILL ||
	       kind == STEP_FREEZE || kind == STEP_THAW || kind == STEP_RELEASE_MEMORY || kind == STEP_EXIT ||
	       kind == STEP_RELEASE;
}

static void print_steps(const struct record *record, bool all)
{
	const char *label = "Steps";

	for (unsigned i = 0; i < record->step_count; i++) {
		const struct step *step = &record->steps[i];
		char buffer[REPORT_SIZE];
		struct text line = TEXT(buffer);

		if (!all && is_routine(step->kind))
			continue;
		text_addf(&line, "%s  ", FORMAT_TIME(step->at_ms));
		/* The record has the details of the last OOM only, and the survivors stand above. */
		if (step->kind == STEP_OOM || step->kind == STEP_STUCK)
			text_add(&line, step->kind == STEP_OOM ? "noticed an OOM kill" : "found it stuck");
		else if (step->kind == STEP_OOM_WARNING || step->kind == STEP_WOULD_WARN)
			report_past_warning(&line, record, step);
		else
			report_step(&line, record, step->kind);
		print_row(label, buffer);
		label = "";
	}
}

static void print_report(const struct record *record, const struct extras *extras)
{
	const struct waiting_tasks *waiting = extras->waiting;
	char buffer[REPORT_SIZE];
	struct text advice = TEXT(buffer);

	print_heading(record, waiting);
	print_findings(&record->findings);
	if (record->person.name[0])
		print_row("User", record->person.name);
	if (record->command[0])
		print_row("Command", record->command);
	if (record->engine.image[0])
		print_row("Image", record->engine.image);
	if (record->namespace_name[0])
		print_row(record->integration == INTEGRATION_SHIM ? "Namespace" : "Root",
		          record->namespace_name);
	if (record->state == STATE_EXITED && record_end_ms(record) > 0)
		print_row("Ended", FORMAT_TIME(record_end_ms(record)));
	print_memory(&record->oom, &extras->good_runs);
	print_autopsy(&record->autopsy, print_row);
	print_tasks(record->state == STATE_EXITED ? "Held up by" : "Survivors", &record->survivors);
	if (record->gpus[0])
		print_row("GPUs", record->gpus);
	print_time_left(record);
	if (waiting)
		print_waiting(waiting);
	print_steps(record, extras->all_steps);
	report_advice(&advice, record);
	if (waiting && waiting->tasks.count > 0 && waiting->tasks.list[0].remedy[0]) {
		text_separate(&advice, " ");
		text_add(&advice, waiting->tasks.list[0].remedy);
	}
	if (advice.length > 0)
		print_row("Next", buffer);
}

/* One line for each, from `first` on. */
static void print_earlier(const struct earlier_runs *earlier, unsigned first)
{
	unsigned end = MIN(earlier->count, first + EARLIER_RUNS_SHOWN);
	char buffer[REPORT_SIZE];

	for (unsigned i = first; i < end; i++) {
		struct text line = TEXT(buffer);

		text_addf(&line, "%s  ", FORMAT_TIME(record_end_ms(earlier->list[i])));
		report_message(&line, earlier->list[i]);
		print_row(i == first ? "Earlier" : "", buffer);
	}
	if (earlier->total > end) {
		FORMAT(buffer, "and %" PRIu64 " more; `quietus ps --all` lists them", earlier->total - end);
		print_row("", buffer);
	}
}

/* For a restarted container, says why its previous run ended. */
static void print_runs(const struct store *store, const struct record *record,
                       const struct earlier_runs *earlier, const struct extras *extras)
{
	struct extras last = { .all_steps = extras->all_steps };

	if (record->state != STATE_RUNNING || earlier->count == 0) {
		print_report(record, extras);
		print_earlier(earlier, 0);
		return;
	}
	print_line(COLOUR_YELLOW, "%s is running again. Its last run ended %s ago:", CONTAINER_LABEL(record),
	           FORMAT_AGE(wall_age_ms(record_end_ms(earlier->list[0]))));
	last.good_runs = good_runs_before_oom(store, earlier->list[0]);
	print_report(earlier->list[0], &last);
	print_earlier(earlier, 1);
	putchar('\n');
	print_report(record, extras);
}

/* The latest bad end need not be its container's latest run. */
static void print_restart(const struct store *store, const struct record *record)
{
	cleanup_record struct record *latest = record_new();

	if (latest && find_container(store, record->run.id, latest, NULL) == 0 &&
	    latest->state == STATE_RUNNING && !streq(latest->run.token, record->run.token))
		print_row("Since", "it has been started again, and is running");
}

static int print_as_json(const struct record *record, const struct earlier_runs *earlier,
                         const struct extras *extras)
{
	const struct waiting_tasks *waiting = extras->waiting;
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *object = report_json(&arena, record),
		    *list = json_add(object, "waiting_tasks", JSON_ARRAY);

	for (unsigned i = 0; waiting && i < waiting->tasks.count; i++)
		report_add_task(json_add(list, NULL, JSON_OBJECT), &waiting->tasks.list[i]);
	json_add_integer_if(object, "earlier_peak_bytes", (int64_t)extras->good_runs.peak_bytes,
	                    extras->good_runs.count > 0);
	json_add_bool(object, "earlier_peak_is_lower_bound", extras->good_runs.peak_is_lower_bound);
	json_add_integer(object, "earlier_total", (int64_t)earlier->total);
	list = json_add(object, "earlier", JSON_ARRAY);
	for (unsigned i = 0; i < earlier->count; i++)
		report_add_run(json_add(list, NULL, JSON_OBJECT), earlier->list[i]);
	return print_json(object);
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "steps", no_argument, NULL, 's' },
		{},
	};
	cleanup_waiting_tasks struct waiting_tasks *waiting = NULL;
	cleanup_earlier_runs struct earlier_runs earlier = {};
	static struct record record;
	struct extras extras = {};
	struct error error;
	bool json = false;
	int status;

	for (int option; (option = next_option(argc, argv, options)) > 0;) {
		json |= option == 'j';
		extras.all_steps |= option == 's';
	}
	if (argc - optind > 1)
		return usage_error("name one container at most");
	if (optind < argc && !host->store.rootless &&
	    (status = why_waiter(host, argv[optind], json)) != -ENOENT)
		return status;
	if (why_lookup(host, argv, argv[optind], &record, &error) < 0)
		return report_error(&error);
	read_present_peak(&record);
	findings_ask(&host->store, &record);
	earlier_runs_load(&earlier, &host->store, &record);
	if (record.state < STATE_STUCK && record.survivors.count == 0)
		waiting = waiting_tasks_find(&host->store, &record);
	extras.waiting = waiting;
	extras.good_runs = good_runs_before_oom(&host->store, &record);
	if (json)
		return print_as_json(&record, &earlier, &extras);
	print_runs(&host->store, &record, &earlier, &extras);
	if (optind == argc)
		print_restart(&host->store, &record);
	return EXIT_OK;
}

const struct command why_command = {
	.name = "why",
	.summary = "say what happened to a container, and what to do next",
	.help = "Usage: quietus why [--json] [--steps] [CONTAINER]\n"
		"\n"
		"Says how a container stands or how it ended, also after its removal or a restart, and what\n"
		"its tasks are waiting for if it hangs. Without a container, it explains the latest bad "
		"end,\n"
		"passing over other people's unless you are root.\n"
		"\n"
		"CONTAINER is a name, a Compose service, [NAMESPACE/]POD/NAME, an id or a unique prefix of "
		"one.\n"
		"Where two containers have one id, add @ and the containerd namespace, the runtime's root,\n"
		"the bundle or the pid, as in web@default.\n"
		"\n"
		"  --json   print JSON\n"
		"  --steps  list the routine steps too\n",
	.run = run,
	.needs = HOST_NEEDS_WATCHERS | HOST_NEEDS_NVML,
	.for_members = true,
};
