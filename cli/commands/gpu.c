/* SPDX-License-Identifier: Apache-2.0 */
/* quietus gpu: lists the GPUs and their use, and disables, enables or releases them. */
#include <inttypes.h>

#include "cli.h"
#include "gpu/registry/select.h"
#include "gpu/registry/snapshot.h"
#include "gpu/registry/status.h"
#include "gpu/usage.h"
#include "lifecycle/reconcile.h"
#include "member.h"
#include "report/report.h"
#include "run/events.h"
#include "run/store.h"
#include "sys/clock.h"
#include "terminal.h"

/* A container with two slices of one GPU is one owner of it. */
static bool is_owner(const struct gpu_snapshot *snapshot, const struct lease *lease, unsigned gpu)
{
	for (const struct lease *other = snapshot->leases; other != lease; other = other->next)
		if (streq(other->run.token, lease->run.token) &&
		    gpu_snapshot_overlap(snapshot, other->place, gpu))
			return false;
	return gpu_snapshot_overlap(snapshot, lease->place, gpu);
}

static void add_users(struct json *entry, const struct gpu_snapshot *snapshot, unsigned gpu)
{
	struct json *owners = json_add(entry, "owners", JSON_ARRAY);
	struct json *names = json_add(entry, "owner_names", JSON_ARRAY);
	struct json *times = json_add(entry, "owner_time_left_ms", JSON_ARRAY);
	struct json *holders = json_add(entry, "foreign_holders", JSON_ARRAY);
	struct json *waiting = json_add(entry, "waiting", JSON_ARRAY);
	struct json *users = json_add(entry, "users", JSON_ARRAY);
	struct gpu_set wanted;

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (is_owner(snapshot, lease, gpu) && lease->run.id[0]) {
			json_add_string(owners, NULL, lease->run.id);
			json_add_nonempty(names, NULL, lease->name);
			json_add_integer_if(times, NULL,
			                    (int64_t)time_limit_left_ms(&lease->time_limit, now_ms()),
			                    lease->time_limit.deadline_ms > 0);
			if (lease->person.name[0] && !json_find_string(users, lease->person.name))
				json_add_string(users, NULL, lease->person.name);
		}
	for (unsigned i = 0; i < snapshot->holders->count; i++) {
		const struct holder *holder = &snapshot->holders->list[i];
		struct json *item;

		if (!gpu_snapshot_is_foreign(snapshot, holder, gpu))
			continue;
		item = json_add(holders, NULL, JSON_OBJECT);
		json_add_integer(item, "pid", holder->pid);
		json_add_string(item, "comm", holder->comm);
		json_add_nonempty(item, "user", holder->user);
	}
	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next)
		if (gpu_candidates(&waiter->request, &snapshot->inventory, &wanted) && wanted.has[gpu])
			json_add_string(waiting, NULL, waiter->id);
}

static void add_load(struct json *entry, const struct gpu_load *load)
{
	json_add_integer_if(entry, "memory_used_bytes", (int64_t)load->used_bytes, load->total_bytes > 0);
	json_add_integer_if(entry, "memory_total_bytes", (int64_t)load->total_bytes, load->total_bytes > 0);
	json_add_integer_if(entry, "utilization_percent", (int64_t)load->utilization_percent,
	                    load->has_utilization);
}

static int gpu_list_as_json(const struct gpu_snapshot *snapshot)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *list = json_new(&arena, JSON_ARRAY);

	for (unsigned i = 0; i < snapshot->inventory.count; i++) {
		const struct gpu *gpu = &snapshot->inventory.gpus[i];
		struct json *entry = json_add(list, NULL, JSON_OBJECT), *devices;

		json_add_string(entry, "id", gpu->id);
		json_add_string(entry, "state", CHOICE_NAME(GPU_STATE_NAMES, snapshot->status[i].state));
		json_add_string(entry, "reason", snapshot->status[i].reason);
		report_add_time(entry, "since", snapshot->status[i].since_ms);
		add_users(entry, snapshot, i);
		add_load(entry, &gpu->load);
		json_add_string(entry, "vendor",
		                gpu->vendor ? CHOICE_NAME(GPU_VENDOR_NAMES, gpu->vendor) : NULL);
		json_add_nonempty(entry, "model", gpu->model);
		json_add_nonempty(entry, "index", gpu->index);
		json_add_nonempty(entry, "uuid", gpu->uuid);
		json_add_integer_if(entry, "numa_node", gpu->numa_node, gpu->numa_node >= 0);
		devices = json_add(entry, "devices", JSON_ARRAY);
		for (unsigned n = 0; n < gpu->node_count; n++)
			json_add_string(devices, NULL, gpu->nodes[n].path);
	}
	return print_json(list);
}

