/* SPDX-License-Identifier: Apache-2.0 */
/* quietus gpu: who has which GPU, and the operator's say in it. */

#include "cli.h"
#include "gpu/claim.h"
#include "gpu/verdict.h"
#include "store/events.h"
#include "sys/clock.h"
#include "terminal.h"

#define ACTION_NAMES "list|disable|enable|release"
enum action {
	ACTION_LIST,
	ACTION_DISABLE,
	ACTION_ENABLE,
	ACTION_RELEASE
};

struct flags {
	bool json, force;
	const char *reason;
};

static const char *or_null(const char *string)
{
	return string[0] ? string : NULL;
}

static void add_time(struct json *object, const char *key, uint64_t wall_time_ms)
{
	char time[40];
	struct text text = TEXT(time);

	text_add_time(&text, wall_time_ms);
	json_add_string(object, key, wall_time_ms ? time : NULL);
}

/* A container with two slices of one GPU is one owner of it. */
static bool is_owner(const struct gpu_view *view, const struct lease *lease, unsigned gpu)
{
	for (const struct lease *other = view->leases; other != lease; other = other->next)
		if (streq(other->run.token, lease->run.token) && gpu_view_lease_touches(view, other, gpu))
			return false;
	return gpu_view_lease_touches(view, lease, gpu);
}

static void add_people(struct json *entry, const struct gpu_view *view, unsigned gpu)
{
	struct json *owners = json_add(entry, "owners", JSON_ARRAY);
	struct json *holders = json_add(entry, "foreign_holders", JSON_ARRAY);
	struct json *waiting = json_add(entry, "waiting", JSON_ARRAY);
	struct gpu_set wanted;

	for (const struct lease *lease = view->leases; lease; lease = lease->next)
		if (is_owner(view, lease, gpu) && lease->run.id[0])
			json_add_string(owners, NULL, lease->run.id);
	for (unsigned i = 0; i < view->holders->count; i++) {
		const struct holder *holder = &view->holders->list[i];
		struct json *item;

		if (!gpu_view_is_foreign(view, holder, gpu))
			continue;
		item = json_add(holders, NULL, JSON_OBJECT);
		json_add_integer(item, "pid", holder->pid);
		json_add_string(item, "comm", holder->comm);
	}
	for (const struct waiter *waiter = view->waiters; waiter; waiter = waiter->next)
		if (gpu_candidates(view, &waiter->request, &wanted) && gpu_set_has(&wanted, gpu))
			json_add_string(waiting, NULL, waiter->id);
}

static int list_as_json(const struct gpu_view *view)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *list = json_new(&arena, JSON_ARRAY);
	char word[32];

	for (unsigned i = 0; i < view->inventory.count; i++) {
		const struct gpu *gpu = &view->inventory.gpus[i];
		struct json *entry = json_add(list, NULL, JSON_OBJECT), *devices;

		json_add_string(entry, "id", gpu->id);
		json_add_string(entry, "state", choice_name(GPU_STATE_NAMES, view->status[i].state, word));
		json_add_string(entry, "reason", view->status[i].reason);
		add_time(entry, "since", view->status[i].since_ms);
		add_people(entry, view, i);
		json_add_string(entry, "vendor",
		                gpu->vendor ? choice_name(GPU_VENDOR_NAMES, gpu->vendor, word) : NULL);
		json_add_string(entry, "model", or_null(gpu->model));
		json_add_string(entry, "index", or_null(gpu->index));
		json_add_string(entry, "uuid", or_null(gpu->uuid));
		if (gpu->numa_node >= 0)
			json_add_integer(entry, "numa_node", gpu->numa_node);
		else
			json_add(entry, "numa_node", JSON_NULL);
		devices = json_add(entry, "devices", JSON_ARRAY);
		for (unsigned n = 0; n < gpu->node_count; n++)
			json_add_string(devices, NULL, gpu->nodes[n].path);
	}
	return print_json(list);
}

static void add_age_cell(struct table *table, uint64_t since_ms)
{
	char age[32];
	struct text text = TEXT(age);

	if (since_ms)
		text_add_age(&text, wall_age_ms(since_ms));
	table_add(table, COLOUR_NONE, age);
}

