/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/lease.h"

#include "cgroup/members.h"
#include "format/fields.h"
#include "gpu/gpu.h"
#include "store/cgroup_lines.h"
#include "store/live.h"
#include "store/tenancy.h"

#define LEASE_KIND "quietus-lease"
#define LEASE_VERSION 1
#define LEASE_NAME_SIZE (GPU_ID_SIZE + TOKEN_SIZE)

static const struct field lease_fields[] = {
	FIELD("id", FIELD_STRING, struct lease, run.id),
	FIELD("name", FIELD_STRING, struct lease, name),
	FIELD("bundle", FIELD_STRING, struct lease, bundle),
	FIELD("device", FIELD_U64, struct lease, device),
	CHOICE_FIELD("mode", struct lease, mode, GPU_MODE_NAMES),
	FIELD("claim-size", FIELD_I32, struct lease, claim_size),
	FIELD("since", FIELD_U64, struct lease, since_ms),
	FIELD("boot", FIELD_STRING, struct lease, boot_id),
	FIELD("bound", FIELD_BOOL, struct lease, bound),
	FIELD("pid", FIELD_I32, struct lease, process.pid),
	FIELD("start", FIELD_U64, struct lease, process.start_ticks),
	FIELD("inode", FIELD_U64, struct lease, process.inode),
	FIELD("namespaces", FIELD_OPTIONAL_U64, struct lease, process.namespaces),
	{},
};

int lease_print(const struct lease *lease, struct text *text)
{
	document_begin(text, LEASE_KIND, LEASE_VERSION);
	fields_print(text, "owner", lease_fields, lease);
	cgroup_lines_print(text, &lease->cgroup);
	return document_end(text);
}

static int parse_line(const char *tag, char *pairs, void *context)
{
	struct lease *lease = context;

	if (streq(tag, "owner"))
		return fields_parse(pairs, lease_fields, lease);
	return streq(tag, "cgroup") ? cgroup_line_parse(pairs, &lease->cgroup) : 0;
}

int lease_parse(char *data, struct lease *lease)
{
	int r = document_parse(data, LEASE_KIND, LEASE_VERSION, parse_line, lease);

	return r == 0 && (!id_is_valid(lease->run.id) || lease->process.pid <= 0) ? -EBADMSG : r;
}

int lease_save(int dir, const struct lease *lease)
{
	char data[LEASE_TEXT_MAX], name[LEASE_NAME_SIZE];
	struct text text = TEXT(data);

	FORMAT(name, "%s@%s", lease->gpu, lease->run.token);
	return lease_print(lease, &text) ?: file_replace(dir, name, data, text.length, 0600, 0);
}

int lease_remove(int dir, const struct lease *lease)
{
	char name[LEASE_NAME_SIZE];

	FORMAT(name, "%s@%s", lease->gpu, lease->run.token);
	return unlinkat(dir, name, 0) < 0 && errno != ENOENT ? last_error() : 0;
}

/* The token in a lease's file name, or NULL if the name is not a lease's. */
static const char *token_in(const char *name)
{
	const char *at = strchr(name, '@');

	return at && at > name && at - name < GPU_ID_SIZE && token_is_valid(at + 1) ? at + 1 : NULL;
}

unsigned gpu_release(const struct store *store, const struct run *run)
{
	cleanup_dir struct dir dir = { .fd = store->rootless ? -1
		                                             : store_open(store, STORE_RUN, LEASES_DIR) };
	unsigned released = 0;

	for (const char *name; (name = dir_next(&dir));)
		if (streq(token_in(name) ?: "-", run->token) && unlinkat(dir.fd, name, 0) == 0)
			released++;
	return released;
}

static bool is_dying(const struct process_id *id)
{
	struct process process;
	int r = process_open(&process, id);
	bool dying = r == -ESRCH || (r == 0 && process_is_dying(&process));

	process_close(&process);
	return dying;
}

static bool has_processes_left(const struct store *store, const struct lease *lease)
{
	return lease->cgroup.count > 0 && cgroup_id_is_populated(&lease->cgroup) &&
	       !tenancy_lost(store, &lease->cgroup, &lease->run);
}

static void describe_survivors(struct lease *lease, const struct survivors *survivors)
{
	const struct survivor *first = &survivors->list[0];
	struct text text = TEXT(lease->detail);

	if (survivors->count == 0)
		return;
	text_addf(&text, "pid %d (%s)", first->pid, first->comm);
	if (survivors->total > 1)
		text_addf(&text, " and %u more", (unsigned)survivors->total - 1);
	text_add(&text, " cannot be killed");
}

static enum standing judge(const struct store *store, struct lease *lease, struct record *record)
{
	bool alive, recorded;

