/* SPDX-License-Identifier: Apache-2.0 */
#include "store/record.h"

#include "format/fields.h"
#include "store/cgroup_lines.h"
#include "sys/clock.h"

#define RECORD_KIND "quietus-record"
#define RECORD_VERSION 1
#define OOM_STEPS_MAX (STEPS_MAX - STEP_KINDS)

static const struct field run_fields[] = {
	FIELD("id", FIELD_STRING, struct record, run.id),
	FIELD("token", FIELD_STRING, struct record, run.token),
	FIELD("scope", FIELD_STRING, struct record, scope),
	FIELD("bundle", FIELD_STRING, struct record, bundle),
	FIELD("name", FIELD_STRING, struct record, name),
	FIELD("pod", FIELD_STRING, struct record, pod),
	FIELD("boot", FIELD_STRING, struct record, boot_id),
	CHOICE_FIELD("door", struct record, door, DOOR_NAMES),
	FIELD("stop_signal", FIELD_I32, struct record, stop_signal),
	FIELD("own_pid_namespace", FIELD_BOOL, struct record, own_pid_namespace),
	FIELD("gpus", FIELD_STRING, struct record, gpus),
	{},
};

static const struct field terms_fields[] = {
	CHOICE_FIELD("mode", struct terms, mode, MODE_NAMES),
	CHOICE_FIELD("oom_policy", struct terms, oom_policy, OOM_POLICY_NAMES),
	CHOICE_FIELD("kill_method", struct terms, kill_method, KILL_METHOD_NAMES),
	CHOICE_FIELD("stuck_action", struct terms, stuck_action, STUCK_ACTION_NAMES),
	FIELD("stop_grace_ms", FIELD_U64, struct terms, stop_grace_ms),
	FIELD("stuck_timeout_ms", FIELD_U64, struct terms, stuck_timeout_ms),
	FIELD("check_interval_ms", FIELD_U64, struct terms, check_interval_ms),
	FIELD("thrash_timeout_ms", FIELD_U64, struct terms, thrash_timeout_ms),
	{},
};

static const struct field init_fields[] = {
	FIELD("pid", FIELD_I32, struct process_id, pid),
	FIELD("start_ticks", FIELD_U64, struct process_id, start_ticks),
	FIELD("inode", FIELD_U64, struct process_id, inode),
	FIELD("namespaces", FIELD_OPTIONAL_U64, struct process_id, namespaces),
	{},
};

static const struct field status_fields[] = {
	CHOICE_FIELD("state", struct record, state, STATE_NAMES),
	CHOICE_FIELD("cause", struct record, cause, CAUSE_NAMES),
	CHOICE_FIELD("stopper", struct record, stopper, STOPPER_NAMES),
	FIELD("wait_status", FIELD_I32, struct record, wait_status),
	FIELD("survivors", FIELD_U64, struct record, survivors.total),
	{},
};

static const struct field oom_fields[] = {
	FIELD("kills", FIELD_U64, struct oom_facts, kills),
	FIELD("events", FIELD_U64, struct oom_facts, events),
	CHOICE_FIELD("limit", struct oom_facts, limit, OOM_LIMIT_NAMES),
	FIELD("limit_bytes", FIELD_U64, struct oom_facts, limit_bytes),
	FIELD("peak_bytes", FIELD_U64, struct oom_facts, peak_bytes),
	FIELD("victim_pid", FIELD_I32, struct oom_facts, victim_pid),
	FIELD("victim", FIELD_STRING, struct oom_facts, victim),
	{},
};

static const struct field step_fields[] = {
	CHOICE_FIELD("kind", struct step, kind, STEP_NAMES),
	FIELD("at_ms", FIELD_U64, struct step, at_ms),
	{},
};

static const struct field survivor_fields[] = {
	FIELD("pid", FIELD_I32, struct survivor, pid),
	FIELD("state", FIELD_STRING, struct survivor, state),
	FIELD("comm", FIELD_STRING, struct survivor, comm),
	FIELD("wchan", FIELD_STRING, struct survivor, wchan),
	FIELD("reason", FIELD_STRING, struct survivor, reason),
	FIELD("remedy", FIELD_STRING, struct survivor, remedy),
	{},
};

/* The lines that a record has exactly one of. */
static const struct {
	char tag[8];
	const struct field *fields;
	size_t offset;
} sections[] = {
	{ "run", run_fields, 0 },
	{ "terms", terms_fields, offsetof(struct record, terms) },
	{ "init", init_fields, offsetof(struct record, init) },
	{ "status", status_fields, 0 },
	{ "oom", oom_fields, offsetof(struct record, oom) },
};