/* The reason, less what only repeats the OWNER column. */
static const char *note_of(const struct gpu_view *view, unsigned gpu, const struct lease *first_owner)
{
	const char *reason = view->status[gpu].reason, *rest;
	char plain[ID_SIZE + 160];
	struct text text = TEXT(plain);

	if (!first_owner)
		return reason;
	text_add(&text, first_owner->mode == GPU_MODE_SHARED ? "shared by " : "in use by ");
	text_add_container(&text, first_owner->run.id, first_owner->name);
	rest = skip_prefix(reason, plain);
	if (!rest)
		return reason;
	if (!rest[0])
		return first_owner->mode == GPU_MODE_SHARED ? "shared" : "";
	return skip_prefix(rest, ", which is ") ?: skip_prefix(rest, ", which ") ?: rest + strspn(rest, ",:; ");
}

static void add_gpu_row(struct table *table, const struct gpu_view *view, unsigned place)
{
	static const enum colour colours[GPU_STATES] = { COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED,
		                                         COLOUR_DIM };
	const struct gpu *gpu = &view->inventory.gpus[place];
	const struct gpu_status *status = &view->status[place];
	const struct lease *first = NULL;
	char owners[ID_SIZE + 192], word[32];
	struct text text = TEXT(owners);
	unsigned count = 0;

	for (const struct lease *lease = view->leases; lease; lease = lease->next)
		if (is_owner(view, lease, place) && count++ == 0)
			first = lease;
	if (first)
		text_add_container(&text, first->run.id, first->name);
	if (count > 1)
		text_addf(&text, " +%u", count - 1);
	table_add(table, COLOUR_NONE, gpu->id);
	table_add(table, COLOUR_NONE, gpu->index);
	table_add(table, COLOUR_NONE, gpu->model);
	table_add(table, colours[status->state], choice_name(GPU_STATE_NAMES, status->state, word));
	table_add(table, COLOUR_NONE, owners);
	add_age_cell(table, status->since_ms);
	table_add(table, COLOUR_NONE, note_of(view, place, first));
}

static int print_waiters(const struct gpu_view *view)
{
	char cell[512];
	struct table table;

	putchar('\n');
	table_init(&table, "WAITING|WANTS|FOR");
	for (const struct waiter *waiter = view->waiters; waiter; waiter = waiter->next) {
		struct text text = TEXT(cell);

		text_add_container(&text, waiter->id, waiter->name);
		table_add(&table, COLOUR_NONE, cell);
		FORMAT(cell, "any %d", waiter->request.count);
		table_add(&table, COLOUR_NONE, waiter->request.count > 0 ? cell : waiter->request.ids);
		add_age_cell(&table, waiter->since_ms);
	}
	return table_finish(&table);
}

static int list_as_table(const struct gpu_view *view)
{
	struct error error;
	struct table table;
	int r;

	if (view->inventory.count == 0) {
		puts("No NVIDIA or AMD compute GPU was found. A gpu_device line in " CONFIG_PATH
		     " adds any other.");
		return EXIT_OK;
	}
	table_init(&table, "GPU|INDEX|MODEL|STATE|OWNER|FOR|WHY");
	for (unsigned i = 0; i < view->inventory.count; i++)
		add_gpu_row(&table, view, i);
	r = table_finish(&table);
	if (r == 0 && view->waiters)
		r = print_waiters(view);
	if (r == 0)
		return EXIT_OK;
	error_set(&error, r, "cannot print the table");
	return report_error(&error);
}

static int disable(struct gpu_view *view, unsigned place, const struct flags *flags, struct error *error)
{
	const struct gpu *gpu = &view->inventory.gpus[place];
	int r = gpu_disable(view->site->store, gpu, flags->reason ?: "");
	char message[GPU_ID_SIZE + 64];

	if (r < 0)
		return store_fail(view->site->store, STORE_LIB, r, error);
	FORMAT(message, "an operator disabled GPU %s", gpu->id);
	event_emit(view->site->store, LOG_NOTICE, "", "", "gpu-disable", message);
	printf("GPU %s is disabled.%s\n", gpu->id,
	       view->status[place].owners > 0 ? " The container that has it keeps it until it ends." : "");
	return 0;
}

