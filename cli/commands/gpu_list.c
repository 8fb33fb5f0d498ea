/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/gpu_list.h"

#include "cli.h"
#include "gpu/registry/user_limit.h"
#include "output/terminal.h"
#include "report/report.h"
#include "sys/clock.h"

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
	struct json *holders = json_add(entry, "foreign_holders", JSON_ARRAY);
	struct json *waiting = json_add(entry, "waiting", JSON_ARRAY);
	struct json *users = json_add(entry, "users", JSON_ARRAY);
	struct gpu_set wanted;

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (is_owner(snapshot, lease, gpu) && lease->run.id[0]) {
			json_add_string(owners, NULL, lease->run.id);
			json_add_nonempty(names, NULL, lease->name);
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

int gpu_list_as_json(const struct gpu_snapshot *snapshot)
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

/* The reason, less what only repeats the OWNER column. */
static const char *note_of(const struct gpu_snapshot *snapshot, unsigned gpu, const struct lease *first_owner)
{
	const char *reason = snapshot->status[gpu].reason, *rest;
	char plain[OWNER_LABEL_SIZE + 16];
	struct text text = TEXT(plain);

	if (!first_owner)
		return reason;
	text_add(&text, first_owner->mode == GPU_MODE_SHARED ? "shared by " : "in use by ");
	text_add_owner(&text, first_owner->run.id, first_owner->name, &first_owner->person);
	rest = skip_prefix(reason, plain);
	if (!rest)
		return reason;
	if (!rest[0])
		return first_owner->mode == GPU_MODE_SHARED ? "shared" : "";
	return skip_prefix(rest, ", which is ") ?: skip_prefix(rest, ", which ") ?: rest + strspn(rest, ",:; ");
}

/* A host that only runs containers knows no users, and gets no column of dashes for them. */
static bool names_users(const struct gpu_snapshot *snapshot)
{
	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (lease->person.name[0])
			return true;
	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next)
		if (waiter->person.name[0])
			return true;
	return false;
}

static void add_gpu_row(struct table *table, const struct gpu_snapshot *snapshot, unsigned place,
                        bool with_users)
{
	static const enum colour colours[GPU_STATES] = { COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED,
		                                         COLOUR_DIM };
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	const struct gpu_status *status = &snapshot->status[place];
	const struct lease *first = NULL;
	char owners[ID_SIZE + NAME_SIZE + 16];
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
	table_add(table, colours[status->state], CHOICE_NAME(GPU_STATE_NAMES, status->state));
	table_add(table, COLOUR_NONE, owners);
	if (with_users)
		table_add(table, COLOUR_NONE, first ? first->person.name : "");
	add_age_cell(table, status->since_ms);
	table_add(table, COLOUR_NONE, note_of(snapshot, place, first));
}

static int print_waiters(const struct gpu_snapshot *snapshot, bool with_users)
{
	char cell[ID_SIZE + NAME_SIZE + 8];
	struct table table;

	putchar('\n');
	table_init(&table, with_users ? "WAITING|USER|WANTS|FOR|WHY" : "WAITING|WANTS|FOR|WHY");
	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next) {
		struct text text = TEXT(cell);

		text_add_container(&text, waiter->id, waiter->name);
		table_add(&table, COLOUR_NONE, cell);
		if (with_users)
			table_add(&table, COLOUR_NONE, waiter->person.name);
		FORMAT(cell, "any %d", waiter->request.count);
		table_add(&table, COLOUR_NONE, waiter->request.count > 0 ? cell : waiter->request.ids);
		add_age_cell(&table, waiter->since_ms);
		table_add(&table, COLOUR_NONE,
		          user_allowance(snapshot, &waiter->person, &waiter->request) >= ALLOWED_LATER
		                  ? "at gpu_user_limit"
		                  : "");
	}
	return table_finish(&table);
}

int gpu_list_as_table(const struct gpu_snapshot *snapshot)
{
	bool with_users = names_users(snapshot);
	struct table table;
	int r;

	if (snapshot->inventory.count == 0) {
		puts("No NVIDIA or AMD compute GPU was found. A gpu_device line in " CONFIG_PATH
		     " adds any other.");
		return EXIT_OK;
	}
	table_init(&table, with_users ? "GPU|INDEX|MODEL|STATE|OWNER|USER|FOR|WHY"
	                              : "GPU|INDEX|MODEL|STATE|OWNER|FOR|WHY");
	for (unsigned i = 0; i < snapshot->inventory.count; i++)
		add_gpu_row(&table, snapshot, i, with_users);
	r = table_finish(&table);
	if (r == 0 && snapshot->waiters)
		r = print_waiters(snapshot, with_users);
	return r == 0 ? EXIT_OK : report_failure(r, "cannot print the table");
}