static void add_age_cell(struct table *table, uint64_t since_ms)
{
	table_add(table, COLOUR_NONE, since_ms ? FORMAT_AGE(wall_age_ms(since_ms)) : "");
}

#define METER_WIDTH 8

/* A bar and then the figure. Any use at all fills one cell. */
static void add_meter_cell(struct table *table, uint64_t part, uint64_t whole, const char *figure)
{
	char cell[METER_WIDTH * sizeof("█") + 2 * (size_t)FIGURE_SIZE];
	struct text text = TEXT(cell);

	if (whole > 0) {
		for (uint64_t i = 0; i < METER_WIDTH; i++)
			text_add(&text, i * whole < part * METER_WIDTH ? "█" : "░");
		text_addf(&text, " %s", figure);
	}
	table_add(table, COLOUR_NONE, cell);
}

static void add_load_cells(struct table *table, const struct gpu_load *load)
{
	const double gib = 1024.0 * MIB;
	char figure[2 * FIGURE_SIZE];

	FORMAT(figure, "%4.1f/%.1f GiB", (double)load->used_bytes / gib, (double)load->total_bytes / gib);
	/* Even a GPU without a process has a few MiB in use. */
	add_meter_cell(table, load->used_bytes / (64 * MIB), load->total_bytes / (64 * MIB), figure);
	FORMAT(figure, "%3" PRIu64 "%%", load->utilization_percent);
	add_meter_cell(table, load->utilization_percent, load->has_utilization ? 100 : 0, figure);
}

static void add_gpu_row(struct table *table, const struct gpu_snapshot *snapshot, unsigned place)
{
	static const enum colour colours[GPU_STATES] = { COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED,
		                                         COLOUR_DIM };
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	const struct gpu_status *status = &snapshot->status[place];
	const struct lease *first = NULL;
	char owners[ID_SIZE + NAME_SIZE + 16], note[sizeof(status->reason)];
	struct text text = TEXT(owners);
	unsigned count = 0;

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (is_owner(snapshot, lease, place) && count++ == 0)
			first = lease;
	if (first)
		text_add_container(&text, first->run.id, first->name);
	if (count > 1)
		text_addf(&text, " +%u", count - 1);
	table_add(table, COLOUR_NONE, gpu->id);
	table_add(table, COLOUR_NONE, gpu->index);
	table_add(table, COLOUR_NONE, gpu->model);
	add_load_cells(table, &gpu->load);
	table_add(table, colours[status->state], CHOICE_NAME(GPU_STATE_NAMES, status->state));
	table_add(table, COLOUR_NONE, owners);
	table_add(table, COLOUR_NONE, first ? first->person.name : "");
	add_age_cell(table, status->since_ms);
	table_add(table, COLOUR_NONE,
	          first && first->time_limit.deadline_ms
	                  ? FORMAT_AGE(time_limit_left_ms(&first->time_limit, now_ms()))
	                  : "");
	text = TEXT(note);
	text_add_gpu_note(&text, status, first);
	table_add(table, COLOUR_NONE, note);
}

static const char *waiter_note(const struct gpu_snapshot *snapshot, const struct waiter *waiter)
{
	if (waiter->state == WAITER_SUSPENDED)
		return "suspended";
	return user_allowance(snapshot, &waiter->person, &waiter->request) >= ALLOWED_LATER
	               ? "at gpu_user_limit"
	               : "";
}