static int enable(struct gpu_view *view, unsigned place, struct error *error)
{
	const struct gpu *gpu = &view->inventory.gpus[place];
	int r = gpu_enable(view->site->store, gpu);
	char message[GPU_ID_SIZE + 64];

	if (r < 0)
		return store_fail(view->site->store, STORE_LIB, r, error);
	if (r == 0 && view->status[place].state == GPU_DISABLED)
		return fail(error, -EINVAL, "GPU %s cannot be enabled by itself: %s", gpu->id,
		            view->status[place].reason);
	FORMAT(message, "an operator enabled GPU %s", gpu->id);
	if (r > 0)
		event_emit(view->site->store, LOG_NOTICE, "", "", "gpu-enable", message);
	printf("GPU %s %s.\n", gpu->id, r > 0 ? "is enabled" : "was not disabled");
	return 0;
}

static int release(struct gpu_view *view, unsigned place, const struct flags *flags, struct error *error)
{
	int r = gpu_revoke(view, place, flags->force, error);

	if (r >= 0)
		printf("GPU %s %s.\n", view->inventory.gpus[place].id,
		       r > 0 ? "is released" : "has no lease");
	return r;
}

static int change(struct gpu_view *view, enum action action, char **names, const struct flags *flags)
{
	struct gpu_set gpus = { 0 };
	struct error error;
	int status = EXIT_OK;

	/* A mistake in any name changes nothing. */
	for (; *names; names++) {
		int place = inventory_resolve(&view->inventory, *names, GPU_VENDOR_NONE, &error);

		if (place < 0)
			return report_error(&error);
		gpu_set_add(&gpus, (unsigned)place);
	}
	gpu_set_foreach(i, &gpus) {
		int r = action == ACTION_DISABLE  ? disable(view, i, flags, &error)
		        : action == ACTION_ENABLE ? enable(view, i, &error)
		                                  : release(view, i, flags, &error);

		if (r < 0)
			status = report_error(&error);
	}
	return status;
}

static int check_usage(enum action action, int operands, const struct flags *flags)
{
	if (flags->json && action != ACTION_LIST)
		return usage_error("--json is only for `gpu list`");
	if (flags->force && action != ACTION_RELEASE)
		return usage_error("--force is only for `gpu release`");
	if (flags->reason && action != ACTION_DISABLE)
		return usage_error("--reason is only for `gpu disable`");
	if (action == ACTION_LIST && operands > 0)
		return usage_error("`gpu list` takes no arguments");
	if (action != ACTION_LIST && operands == 0)
		return usage_error("name a GPU by its id, UUID or index");
	return EXIT_OK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "force", no_argument, NULL, 'f' },
		{ "reason", required_argument, NULL, 'r' },
		{},
	};
	cleanup_gpu_view struct gpu_view *view = NULL;
	struct gpu_site site = host_gpu_site(host);
	struct flags flags = { 0 };
	struct error error;
	int action = ACTION_LIST, status;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		flags.json |= option == 'j';
		flags.force |= option == 'f';
		flags.reason = option == 'r' ? optarg : flags.reason;
	}
	if (optind < argc)
		action = parse_choice(ACTION_NAMES, argv[optind++]);
	if (action < 0)
		return unknown_word("gpu command", argv[optind - 1], ACTION_NAMES);
	status = check_usage((enum action)action, argc - optind, &flags)
	                 ?: require_root(host, "the GPU registry");
	if (status != EXIT_OK)
		return status;
	if (gpu_view_inspect(&site, action == ACTION_LIST || action == ACTION_RELEASE, &view, &error) < 0)
		return report_error(&error);
	if (action != ACTION_LIST)
		return change(view, (enum action)action, argv + optind, &flags);
	return flags.json ? list_as_json(view) : list_as_table(view);
}

const struct command gpu_command = {
	.name = "gpu",
	.summary = "list the GPUs, or disable, enable or release one",
	.help = "Usage: quietus gpu list [--json]\n"
		"       quietus gpu disable [--reason=TEXT] GPU...\n"
		"       quietus gpu enable GPU...\n"
		"       quietus gpu release [--force] GPU...\n"
		"\n"
		"A GPU is named by its id, its UUID or its index.\n"
		"\n"
		"  list      each GPU's state, its owner and why, and who is waiting\n"
		"  disable   grant it to nobody new, also after a reboot; its owner keeps it\n"
		"  enable    undo that\n"
		"  release   drop its lease; refused while a process of the owner lives\n"
		"\n"
		"  --json          print JSON\n"
		"  --reason=TEXT   shown in the list, and to whoever is refused\n"
		"  --force         release it although a process may still be using it\n",
	.run = run,
	.needs = HOST_NEEDS_NVML,
};
