/* SPDX-License-Identifier: Apache-2.0 */
#include "run/record_format.h"

struct cgroup_line {
	char controllers[CGROUP_CONTROLLERS_SIZE];
	char path[CGROUP_PATH_SIZE];
	uint64_t inode;
};

static const struct field line_fields[] = {
	FIELD("controllers", FIELD_STRING, struct cgroup_line, controllers),
	FIELD("path", FIELD_STRING, struct cgroup_line, path),
	FIELD("inode", FIELD_U64, struct cgroup_line, inode),
	{},
};

void cgroup_lines_print(struct text *text, const struct cgroup_id *id, const struct unknown_fields *unknown)
{
	for (unsigned i = 0; i < id->count; i++) {
		struct cgroup_line line = { .inode = id->dirs[i].inode };

		COPY(line.controllers, cgroup_dir_controllers(id, &id->dirs[i]));
		COPY(line.path, cgroup_dir_path(id, &id->dirs[i]));
		fields_print_kept(text, "cgroup", i, line_fields, &line, unknown);
	}
}

int cgroup_line_parse(char *pairs, struct cgroup_id *id, struct unknown_fields *unknown)
{
	struct cgroup_line line = {};
	int r = fields_parse_keeping(pairs, "cgroup", id->count, line_fields, &line, unknown);

	if (r < 0)
		return r;
	/* No container is ever given a root, so only damage can name one. */
	if (!line.path[strspn(line.path, "/.")])
		return -EBADMSG;
	return cgroup_id_add(id, line.controllers, line.path, line.inode);
}