static int print_waiters(const struct gpu_snapshot *snapshot)
{
	char cell[ID_SIZE + NAME_SIZE + 8];
	struct table table;

	putchar('\n');
	table_init(&table, "WAITING|USER?|WANTS|FOR|WHY");
	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next) {
		struct text text = TEXT(cell);

		text_add_container(&text, waiter->id, waiter->name);
		table_add(&table, COLOUR_NONE, cell);
		table_add(&table, COLOUR_NONE, waiter->person.name);
		FORMAT(cell, "any %d", waiter->request.count);
		table_add(&table, COLOUR_NONE, waiter->request.count > 0 ? cell : waiter->request.ids);
		add_age_cell(&table, waiter->since_ms);
		table_add(&table, COLOUR_NONE, waiter_note(snapshot, waiter));
	}
	return table_finish(&table);
}

static int gpu_list_as_table(const struct gpu_snapshot *snapshot)
{
	struct table table;
	int r;

	if (snapshot->inventory.count == 0) {
		puts("No NVIDIA or AMD compute GPU was found. A gpu_device line in " CONFIG_PATH
		     " adds any other.");
		return EXIT_OK;
	}
	table_init(&table, "GPU|INDEX|MODEL|MEMORY?|UTILIZATION?|STATE|OWNER|USER?|FOR|LEFT?|WHY");
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		add_gpu_row(&table, snapshot, i);
	r = table_finish(&table);
	if (r == 0 && snapshot->waiters)
		r = print_waiters(snapshot);
	return r == 0 ? EXIT_OK : report_failure(r, "cannot print the table");
}

#define BAR_WIDTH 30

static int print_as_json(struct arena *arena, const struct usage *totals)
{
	struct json *list = json_new(arena, JSON_ARRAY);

	for (const struct usage *total = totals; total; total = total->next) {
		struct json *entry = json_add(list, NULL, JSON_OBJECT);

		json_add_nonempty(entry, "user", total->person.name);
		json_add_integer_if(entry, "uid", (int64_t)total->person.uid, total->person.name[0]);
		json_add_integer(entry, "gpu_seconds",
		                 (int64_t)((total->gpu_ms + SECOND_MS / 2) / SECOND_MS));
		report_add_time(entry, "first", total->from_ms);
		report_add_time(entry, "last", total->to_ms);
	}
	return print_json(list);
}

static void add_row(struct table *table, const struct usage *total, uint64_t most_ms, uint64_t all_ms)
{
	char cell[BAR_WIDTH * sizeof("█")];
	struct text bar;

	table_add(table, COLOUR_NONE,
	          total->person.name[0] ? total->person.name : "(containers without a ticket)");
	FORMAT(cell, "%9.2f", (double)total->gpu_ms / (double)HOUR_MS);
	table_add(table, COLOUR_NONE, cell);
	FORMAT(cell, "%4.0f%%", 100.0 * (double)total->gpu_ms / (double)all_ms);
	table_add(table, COLOUR_NONE, cell);
	bar = TEXT(cell);
	for (uint64_t left = MAX(total->gpu_ms * BAR_WIDTH / most_ms, 1); left > 0; left--)
		text_add(&bar, "█");
	table_add(table, COLOUR_GREEN, cell);
}

static int print_as_table(const struct usage *totals, uint64_t span_ms)
{
	const char *span = FORMAT_AGE(span_ms);
	char headings[80];
	uint64_t all_ms = 0;
	struct table table;
	int r;

	for (const struct usage *total = totals; total; total = total->next)
		all_ms += total->gpu_ms;
	if (!totals || totals->gpu_ms == 0) {
		printf("No GPU has been leased in the last %s.\n", span);
		return EXIT_OK;
	}
	FORMAT(headings, "USER|GPU-HOURS|SHARE|IN THE LAST %s", span);
	table_init(&table, headings);
	for (const struct usage *total = totals; total; total = total->next)
		add_row(&table, total, totals->gpu_ms, all_ms);
	r = table_finish(&table);
	return r == 0 ? EXIT_OK : report_failure(r, "cannot print the table");
}

