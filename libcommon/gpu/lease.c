/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/lease.h"

#include <stdio.h>

#include "cgroup/members.h"
#include "format/fields.h"
#include "gpu/gpu.h"
#include "store/cgroup_lines.h"
#include "store/events.h"
#include "store/live.h"
#include "store/tenancy.h"

#define LEASE_KIND "quietus-lease"
#define LEASE_VERSION 1
/* The first release cut a record's list of GPUs at this length, even within an id. */
#define OLD_GPU_LIST_MAX 255
#define REVOKED_PREFIX "revoked-"
#define LEASE_NAME_SIZE (sizeof(REVOKED_PREFIX) + GPU_ID_SIZE + TOKEN_SIZE)

static const struct field lease_fields[] = {
	FIELD("id", FIELD_STRING, struct lease, run.id),
	FIELD("name", FIELD_STRING, struct lease, name),
	FIELD("bundle", FIELD_STRING, struct lease, bundle),
	FIELD("device", FIELD_U64, struct lease, device),
	CHOICE_FIELD("mode", struct lease, mode, GPU_MODE_NAMES),
	FIELD("claim-size", FIELD_I32, struct lease, claim_size),
	FIELD("since", FIELD_U64, struct lease, since_ms),
	FIELD("boot", FIELD_STRING, struct lease, boot_id),
	/* From here on, what binding changes. */
	FIELD("bound", FIELD_BOOL, struct lease, bound),
	FIELD("pid", FIELD_I32, struct lease, process.pid),
	FIELD("start", FIELD_U64, struct lease, process.start_ticks),
	FIELD("inode", FIELD_U64, struct lease, process.inode),
	FIELD("namespaces", FIELD_OPTIONAL_U64, struct lease, process.namespaces),
	{},
};

#define BINDING_FIELDS (lease_fields + 8)

static int print_owner(const struct lease *lease, const struct field *fields, struct text *text)
{
	fields_print(text, "owner", fields, lease);
	cgroup_lines_print(text, &lease->cgroup, NULL);
	return document_end(text);
}

int lease_print(const struct lease *lease, struct text *text)
{
	document_begin(text, LEASE_KIND, LEASE_VERSION);
	return print_owner(lease, lease_fields, text);
}

static int parse_line(const char *tag, char *pairs, void *context)
{
	struct lease *lease = context;

	if (streq(tag, "owner"))
		return fields_parse(pairs, lease_fields, lease);
	return streq(tag, "cgroup") ? cgroup_line_parse(pairs, &lease->cgroup, NULL) : 0;
}

int lease_parse(char *data, struct lease *lease)
{
	int r = document_parse(data, LEASE_KIND, LEASE_VERSION, parse_line, lease);

	return r == 0 && (!id_is_valid(lease->run.id) || lease->process.pid <= 0) ? -EBADMSG : r;
}

static const char *file_name(const struct lease *lease, char name[static LEASE_NAME_SIZE])
{
	string_format(name, LEASE_NAME_SIZE, "%s@%s", lease->gpu, lease->run.token);
	return name;
}

static const char *revoked_name(const struct lease *lease, char name[static LEASE_NAME_SIZE])
{
	string_format(name, LEASE_NAME_SIZE, REVOKED_PREFIX "%s-%s", lease->gpu, lease->run.token);
	return name;
}

/* A lease has a record's cgroup lines, and little else. */
static void text_free(char **data)
{
	pages_free(*data, RECORD_TEXT_MAX);
}

#define cleanup_text __attribute__((cleanup(text_free)))

int lease_save(int dir, const struct lease *lease)
{
	cleanup_text char *data = pages_new(RECORD_TEXT_MAX);
	char name[LEASE_NAME_SIZE];
	struct text text;

	if (!data)
		return -ENOMEM;
	text = text_over(data, RECORD_TEXT_MAX);
	return lease_print(lease, &text)
	               ?: file_replace(dir, file_name(lease, name), data, text.length, 0600, 0);
}