	if (boot_is_earlier(lease->boot_id))
		return LEASE_GONE;
	alive = process_id_alive(&lease->process);
	if (!lease->bound)
		return alive ? LEASE_STARTING : LEASE_GONE;
	if (!alive && !has_processes_left(store, lease))
		return LEASE_GONE;
	recorded = live_load(store, &lease->run, record) == 0;
	if (recorded && record->state == STATE_STUCK) {
		describe_survivors(lease, &record->survivors);
		return LEASE_STUCK;
	}
	if (!alive)
		return live_is_watched(store, &lease->run) ? LEASE_STOPPING : LEASE_ORPHANED;
	if ((recorded && record->state == STATE_STOPPING) || is_dying(&lease->process))
		return LEASE_STOPPING;
	return LEASE_RUNNING;
}

static int take_id_of_token(const struct run *run, void *context)
{
	struct lease *lease = context;

	return streq(run->token, lease->run.token) && COPY(lease->run.id, run->id);
}

/* A lease that cannot be read is left with only what its name says. */
static int read_lease(int dir, const char *name, struct lease *lease)
{
	char data[LEASE_TEXT_MAX];
	int r = file_read(dir, name, data, sizeof(data));

	memset(lease, 0, sizeof(*lease));
	if (r >= 0)
		r = lease_parse(data, lease);
	if (r < 0)
		memset(lease, 0, sizeof(*lease));
	FORMAT(lease->gpu, "%.*s", (int)strcspn(name, "@"), name);
	COPY(lease->run.token, token_in(name) ?: "");
	return r;
}

static bool is_adoptable(const struct lease *lease, const struct record *record)
{
	return !lease->bound && streq(lease->run.id, record->run.id) &&
	       streq(lease->bundle, record->bundle) && process_id_alive(&lease->process);
}

unsigned leases_adopt(const struct store *store, struct record *record)
{
	cleanup_dir struct dir dir = { .fd = store_open(store, STORE_RUN, LEASES_DIR) };
	struct text gpus = TEXT(record->gpus);
	char token[TOKEN_SIZE] = "";
	struct lease lease;
	unsigned count = 0;

	for (const char *name; (name = dir_next(&dir));) {
		if (!token_in(name) || read_lease(dir.fd, name, &lease) < 0 ||
		    !is_adoptable(&lease, record) || (token[0] && !streq(token, lease.run.token)))
			continue;
		COPY(token, lease.run.token);
		COPY(record->run.token, token);
		text_separate(&gpus, ",");
		text_add(&gpus, lease.gpu);
		count++;
	}
	return count;
}

/* Gives -ENOENT if the lease was released after the listing. */
static int load(const struct store *store, int dir, const char *name, struct lease *lease,
                struct record *record)
{
	int r = read_lease(dir, name, lease);

	if (r == -ENOENT)
		return r;
	if (r == 0) {
		lease->standing = judge(store, lease, record);
		return 0;
	}
	lease->standing = LEASE_UNREADABLE;
	FORMAT(lease->detail, "%s/" LEASES_DIR "/%s %s", store->run_path, name,
	       r == -EPROTONOSUPPORT ? "is from a newer quietus" : "cannot be read");
	live_each(store, NULL, take_id_of_token, lease);
	return 0;
}

static void insert_by_age(struct lease **list, struct lease *lease)
{
	while (*list && (*list)->since_ms <= lease->since_ms)
		list = &(*list)->next;
	lease->next = *list;
	*list = lease;
}

int leases_load(const struct store *store, int dir, struct arena *arena, struct lease **ret)
{
	cleanup_record struct record *record = record_new();
	cleanup_dir struct dir listing;

	*ret = NULL;
	dir_open(&listing, dir, ".");
	for (const char *name; (name = dir_next(&listing));) {
		struct lease *lease;

		if (!token_in(name))
			continue;
		lease = arena_alloc(arena, sizeof(*lease));
		if (!lease || !record)
			return -ENOMEM;
		if (load(store, dir, name, lease, record) == 0)
			insert_by_age(ret, lease);
	}
	return listing.error;
}

bool lease_covers(const struct lease *lease, pid_t pid, const struct cgroup_id *cgroup_of_pid)
{
	const struct cgroup_dir *own = cgroup_id_role(&lease->cgroup, CGROUP_MEMBERS);
	const struct cgroup_dir *other = own ? cgroup_id_find(cgroup_of_pid, own->controllers) : NULL;

	if (pid == lease->process.pid)
		return true;
	return other && cgroup_path_within(cgroup_dir_path(cgroup_of_pid, other),
	                                   cgroup_dir_path(&lease->cgroup, own));
}

void text_add_container(struct text *text, const char *id, const char *name)
{
	if (!id[0])
		text_add(text, "an unknown container");
	else
		text_addf(text, "%.*s", strspn(id, "0123456789abcdef") == 64 ? 12 : ID_SIZE, id);
	if (name[0] && !streq(name, id))
		text_addf(text, " (%s)", name);
}