/* Prints each person's GPU time within the last `span_ms`. Returns the exit status. */
static int gpu_usage_print(const struct store *store, uint64_t span_ms, bool json)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	uint64_t now = wall_ms();
	struct usage *totals = NULL;
	struct error error;

	if (gpu_usage_read(store, now - MIN(now, span_ms), &arena, &totals, &error) < 0)
		return report_error(&error);
	return json ? print_as_json(&arena, totals) : print_as_table(totals, MIN(span_ms, USAGE_KEPT_MS));
}

#define DEFAULT_SPAN_MS (30 * DAY_MS)

#define ACTION_NAMES "list|usage|disable|enable|release"
enum action {
	ACTION_LIST,
	ACTION_USAGE,
	ACTION_DISABLE,
	ACTION_ENABLE,
	ACTION_RELEASE
};

struct flags {
	bool json, force;
	const char *reason;
	char *since;
	uint64_t span_ms;
};

static int disable(struct gpu_snapshot *snapshot, unsigned place, const struct flags *flags,
                   struct error *error)
{
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	int r = gpu_disable(snapshot->context->store, gpu, flags->reason ?: "");
	char message[GPU_ID_SIZE + 64];

	if (r < 0)
		return store_fail(snapshot->context->store, STORE_LIB, r, error);
	FORMAT(message, "an operator disabled GPU %s", gpu->id);
	event_emit(snapshot->context->store, LOG_NOTICE, "", "", "gpu-disable", message);
	printf("GPU %s is disabled.%s\n", gpu->id,
	       snapshot->status[place].owners > 0 ? " Its owner keeps it until it ends." : "");
	return 0;
}

static int enable(struct gpu_snapshot *snapshot, unsigned place, struct error *error)
{
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	int r = gpu_enable(snapshot->context->store, snapshot->marks, gpu);
	char message[GPU_ID_SIZE + 64];

	if (r < 0)
		return store_fail(snapshot->context->store, STORE_LIB, r, error);
	if (r == 0 && snapshot->status[place].state == GPU_DISABLED)
		return fail(error, -EINVAL, "GPU %s cannot be enabled by itself: %s", gpu->id,
		            snapshot->status[place].reason);
	FORMAT(message, "an operator enabled GPU %s", gpu->id);
	if (r > 0)
		event_emit(snapshot->context->store, LOG_NOTICE, "", "", "gpu-enable", message);
	printf("GPU %s %s.\n", gpu->id, r > 0 ? "is enabled" : "was not disabled");
	return 0;
}

static int release(struct gpu_snapshot *snapshot, unsigned place, const struct flags *flags,
                   struct error *error)
{
	int r = gpu_revoke(snapshot, place, flags->force, error);

	if (r >= 0)
		printf("GPU %s %s.\n", snapshot->inventory.gpus[place].id,
		       r > 0 ? "is released" : "has no lease");
	return r;
}

static int change(struct gpu_snapshot *snapshot, enum action action, char **names, const struct flags *flags)
{
	struct gpu_set gpus = { 0 };
	struct error error;
	int status = EXIT_OK;

	/* A mistake in any name changes nothing. */
	for (; *names; names++) {
		int place = inventory_resolve(&snapshot->inventory, *names, GPU_VENDOR_NONE, &error);

		if (place < 0)
			return report_error(&error);
		gpus.has[place] = true;
	}
	gpu_set_foreach(i, &gpus) {
		int r = action == ACTION_DISABLE  ? disable(snapshot, i, flags, &error)
		        : action == ACTION_ENABLE ? enable(snapshot, i, &error)
		                                  : release(snapshot, i, flags, &error);

		if (r < 0)
			status = report_error(&error);
	}
	return status;
}