/* It only adds lines, whose keys override the earlier ones. So what another release wrote is kept. */
int lease_bind(int dir, struct lease *lease, const struct record *record)
{
	cleanup_text char *data = pages_new(RECORD_TEXT_MAX);
	char name[LEASE_NAME_SIZE];
	int length = data ? file_read(dir, file_name(lease, name), data, RECORD_TEXT_MAX) : -ENOMEM;
	struct text text;

	if (length < 0 || !has_suffix(data, "\nend\n"))
		return length < 0 ? length : -EBADMSG;
	text = (struct text){ data, RECORD_TEXT_MAX, (size_t)length - strlen("end\n") };
	lease->bound = true;
	lease->process = record->init;
	lease->cgroup = record->cgroup;
	return print_owner(lease, BINDING_FIELDS, &text)
	               ?: file_replace(dir, name, data, text.length, 0600, 0);
}

int lease_remove(int dir, const struct lease *lease)
{
	char name[LEASE_NAME_SIZE];

	return unlinkat(dir, file_name(lease, name), 0) < 0 && errno != ENOENT ? last_error() : 0;
}

int lease_revoke(int dir, const struct lease *lease)
{
	char name[LEASE_NAME_SIZE];
	cleanup_close int note = file_open(dir, revoked_name(lease, name), O_WRONLY | O_CREAT | O_NOFOLLOW);

	return note < 0 ? note : lease_remove(dir, lease);
}

static bool is_revoked(int dir, const struct lease *lease)
{
	char name[LEASE_NAME_SIZE];

	return faccessat(dir, revoked_name(lease, name), F_OK, 0) == 0;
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
		if (run->token[0] && has_suffix(name, run->token) && unlinkat(dir.fd, name, 0) == 0)
			released += token_in(name) != NULL;
	return released;
}

static int has_token_of(const struct run *run, void *name)
{
	return has_suffix(name, run->token);
}

