/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/lease.h"

#include "format/document.h"
#include "gpu/registry/queue.h"
#include "run/events.h"
#include "run/iterator.h"
#include "run/liveness.h"
#include "run/lookup.h"
#include "run/record_format.h"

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
	FIELD("bound", FIELD_BOOL, struct lease, bound),
	FIELD("pid", FIELD_I32, struct lease, process.pid),
	FIELD("start", FIELD_U64, struct lease, process.start_ticks),
	FIELD("inode", FIELD_U64, struct lease, process.inode),
	FIELD("namespaces", FIELD_OPTIONAL_U64, struct lease, process.namespaces),
	{},
};

static const struct field grant_fields[] = {
	DECIDING_FIELD("user", FIELD_STRING, struct lease, person.name),
	FIELD("uid", FIELD_U64, struct lease, person.uid),
	FIELD("by-ticket", FIELD_BOOL, struct lease, by_ticket),
	DECIDING_FIELD("parents", FIELD_STRING, struct lease, parent_jobs),
	DECIDING_FIELD("deadline", FIELD_U64, struct lease, time_limit.deadline_ms),
	FIELD("limit", FIELD_U64, struct lease, time_limit.length_ms),
	CHOICE_FIELD("source", struct lease, time_limit.source, TIME_LIMIT_NAMES),
	FIELD("host-deadline", FIELD_OPTIONAL_U64, struct lease, time_limit.host_deadline_ms),
	FIELD("host-limit", FIELD_OPTIONAL_U64, struct lease, time_limit.host_length_ms),
	{},
};

static const struct field warning_fields[] = {
	DECIDING_FIELD("text", FIELD_STRING, struct lease, warning),
	{},
};

static const struct line_type lease_lines[] = {
	{ "warning", warning_fields },
	{ "owner", lease_fields },
	{ "grant", grant_fields },
	CGROUP_LINES(struct lease, cgroup),
	{},
};

static int check_lease(void *object)
{
	const struct lease *lease = object;

	return id_is_valid(lease->run.id) && lease->process.pid > 0 ? 0 : -EBADMSG;
}

static const struct schema lease_schema = { "quietus-lease", 1, .lines = lease_lines, .finish = check_lease };

void lease_init(struct lease *lease, const struct record *record)
{
	*lease = (struct lease){
		.run = record->run,
		.claim_size = 1,
		.person = record->person,
		.time_limit = record->time_limit,
	};
	COPY(lease->name, record->name);
	COPY(lease->bundle, record->bundle);
	COPY(lease->parent_jobs, record->parent_jobs);
	boot_id_read(lease->boot_id);
}

int lease_print(const struct lease *lease, struct text *text)
{
	return document_print(&lease_schema, lease, text);
}