static int check_usage(enum action action, int operands, struct flags *flags)
{
	bool reads = action == ACTION_LIST || action == ACTION_USAGE;

	if (flags->json && !reads)
		return usage_error("--json is only for `gpu list` and `gpu usage`");
	if (flags->since && action != ACTION_USAGE)
		return usage_error("--since is only for `gpu usage`");
	if (flags->since && parse_duration(flags->since, &flags->span_ms) < 0)
		return usage_error("--since cannot be '%s': expected a duration such as 12h or 7d",
		                   flags->since);
	if (flags->force && action != ACTION_RELEASE)
		return usage_error("--force is only for `gpu release`");
	if (flags->reason && action != ACTION_DISABLE)
		return usage_error("--reason is only for `gpu disable`");
	if (flags->reason && strlen(flags->reason) >= DISABLED_REASON_SIZE)
		return usage_error("--reason takes up to %d bytes", DISABLED_REASON_SIZE - 1);
	if (reads && operands > 0)
		return usage_error("`gpu %s` takes no arguments", action == ACTION_LIST ? "list" : "usage");
	if (!reads && operands == 0)
		return usage_error("name a GPU by its id, UUID or index");
	return EXIT_OK;
}

static int usage(const struct host *host, const struct flags *flags)
{
	char since[32];

	FORMAT(since, "--since=%" PRIu64 "ms", flags->span_ms);
	if (host->store.rootless)
		reader_exec((char *[]){ "gpu", "usage", since, flags->json ? "--json" : NULL, NULL });
	return gpu_usage_print(&host->store, flags->span_ms, flags->json);
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "force", no_argument, NULL, 'f' },
		{ "reason", required_argument, NULL, 'r' },
		{ "since", required_argument, NULL, 's' },
		{},
	};
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct gpu_context context = reconcile_gpu_context(host);
	struct flags flags = { .span_ms = DEFAULT_SPAN_MS };
	struct error error;
	int action = ACTION_LIST, status;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		flags.json |= option == 'j';
		flags.force |= option == 'f';
		flags.reason = option == 'r' ? optarg : flags.reason;
		flags.since = option == 's' ? optarg : flags.since;
	}
	if (optind < argc)
		action = parse_choice(ACTION_NAMES, argv[optind++]);
	if (action < 0)
		return unknown_word("gpu command", argv[optind - 1], ACTION_NAMES);
	status = check_usage((enum action)action, argc - optind, &flags);
	if (status == EXIT_OK && action == ACTION_LIST && host->store.rootless)
		reader_exec((char *[]){ "gpu", "list", flags.json ? "--json" : NULL, NULL });
	if (status == EXIT_OK && action == ACTION_USAGE)
		return usage(host, &flags);
	if (status == EXIT_OK && action != ACTION_LIST)
		status = require_root(host, "changing the GPU registry");
	if (status != EXIT_OK)
		return status;
	if (gpu_inspect(&context,
	                action == ACTION_LIST || action == ACTION_RELEASE ? GPU_DEPTH_HOLDERS
	                                                                  : GPU_DEPTH_NVML,
	                &snapshot, &error) < 0)
		return report_error(&error);
	if (action != ACTION_LIST)
		return change(snapshot, (enum action)action, argv + optind, &flags);
	inventory_read_amd_load(&snapshot->inventory);
	return flags.json ? gpu_list_as_json(snapshot) : gpu_list_as_table(snapshot);
}

const struct command gpu_command = {
	.name = "gpu",
	.summary = "list the GPUs and who has used them, or disable, enable or release one",
	.help = "Usage: quietus gpu list [--json]\n"
		"       quietus gpu usage [--since=DURATION] [--json]\n"
		"       quietus gpu disable [--reason=TEXT] GPU...\n"
		"       quietus gpu enable GPU...\n"
		"       quietus gpu release [--force] GPU...\n"
		"\n"
		"A GPU is named by its id, its UUID or its index.\n"
		"\n"
		"  list      each GPU's load, state, owner and time left, and who is waiting\n"
		"  usage     GPU-hours by person\n"
		"  disable   grant it to nobody new, also after a reboot; its owner keeps it\n"
		"  enable    undo that, and forget a fatal Xid\n"
		"  release   drop its lease; refused while a process of the owner lives\n"
		"\n"
		"  --json            print JSON\n"
		"  --since=DURATION  how far back to count (default: 30d)\n"
		"  --reason=TEXT     shown in the list, and to whoever is refused\n"
		"  --force           release it although a process may still be using it\n",
	.run = run,
	.needs = HOST_NEEDS_NVML,
	.for_members = true,
};