/* Leases are written only under the lock, so a temporary file that is seen under it was left by a crash. */
void leases_tidy(const struct store *store, int dir)
{
	cleanup_dir struct dir listing;

	dir_open(&listing, dir, ".");
	for (const char *name; (name = dir_next(&listing));)
		if (name[0] == '.' || (skip_prefix(name, REVOKED_PREFIX) && !token_in(name) &&
		                       live_each(store, NULL, has_token_of, (void *)name) == 0))
			unlinkat(dir, name, 0);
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

/* A lease that cannot be read is left with only what its name says. */
static int read_lease(int dir, const char *name, struct lease *lease)
{
	cleanup_text char *data = pages_new(RECORD_TEXT_MAX);
	int r = data ? file_read(dir, name, data, RECORD_TEXT_MAX) : -ENOMEM;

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

static void insert_by_age(struct lease **list, struct lease *lease)
{
	while (*list && (*list)->since_ms <= lease->since_ms)
		list = &(*list)->next;
	lease->next = *list;
	*list = lease;
}

int leases_load(int dir, struct arena *arena, struct lease **ret)
{
	cleanup_dir struct dir listing;

	*ret = NULL;
	dir_open(&listing, dir, ".");
	for (const char *name; (name = dir_next(&listing));) {
		struct lease *lease;
		int r;

		if (!token_in(name))
			continue;
		lease = arena_alloc(arena, sizeof(*lease));
		if (!lease)
			return -ENOMEM;
		r = read_lease(dir, name, lease);
		lease->standing = r < 0 ? LEASE_UNREADABLE : lease->bound ? LEASE_RUNNING : LEASE_STARTING;
		if (r < 0)
			FORMAT(lease->detail, "the file " LEASES_DIR "/%s %s", name,
			       r == -EPROTONOSUPPORT ? "is from a newer quietus" : "cannot be read");
		/* It may have been released since the listing. */
		if (r != -ENOENT)
			insert_by_age(ret, lease);
	}
	return listing.error;
}

static struct lease *find(struct lease *list, const char *gpu, const char *token)
{
	while (list && !(streq(list->gpu, gpu) && streq(list->run.token, token)))
		list = list->next;
	return list;
}

struct probe {
	const struct store *store;
	int dir;
	struct arena *arena;
	struct lease **list;
	struct record *record;
};

void lease_init(struct lease *lease, const struct record *record)
{
	*lease = (struct lease){ .run = record->run, .claim_size = 1 };
	COPY(lease->name, record->name);
	COPY(lease->bundle, record->bundle);
	boot_id_read(lease->boot_id);
}

/* A record does not say that a GPU was shared, so a restored lease is exclusive. */
static int add_missing(const struct probe *probe, const char *gpu)
{
	const struct record *record = probe->record;
	struct lease *lease = arena_alloc(probe->arena, sizeof(*lease));

	if (!lease)
		return -ENOMEM;
	lease_init(lease, record);
	COPY(lease->gpu, gpu);
	COPY(lease->boot_id, record->boot_id);
	lease->since_ms = record->steps[0].at_ms;
	lease->bound = lease->missing = true;
	lease->process = record->init;
	lease->cgroup = record->cgroup;
	lease->standing = LEASE_RUNNING;
	if (!is_revoked(probe->dir, lease))
		insert_by_age(probe->list, lease);
	return 0;
}

static int compare_with_record(const struct run *run, void *context)
{
	const struct probe *probe = context;
	const char *ids = probe->record->gpus;
	char gpu[GPU_ID_SIZE];
	int r = 0;

	for (struct lease *lease = *probe->list; lease; lease = lease->next)
		if (lease->standing == LEASE_UNREADABLE && streq(lease->run.token, run->token))
			lease->run = *run;
	if (live_load(probe->store, run, probe->record) < 0 || probe->record->state == STATE_EXITED)
		return 0;
	while (r == 0 && next_word(&ids, ",", gpu, sizeof(gpu))) {
		bool cut_off = !*ids && ids == probe->record->gpus + OLD_GPU_LIST_MAX;

		if (!cut_off && !strchr(gpu, '/') && !find(*probe->list, gpu, run->token))
			r = add_missing(probe, gpu);
	}
	return r;
}

int leases_probe(const struct store *store, int dir, struct arena *arena, struct lease **list)
{
	cleanup_record struct record *record = record_new();
	struct probe probe = { store, dir, arena, list, record };
	int r = record ? live_each(store, NULL, compare_with_record, &probe) : -ENOMEM;

	for (struct lease *lease = *list; r == 0 && lease; lease = lease->next)
		if (lease->standing != LEASE_UNREADABLE)
			lease->standing = judge(store, lease, record);
	return r;
}

static void restore(const struct store *store, int dir, const struct lease *lease)
{
	char message[GPU_ID_SIZE + 64];

	FORMAT(message, "the lease of GPU %s was missing, and has been restored", lease->gpu);
	if (lease_save(dir, lease) == 0)
		event_emit(store, LOG_WARNING, lease->run.id, lease->name, "gpu-restore", message);
}

/* An owner that was gone stays gone. One that is new, or newly bound, counts as alive. */
void leases_merge(const struct store *store, int dir, struct lease *probed, struct lease **list)
{
	for (struct lease *next; probed; probed = next) {
		struct lease *fresh = find(*list, probed->gpu, probed->run.token);

		next = probed->next;
		if (fresh && fresh->bound == probed->bound &&
		    process_id_equal(&fresh->process, &probed->process)) {
			fresh->run = probed->run;
			fresh->standing = probed->standing;
			COPY(fresh->detail, probed->detail);
		} else if (!fresh && probed->missing && probed->standing != LEASE_GONE &&
		           !is_revoked(dir, probed)) {
			restore(store, dir, probed);
			insert_by_age(list, probed);
		}
	}
}

bool lease_covers(const struct lease *lease, pid_t pid, const struct cgroup_id *cgroup_of_pid)
{
	const struct cgroup_dir *own = cgroup_id_role(&lease->cgroup, CGROUP_MEMBERS);
	const struct cgroup_dir *other = own ? cgroup_id_find(cgroup_of_pid, own->controllers) : NULL;

	if (pid == lease->process.pid)
		return true;
	return other &&
	       path_is_within(cgroup_dir_path(cgroup_of_pid, other), cgroup_dir_path(&lease->cgroup, own));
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