/* A kill reads a record, and must not need memory. These cost nothing until they are used. */
sparse_global char record_spare_text[RECORD_TEXT_MAX];
sparse_global struct record record_spares[4];
static bool spare_is_taken[ARRAY_SIZE(record_spares)];

struct record *record_new(void)
{
	struct record *record = pages_new(sizeof(*record));

	for (size_t i = 0; !record && i < ARRAY_SIZE(record_spares); i++)
		if (!spare_is_taken[i]) {
			spare_is_taken[i] = true;
			record = &record_spares[i];
		}
	if (record)
		record_clear(record);
	return record;
}

void record_free(struct record **record)
{
	for (size_t i = 0; i < ARRAY_SIZE(record_spares); i++)
		if (*record == &record_spares[i]) {
			spare_is_taken[i] = false;
			*record = NULL;
		}
	pages_free(*record, sizeof(**record));
	*record = NULL;
}

void record_clear(struct record *record)
{
	memset(record, 0, offsetof(struct record, survivors.list));
	record->wait_status = -1;
}

void record_copy(struct record *to, const struct record *from)
{
	memcpy(to, from,
	       offsetof(struct record, survivors.list) + from->survivors.count * sizeof(struct survivor));
}

const struct step *record_step(const struct record *record, enum step_kind kind)
{
	for (unsigned i = 0; i < record->step_count; i++)
		if (record->steps[i].kind == kind)
			return &record->steps[i];
	return NULL;
}

bool record_add_step(struct record *record, enum step_kind kind)
{
	/* However many OOMs there were, there is room left for how it ended. */
	if (record->step_count == STEPS_MAX ||
	    (record_step(record, kind) && (kind != STEP_OOM || record->step_count >= OOM_STEPS_MAX)))
		return false;
	record->steps[record->step_count++] = (struct step){ kind, wall_ms() };
	return true;
}

int record_exit_code(const struct record *record)
{
	return record->wait_status < 0 ? -1 : exit_code_of(record->wait_status);
}

int record_print(const struct record *record, struct text *text)
{
	document_begin(text, RECORD_KIND, RECORD_VERSION);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		fields_print(text, sections[i].tag, sections[i].fields,
		             (const char *)record + sections[i].offset);
	cgroup_lines_print(text, &record->cgroup);
	for (unsigned i = 0; i < record->step_count; i++)
		fields_print(text, "step", step_fields, &record->steps[i]);
	for (unsigned i = 0; i < record->survivors.count; i++)
		fields_print(text, "survivor", survivor_fields, &record->survivors.list[i]);
	return document_end(text);
}

static int parse_line(const char *tag, char *pairs, void *context)
{
	struct record *record = context;
	struct survivors *survivors = &record->survivors;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (streq(tag, sections[i].tag))
			return fields_parse(pairs, sections[i].fields, (char *)record + sections[i].offset);
	if (streq(tag, "cgroup"))
		return cgroup_line_parse(pairs, &record->cgroup);
	if (streq(tag, "step") && record->step_count < STEPS_MAX)
		return fields_parse(pairs, step_fields, &record->steps[record->step_count++]);
	if (streq(tag, "survivor") && survivors->count < SURVIVORS_MAX)
		return fields_parse(pairs, survivor_fields,
		                    memset(&survivors->list[survivors->count++], 0, sizeof(struct survivor)));
	return 0;
}

int record_parse(char *data, struct record *ret)
{
	int r;

	record_clear(ret);
	r = document_parse(data, RECORD_KIND, RECORD_VERSION, parse_line, ret);
	if (r == 0 && (!id_is_valid(ret->run.id) || !token_is_valid(ret->run.token) || ret->init.pid < 0))
		return -EBADMSG;
	return r;
}

static char *text_new(void)
{
	return pages_new(RECORD_TEXT_MAX) ?: record_spare_text;
}

static void text_free(char **text)
{
	if (*text != record_spare_text)
		pages_free(*text, RECORD_TEXT_MAX);
}

#define cleanup_text __attribute__((cleanup(text_free)))

int record_load(int dir, const char *name, struct record *ret)
{
	cleanup_close int fd = file_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	cleanup_text char *data = text_new();
	int r = fd < 0 ? fd : file_reread(fd, data, RECORD_TEXT_MAX);

	/* Something other than a file has the name. */
	if (r == -ELOOP || r == -EISDIR || r == -ESPIPE)
		return -EBADMSG;
	return r < 0 ? r : record_parse(data, ret);
}

int record_save(int dir, const char *name, const struct record *record)
{
	cleanup_text char *data = text_new();
	struct text text = text_over(data, RECORD_TEXT_MAX);

	return record_print(record, &text) ?: file_replace(dir, name, text.data, text.length, 0600, 0);
}