int lease_parse(char *data, struct lease *lease)
{
	return document_parse(&lease_schema, data, lease);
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

int lease_save(int dir, const struct lease *lease)
{
	char name[LEASE_NAME_SIZE];

	return document_save(&lease_schema, dir, file_name(lease, name), lease);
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

static bool lease_is_revoked(int dir, const struct lease *lease)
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
	if (released > 0)
		queue_wake_one(store);
	return released;
}

/* Whether a file's name ends in the token of a live run, or that cannot be told. */
static bool may_be_of_live_run(const struct store *store, const char *name)
{
	cleanup_runs struct runs runs = RUNS(store, RUNS_LIVE, NULL);

	while (runs_next(&runs))
		if (has_suffix(name, runs.run.token))
			return true;
	return runs.error < 0;
}

/* Leases are written only under the lock, so a temporary file that is seen under it was left by a crash. */
void leases_tidy(const struct store *store, int dir)
{
	cleanup_dir struct dir listing;

	dir_open(&listing, dir, ".");
	for (const char *name; (name = dir_next(&listing));)
		if (name[0] == '.' ||
		    ((skip_prefix(name, REVOKED_PREFIX) || skip_prefix(name, TICKET_PREFIX)) &&
		     !token_in(name) && !may_be_of_live_run(store, name)))
			unlinkat(dir, name, 0);
}

static void leases_insert(struct lease **list, struct lease *lease)
{
	while (*list && (*list)->since_ms <= lease->since_ms)
		list = &(*list)->next;
	lease->next = *list;
	*list = lease;
}

/* A lease that cannot be read is left with only what its name says. */
static int read_lease(int dir, const char *name, struct lease *lease)
{
	int r = document_load(&lease_schema, dir, name, lease);

	if (r == 0) {
		lease->state = lease->bound ? LEASE_RUNNING : LEASE_STARTING;
	} else {
		*lease = (struct lease){ .state = LEASE_UNREADABLE };
		FORMAT(lease->detail, "the file " LEASES_DIR "/%s %s", name,
		       r == -EPROTONOSUPPORT ? "is from a newer quietus" : "cannot be read");
	}
	FORMAT(lease->gpu, "%.*s", (int)strcspn(name, "@"), name);
	COPY(lease->run.token, token_in(name) ?: "");
	return r;
}

int leases_load(int dir, struct arena *arena, struct lease **ret)
{
	cleanup_dir struct dir listing;

	*ret = NULL;
	dir_open(&listing, dir, ".");
	for (const char *name; (name = dir_next(&listing));) {
		struct lease *lease;

		if (!token_in(name))
			continue;
		lease = arena_alloc(arena, sizeof(*lease));
		if (!lease)
			return -ENOMEM;
		/* It may have been released since the listing. */
		if (read_lease(dir, name, lease) != -ENOENT)
			leases_insert(ret, lease);
	}
	return listing.error;
}

void lease_add_to_record(const struct lease *lease, struct record *record)
{
	struct text gpus = { record->gpus, sizeof(record->gpus), strlen(record->gpus) };
	char *told = record->gpu_errors.warning;
	struct text warning = { told, GPU_WARNING_SIZE, strlen(told) };

	if (lease->warning[0]) {
		text_separate(&warning, "; ");
		text_add(&warning, lease->warning);
		text_mark_cut(&warning);
	}
	text_separate(&gpus, ",");
	text_add(&gpus, lease->gpu);
	record->person = lease->person;
	COPY(record->parent_jobs, lease->parent_jobs);
	record->gpus_since_ms = record->gpus_since_ms ?: lease->since_ms;
	time_limit_tighten(&record->time_limit, lease->time_limit);
}

unsigned leases_adopt(const struct store *store, struct record *record)
{
	cleanup_close int dir = store_open(store, STORE_RUN, LEASES_DIR);
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	struct lease *lease = NULL;
	unsigned count = 0;

	for (leases_load(dir, &arena, &lease); lease; lease = lease->next) {
		if (lease->state != LEASE_STARTING || !streq(lease->run.id, record->run.id) ||
		    !streq(lease->bundle, record->bundle) ||
		    (count > 0 && !streq(lease->run.token, record->run.token)) ||
		    !process_id_alive(&lease->process))
			continue;
		record->run = lease->run;
		if (count == 0)
			record->gpus[0] = record->gpu_errors.warning[0] = '\0';
		lease_add_to_record(lease, record);
		count++;
	}
	return count;
}

bool lease_covers(const struct lease *lease, pid_t pid, const struct cgroup_id *cgroup_of_pid)
{
	return pid == lease->process.pid || cgroup_id_contains(&lease->cgroup, cgroup_of_pid, CGROUP_MEMBERS);
}

void text_add_container(struct text *text, const char *id, const char *name)
{
	text_add(text, id[0] ? SHORT_ID(id) : "an unknown container");
	if (name[0] && !streq(name, id))
		text_addf(text, " (%s)", name);
}

void text_add_owner(struct text *text, const char *id, const char *name, const struct person *person)
{
	text_add_container(text, id, name);
	if (person->name[0])
		text_addf(text, " of %s", person->name);
}

/* The first release cut a record's list of GPUs at this length, even within an id. */
#define OLD_GPU_LIST_MAX 255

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

static enum lease_state probe_owner(const struct store *store, struct lease *lease, struct record *record)
{
	enum liveness liveness =
		run_liveness(store, &lease->run, lease->boot_id, &lease->process, &lease->cgroup);
	bool recorded;

	if (liveness == RUN_GONE)
		return LEASE_GONE;
	if (!lease->bound)
		return LEASE_STARTING;
	recorded = live_load(store, &lease->run, record) == 0;
	if (recorded && record->state == STATE_STUCK) {
		describe_survivors(lease, &record->survivors);
		return LEASE_STUCK;
	}
	if (liveness == RUN_ORPHANED)
		return live_is_watched(store, &lease->run) ? LEASE_STOPPING : LEASE_ORPHANED;
	if ((recorded && record->state == STATE_STOPPING) || process_id_dying(&lease->process))
		return LEASE_STOPPING;
	return LEASE_RUNNING;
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
	lease->since_ms = record->gpus_since_ms ?: record->steps[0].at_ms;
	lease->bound = lease->missing = true;
	lease->process = record->init;
	lease->cgroup = record->cgroup;
	lease->state = LEASE_RUNNING;
	if (!lease_is_revoked(probe->dir, lease))
		leases_insert(probe->list, lease);
	return 0;
}

static int compare_with_record(const struct probe *probe, const struct run *run)
{
	const char *ids = probe->record->gpus;
	char gpu[GPU_ID_SIZE];
	int r = 0;

	for (struct lease *lease = *probe->list; lease; lease = lease->next)
		if (lease->state == LEASE_UNREADABLE && streq(lease->run.token, run->token))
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
	cleanup_runs struct runs runs = RUNS(store, RUNS_LIVE, NULL);
	int r = record ? 0 : -ENOMEM;

	while (r == 0 && runs_next(&runs))
		r = compare_with_record(&probe, &runs.run);
	if (runs.error < 0)
		return runs.error;
	for (struct lease *lease = *list; r == 0 && lease; lease = lease->next)
		if (lease->state != LEASE_UNREADABLE)
			lease->state = probe_owner(store, lease, record);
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
			fresh->state = probed->state;
			COPY(fresh->detail, probed->detail);
		} else if (!fresh && probed->missing && probed->state != LEASE_GONE &&
		           !lease_is_revoked(dir, probed)) {
			restore(store, dir, probed);
			leases_insert(list, probed);
		}
	}
}