static const struct field autopsy_fields[] = {
	FIELD("at_ms", FIELD_U64, struct autopsy, at_ms),
	FIELD("limit_bytes", FIELD_U64, struct autopsy, limit_bytes),
	FIELD("anon_bytes", FIELD_U64, struct autopsy, memory.anon_bytes),
	FIELD("shmem_bytes", FIELD_U64, struct autopsy, memory.shmem_bytes),
	FIELD("file_bytes", FIELD_U64, struct autopsy, memory.file_bytes),
	FIELD("kernel_bytes", FIELD_U64, struct autopsy, memory.kernel_bytes),
	FIELD("step_ms", FIELD_U64, struct autopsy, history.step_ms),
	FIELD("swap_bytes", FIELD_OPTIONAL_U64, struct autopsy, memory.swap_bytes),
	FIELD("anon_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.anon_bytes),
	FIELD("shmem_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.shmem_bytes),
	FIELD("kernel_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.kernel_bytes),
	FIELD("swap_grown", FIELD_OPTIONAL_U64, struct autopsy, grown.swap_bytes),
	FIELD("processes", FIELD_OPTIONAL_U64, struct autopsy, processes.total),
	FIELD("processes_before", FIELD_OPTIONAL_U64, struct autopsy, total_before),
	{},
};

static const struct field process_fields[] = {
	FIELD("pid", FIELD_I32, struct process_use, pid),
	FIELD("host_pid", FIELD_I32, struct process_use, host_pid),
	FIELD("rss_bytes", FIELD_U64, struct process_use, rss_bytes),
	FIELD("killed", FIELD_BOOL, struct process_use, killed),
	FIELD("comm", FIELD_STRING, struct process_use, comm),
	FIELD("command", FIELD_STRING, struct process_use, command),
	FIELD("grown_bytes", FIELD_OPTIONAL_U64, struct process_use, grown_bytes),
	FIELD("grown_ms", FIELD_OPTIONAL_U64, struct process_use, grown_ms),
	{},
};

static const struct field usage_fields[] = {
	{ "kib", 0, sizeof(int32_t), FIELD_I32 },
	{},
};

static void autopsy_lines_print(struct text *text, const struct autopsy *autopsy,
                                const struct unknown_fields *unknown)
{
	if (autopsy->at_ms == 0)
		return;
	fields_print_kept(text, "autopsy", 0, autopsy_fields, autopsy, unknown);
	for (unsigned i = 0; i < autopsy->processes.count; i++)
		fields_print_kept(text, "process", i, process_fields, &autopsy->processes.list[i], unknown);
	for (unsigned i = 0; i < autopsy->history.count; i++)
		fields_print_kept(text, "usage", i, usage_fields, &autopsy->history.kib[i], unknown);
}

/* Gives -ENOMSG for a line that is not an autopsy's, or that does not fit into one. */
static int autopsy_line_parse(const char *tag, char *pairs, struct autopsy *autopsy,
                              struct unknown_fields *unknown)
{
	struct largest_processes *processes = &autopsy->processes;
	struct usage_history *history = &autopsy->history;
	unsigned index;

	/* A record must not count as damaged for an autopsy of another form. */
	if (streq(tag, "autopsy") && skip_prefix(pairs, "at_ms="))
		return fields_parse_keeping(pairs, tag, 0, autopsy_fields, autopsy, unknown)
		               ?: (autopsy->at_ms > 0 ? 0 : -EBADMSG);
	if (autopsy->at_ms > 0 && streq(tag, "process") && processes->count < LARGEST_MAX) {
		index = processes->count++;
		return fields_parse_keeping(pairs, tag, index, process_fields, &processes->list[index],
		                            unknown);
	}
	if (autopsy->at_ms > 0 && streq(tag, "usage") && history->count < HISTORY_MAX) {
		index = history->count++;
		return fields_parse_keeping(pairs, tag, index, usage_fields, &history->kib[index], unknown);
	}
	return -ENOMSG;
}

#define RECORD_KIND "quietus-record"
#define RECORD_VERSION 1

static const struct field run_fields[] = {
	FIELD("id", FIELD_STRING, struct record, run.id),
	FIELD("token", FIELD_STRING, struct record, run.token),
	FIELD("scope", FIELD_STRING, struct record, namespace_name),
	FIELD("bundle", FIELD_STRING, struct record, bundle),
	FIELD("name", FIELD_STRING, struct record, name),
	FIELD("pod", FIELD_STRING, struct record, pod),
	FIELD("boot", FIELD_STRING, struct record, boot_id),
	CHOICE_FIELD("door", struct record, integration, INTEGRATION_NAMES),
	FIELD("stop_signal", FIELD_I32, struct record, stop_signal),
	FIELD("own_pid_namespace", FIELD_BOOL, struct record, own_pid_namespace),
	FIELD("gpus", FIELD_STRING, struct record, gpus),
	{},
};

/* A later release's choice is taken for the one that does least. */
static const struct field settings_fields[] = {
	CHOICE_FIELD_OR("mode", struct run_settings, mode, MODE_NAMES, MODE_OBSERVE),
	CHOICE_FIELD_OR("oom_policy", struct run_settings, oom_policy, OOM_POLICY_NAMES, OOM_POLICY_REPORT),
	CHOICE_FIELD("kill_method", struct run_settings, kill_method, KILL_METHOD_NAMES),
	CHOICE_FIELD_OR("stuck_action", struct run_settings, stuck_action, STUCK_ACTION_NAMES,
	                STUCK_ACTION_WAIT),
	FIELD("stop_grace_ms", FIELD_U64, struct run_settings, stop_grace_ms),
	FIELD("stuck_timeout_ms", FIELD_U64, struct run_settings, stuck_timeout_ms),
	FIELD("check_interval_ms", FIELD_U64, struct run_settings, check_interval_ms),
	FIELD("thrash_timeout_ms", FIELD_U64, struct run_settings, thrash_timeout_ms),
	FIELD("host_thrash_ms", FIELD_OPTIONAL_U64, struct run_settings, host_thrash_timeout_ms),
	FIELD("extra_grace_ms", FIELD_OPTIONAL_U64, struct run_settings, extra_grace_ms),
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
	CHOICE_FIELD("stopper", struct record, initiator, INITIATOR_NAMES),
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
	FIELD("from_exec", FIELD_OPTIONAL_U64, struct oom_facts, victim_from_exec),
	FIELD("killed_at_ms", FIELD_OPTIONAL_U64, struct oom_facts, killed_at_ms),
	FIELD("idle_since_ms", FIELD_OPTIONAL_U64, struct oom_facts, idle_since_ms),
	{},
};

static const struct field warning_fields[] = {
	FIELD("signal", FIELD_I32, struct record, settings.warning.signal),
	CHOICE_FIELD("to", struct record, settings.warning.target, WARNING_TARGET_NAMES),
	FIELD("reserve_bytes", FIELD_OPTIONAL_U64, struct record, settings.warning.reserve.bytes),
	FIELD("reserve_ppm", FIELD_OPTIONAL_U64, struct record, settings.warning.reserve.per_million),
	FIELD("count", FIELD_U64, struct record, warnings.count),
	FIELD("outstanding", FIELD_BOOL, struct record, warnings.outstanding),
	FIELD("used_bytes", FIELD_U64, struct record, warnings.used_bytes),
	FIELD("limit_bytes", FIELD_U64, struct record, warnings.limit_bytes),
	FIELD("own_bytes", FIELD_OPTIONAL_U64, struct record, warnings.own_bytes),
	FIELD("unfit_limit_bytes", FIELD_OPTIONAL_U64, struct record, warnings.unfit_limit_bytes),
	FIELD("pid", FIELD_I32, struct record, warnings.pid),
	FIELD("comm", FIELD_STRING, struct record, warnings.comm),
	FIELD("high_bytes", FIELD_OPTIONAL_U64, struct record, warnings.throttle.bytes),
	FIELD("replaced_high_bytes", FIELD_OPTIONAL_U64, struct record, warnings.throttle.replaced_bytes),
	{},
};

static const struct field past_warning_fields[] = {
	FIELD("at_ms", FIELD_U64, struct past_warning, at_ms),
	FIELD("used_bytes", FIELD_U64, struct past_warning, used_bytes),
	FIELD("limit_bytes", FIELD_U64, struct past_warning, limit_bytes),
	FIELD("own_bytes", FIELD_OPTIONAL_U64, struct past_warning, own_bytes),
	FIELD("comm", FIELD_STRING, struct past_warning, comm),
	{},
};

static const struct field engine_fields[] = {
	FIELD("image", FIELD_STRING, struct engine_facts, image),
	FIELD("service", FIELD_STRING, struct engine_facts, service),
	FIELD("directory", FIELD_STRING, struct engine_facts, directory),
	{},
};

static const struct field termination_log_fields[] = {
	FIELD("path", FIELD_STRING, struct termination_log, path),
	FIELD("inode", FIELD_U64, struct termination_log, inode),
	FIELD("device", FIELD_U64, struct termination_log, device),
	{},
};

static const struct field time_limit_fields[] = {
	FIELD("deadline_ms", FIELD_U64, struct time_limit, deadline_ms),
	FIELD("length_ms", FIELD_U64, struct time_limit, length_ms),
	CHOICE_FIELD("source", struct time_limit, source, TIME_LIMIT_NAMES),
	FIELD("host_deadline_ms", FIELD_OPTIONAL_U64, struct time_limit, host_deadline_ms),
	FIELD("host_length_ms", FIELD_OPTIONAL_U64, struct time_limit, host_length_ms),
	{},
};

static const struct field owner_fields[] = {
	FIELD("user", FIELD_STRING, struct record, person.name),
	FIELD("uid", FIELD_U64, struct record, person.uid),
	FIELD("gpus_since_ms", FIELD_OPTIONAL_U64, struct record, gpus_since_ms),
	FIELD("stops_all", FIELD_BOOL, struct record, settings.stops_all),
	{},
};

static const struct field gpu_log_fields[] = {
	FIELD("gpus", FIELD_STRING, struct gpu_errors, watched),
	{},
};

static const struct field gpu_error_fields[] = {
	FIELD("count", FIELD_U64, struct gpu_error, count),
	FIELD("at_ms", FIELD_U64, struct gpu_error, at_ms),
	FIELD("xid", FIELD_I32, struct gpu_error, xid),
	FIELD("gpu", FIELD_STRING, struct gpu_error, address),
	FIELD("pid", FIELD_I32, struct gpu_error, pid),
	FIELD("comm", FIELD_STRING, struct gpu_error, comm),
	FIELD("caused_by", FIELD_OPTIONAL_U64, struct gpu_error, caused_by),
	{},
};

static const struct field step_fields[] = {
	CHOICE_FIELD_OR("kind", struct step, kind, STEP_NAMES, STEP_UNKNOWN),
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
	FIELD("device", FIELD_OPTIONAL_U64, struct survivor, device),
	FIELD("wait", FIELD_OPTIONAL_U64, struct survivor, wait_id),
	{},
};

/* The lines that a record has exactly one of. */
static const struct {
	char tag[8];
	const struct field *fields;
	size_t offset;
} sections[] = {
	{ "run", run_fields, 0 },
	{ "terms", settings_fields, offsetof(struct record, settings) },
	{ "init", init_fields, offsetof(struct record, init) },
	{ "status", status_fields, 0 },
	{ "oom", oom_fields, offsetof(struct record, oom) },
};

const char *record_word(const struct record *record, const char *tag, const char *key, char word[static 32])
{
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		for (const struct field *field = sections[i].fields; field->key[0]; field++)
			if (streq(sections[i].tag, tag) && streq(field->key, key))
				return field_word(tag, 0, field, (const char *)record + sections[i].offset,
				                  &record->unknown, word);
	return "";
}

const char *record_step_name(const struct record *record, unsigned index, char word[static 32])
{
	return field_word("step", index, &step_fields[0], &record->steps[index], &record->unknown, word);
}

int record_print(const struct record *record, struct text *text)
{
	const struct unknown_fields *unknown = &record->unknown;
	const struct gpu_errors *errors = &record->gpu_errors;
	const struct survivor *survivors = record->survivors.list;

	document_begin(text, RECORD_KIND, RECORD_VERSION);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		fields_print_kept(text, sections[i].tag, 0, sections[i].fields,
		                  (const char *)record + sections[i].offset, unknown);
	if (record->settings.warning.signal != 0)
		fields_print_kept(text, "warning", 0, warning_fields, record, unknown);
	if (record->engine.image[0] || record->engine.service[0] || record->engine.directory[0])
		fields_print_kept(text, "engine", 0, engine_fields, &record->engine, unknown);
	if (record->person.name[0] || record->gpus_since_ms || record->settings.stops_all)
		fields_print_kept(text, "owner", 0, owner_fields, record, unknown);
	if (record->time_limit.deadline_ms)
		fields_print_kept(text, "time-limit", 0, time_limit_fields, &record->time_limit, unknown);
	if (errors->watched[0])
		fields_print_kept(text, "gpu-log", 0, gpu_log_fields, errors, unknown);
	if (errors->application.count > 0)
		fields_print_kept(text, "gpu-error", 0, gpu_error_fields, &errors->application, unknown);
	if (errors->fatal.count > 0)
		fields_print_kept(text, "gpu-fault", 0, gpu_error_fields, &errors->fatal, unknown);
	cgroup_lines_print(text, &record->cgroup, unknown);
	for (unsigned i = 0; i < record->step_count; i++)
		fields_print_kept(text, "step", i, step_fields, &record->steps[i], unknown);
	for (unsigned i = 0; i < record->past_warnings.count; i++)
		fields_print_kept(text, "warned", i, past_warning_fields, &record->past_warnings.list[i],
		                  unknown);
	for (unsigned i = 0; i < record->survivors.count; i++)
		fields_print_kept(text, "survivor", survivors[i].line, survivor_fields, &survivors[i],
		                  unknown);
	if (record->termination_log.inode)
		fields_print_kept(text, "termination-log", 0, termination_log_fields,
		                  &record->termination_log, unknown);
	autopsy_lines_print(text, &record->autopsy, unknown);
	unknown_lines_print(text, unknown);
	return document_end(text);
}

static int parse_line(const char *tag, char *pairs, void *context)
{
	struct record *record = context;
	struct unknown_fields *unknown = &record->unknown;
	struct gpu_errors *errors = &record->gpu_errors;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (streq(tag, sections[i].tag))
			return fields_parse_keeping(pairs, tag, 0, sections[i].fields,
			                            (char *)record + sections[i].offset, unknown);
	if (streq(tag, "warning"))
		return fields_parse_keeping(pairs, tag, 0, warning_fields, record, unknown);
	if (streq(tag, "engine"))
		return fields_parse_keeping(pairs, tag, 0, engine_fields, &record->engine, unknown);
	if (streq(tag, "owner"))
		return fields_parse_keeping(pairs, tag, 0, owner_fields, record, unknown);
	if (streq(tag, "time-limit"))
		return fields_parse_keeping(pairs, tag, 0, time_limit_fields, &record->time_limit, unknown);
	if (streq(tag, "gpu-log"))
		return fields_parse_keeping(pairs, tag, 0, gpu_log_fields, errors, unknown);
	if (streq(tag, "gpu-error"))
		return fields_parse_keeping(pairs, tag, 0, gpu_error_fields, &errors->application, unknown);
	if (streq(tag, "gpu-fault"))
		return fields_parse_keeping(pairs, tag, 0, gpu_error_fields, &errors->fatal, unknown);
	if (streq(tag, "cgroup"))
		return cgroup_line_parse(pairs, &record->cgroup, unknown);
	if (streq(tag, "step") && record->step_count < STEPS_MAX) {
		unsigned index = record->step_count++;

		return fields_parse_keeping(pairs, tag, index, step_fields, &record->steps[index], unknown);
	}
	if (streq(tag, "warned") && record->past_warnings.count < STEPS_MAX) {
		unsigned index = record->past_warnings.count++;
		struct past_warning *warning = &record->past_warnings.list[index];

		*warning = (struct past_warning){};
		return fields_parse_keeping(pairs, tag, index, past_warning_fields, warning, unknown);
	}
	if (streq(tag, "survivor") && record->survivors.count < SURVIVORS_MAX) {
		struct survivor *survivor = &record->survivors.list[record->survivors.count++];

		memory_assign(survivor, NULL, sizeof(*survivor));
		survivor->line = record->survivors.count;
		return fields_parse_keeping(pairs, tag, survivor->line, survivor_fields, survivor, unknown);
	}
	if (streq(tag, "termination-log"))
		return fields_parse_keeping(pairs, tag, 0, termination_log_fields, &record->termination_log,
		                            unknown);
	r = autopsy_line_parse(tag, pairs, &record->autopsy, unknown);
	return r == -ENOMSG ? unknown_line_keep(unknown, tag, pairs) : r;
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

/* A kill reads a record, and must not need memory. This costs nothing until it is used. */
sparse_global char record_spare_text[RECORD_TEXT_MAX];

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
