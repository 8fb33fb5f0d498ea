/* SPDX-License-Identifier: Apache-2.0 */
#include "run/record_format.h"

struct cgroup_line {
	char controllers[CGROUP_CONTROLLERS_SIZE];
	char path[CGROUP_PATH_SIZE];
	uint64_t inode;
};

static const struct field cgroup_fields[] = {
	FIELD("controllers", FIELD_STRING, struct cgroup_line, controllers),
	FIELD("path", FIELD_STRING, struct cgroup_line, path),
	FIELD("inode", FIELD_U64, struct cgroup_line, inode),
	{},
};

void cgroup_lines_print(struct text *text, const void *cgroup_id)
{
	const struct cgroup_id *id = cgroup_id;

	for (unsigned i = 0; i < id->count; i++) {
		struct cgroup_line line = { .inode = id->dirs[i].inode };

		COPY(line.controllers, cgroup_dir_controllers(id, &id->dirs[i]));
		COPY(line.path, cgroup_dir_path(id, &id->dirs[i]));
		fields_print(text, "cgroup", cgroup_fields, &line);
	}
}

int cgroup_line_parse(const char *tag, char *pairs, void *cgroup_id)
{
	struct cgroup_line line = {};
	int r = fields_parse(pairs, cgroup_fields, &line);

	if (r < 0)
		return r;
	/* No container is ever given the root cgroup, so a record that names it is damaged. */
	if (!line.path[strspn(line.path, "/.")])
		return -EBADMSG;
	return cgroup_id_add(cgroup_id, line.controllers, line.path, line.inode);
}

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

/* An unknown word is read as the choice that does least. */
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
	FIELD("host_memory_bytes", FIELD_OPTIONAL_U64, struct run_settings, host_memory_bytes),
	FIELD("extra_grace_ms", FIELD_OPTIONAL_U64, struct run_settings, extra_grace_ms),
	FIELD("gpu_idle_limit_ms", FIELD_OPTIONAL_U64, struct run_settings, gpu_idle_limit_ms),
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
	FIELD("peak_is_lower_bound", FIELD_OPTIONAL_U64, struct oom_facts, peak_is_lower_bound),
	FIELD("victim_pid", FIELD_I32, struct oom_facts, victim_pid),
	FIELD("victim", FIELD_STRING, struct oom_facts, victim),
	FIELD("from_exec", FIELD_OPTIONAL_U64, struct oom_facts, victim_from_exec),
	FIELD("killed_at_ms", FIELD_OPTIONAL_U64, struct oom_facts, killed_at_ms),
	FIELD("idle_since_ms", FIELD_OPTIONAL_U64, struct oom_facts, idle_since_ms),
	{},
};

static const struct field warning_fields[] = {
	DECIDING_FIELD("signal", FIELD_I32, struct record, settings.warning.signal),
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
	DECIDING_FIELD("image", FIELD_STRING, struct engine_facts, image),
	DECIDING_FIELD("service", FIELD_STRING, struct engine_facts, service),
	DECIDING_FIELD("directory", FIELD_STRING, struct engine_facts, directory),
	{},
};

static const struct field termination_log_fields[] = {
	FIELD("path", FIELD_STRING, struct termination_log, path),
	DECIDING_FIELD("inode", FIELD_U64, struct termination_log, inode),
	FIELD("device", FIELD_U64, struct termination_log, device),
	{},
};

static const struct field time_limit_fields[] = {
	DECIDING_FIELD("deadline_ms", FIELD_U64, struct time_limit, deadline_ms),
	FIELD("length_ms", FIELD_U64, struct time_limit, length_ms),
	CHOICE_FIELD("source", struct time_limit, source, TIME_LIMIT_NAMES),
	FIELD("host_deadline_ms", FIELD_OPTIONAL_U64, struct time_limit, host_deadline_ms),
	FIELD("host_length_ms", FIELD_OPTIONAL_U64, struct time_limit, host_length_ms),
	{},
};

static const struct field owner_fields[] = {
	DECIDING_FIELD("user", FIELD_STRING, struct record, person.name),
	FIELD("uid", FIELD_U64, struct record, person.uid),
	DECIDING_FIELD("gpus_since_ms", FIELD_OPTIONAL_U64, struct record, gpus_since_ms),
	DECIDING_FIELD("stops_all", FIELD_BOOL, struct record, settings.stops_all),
	{},
};

static const struct field job_fields[] = {
	DECIDING_FIELD("parents", FIELD_STRING, struct record, parent_jobs),
	DECIDING_FIELD("leftovers", FIELD_STRING, struct record, leftovers),
	{},
};

static const struct field command_fields[] = {
	DECIDING_FIELD("line", FIELD_STRING, struct record, command),
	{},
};

static const struct field gpu_log_fields[] = {
	DECIDING_FIELD("gpus", FIELD_STRING, struct gpu_errors, watched),
	{},
};

static const struct field gpu_error_fields[] = {
	DECIDING_FIELD("count", FIELD_U64, struct gpu_error, count),
	FIELD("at_ms", FIELD_U64, struct gpu_error, at_ms),
	FIELD("xid", FIELD_I32, struct gpu_error, xid),
	FIELD("gpu", FIELD_STRING, struct gpu_error, address),
	FIELD("pid", FIELD_I32, struct gpu_error, pid),
	FIELD("comm", FIELD_STRING, struct gpu_error, comm),
	FIELD("caused_by", FIELD_OPTIONAL_U64, struct gpu_error, caused_by),
	{},
};

struct step_line {
	char kind[64];
	uint64_t at_ms;
};

static const struct field step_fields[] = {
	FIELD("kind", FIELD_STRING, struct step_line, kind),
	FIELD("at_ms", FIELD_U64, struct step_line, at_ms),
	{},
};

static void print_steps(struct text *text, const void *object)
{
	const struct record *record = object;

	for (unsigned i = 0; i < record->step_count; i++) {
		struct step_line line = { .at_ms = record->steps[i].at_ms };

		choice_name(STEP_NAMES, record->steps[i].kind, line.kind);
		fields_print(text, "step", step_fields, &line);
	}
}

/* A step that this release does not know is skipped. */
static int parse_step(const char *tag, char *pairs, void *object)
{
	struct record *record = object;
	struct step_line line = {};
	int r = fields_parse(pairs, step_fields, &line);
	int kind = parse_choice(STEP_NAMES, line.kind);

	if (r == 0 && kind >= 0 && record->step_count < STEPS_MAX)
		record->steps[record->step_count++] = (struct step){ (enum step_kind)kind, line.at_ms };
	return r;
}

static const struct field survivor_fields[] = {
	FIELD("pid", FIELD_I32, struct survivor, pid),
	FIELD("state", FIELD_STRING, struct survivor, state),
	FIELD("comm", FIELD_STRING, struct survivor, comm),
	FIELD("wchan", FIELD_STRING, struct survivor, wchan),
	FIELD("reason", FIELD_STRING, struct survivor, reason),
	FIELD("remedy", FIELD_STRING, struct survivor, remedy),
	FIELD("device", FIELD_OPTIONAL_U64, struct survivor, device), /* major << 20, plus minor */
	FIELD("wait", FIELD_OPTIONAL_U64, struct survivor, wait_id),
	FIELD("file_at", FIELD_OPTIONAL_U64, struct survivor, file_at),
	{},
};

static const struct field finding_fields[] = {
	FIELD("kind", FIELD_STRING, struct finding, kind),
	FIELD("subject", FIELD_OPTIONAL_U64, struct finding, subject),
	FIELD("at_ms", FIELD_U64, struct finding, at_ms),
	FIELD("for_log", FIELD_BOOL, struct finding, for_log),
	FIELD("message", FIELD_STRING, struct finding, message),
	FIELD("advice", FIELD_STRING, struct finding, advice),
	{},
};

static const struct field autopsy_fields[] = {
	DECIDING_FIELD("at_ms", FIELD_U64, struct autopsy, at_ms),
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

static const struct line_type record_lines[] = {
	{ "run", run_fields }, /* its key "door" is the integration */
	{ "terms", settings_fields, offsetof(struct record, settings) }, /* the settings at the start */
	{ "init", init_fields, offsetof(struct record, init) },
	{ "status", status_fields },
	{ "oom", oom_fields, offsetof(struct record, oom) },
	{ "warning", warning_fields },
	{ "engine", engine_fields, offsetof(struct record, engine) },
	{ "owner", owner_fields },
	{ "command", command_fields },
	{ "jobs", job_fields }, /* those that its GPUs came from */
	{ "time-limit", time_limit_fields, offsetof(struct record, time_limit) },
	{ "gpu-log", gpu_log_fields, offsetof(struct record, gpu_errors) },
	{ "gpu-error", gpu_error_fields, offsetof(struct record, gpu_errors.application) },
	{ "gpu-fault", gpu_error_fields, offsetof(struct record, gpu_errors.fatal) },
	CGROUP_LINES(struct record, cgroup),
	{ "step", .print = print_steps, .parse = parse_step },
	/* "warning" has the settings and the state, and "warned" each warning that was sent. */
	LINE_ARRAY("warned", past_warning_fields, struct record, past_warnings.list, past_warnings.count),
	LINE_ARRAY("survivor", survivor_fields, struct record, survivors.list, survivors.count),
	LINE_ARRAY("finding", finding_fields, struct record, findings.list, findings.count),
	{ "termination-log", termination_log_fields, offsetof(struct record, termination_log) },
	{ "autopsy", autopsy_fields, offsetof(struct record, autopsy) },
	LINE_ARRAY("process", process_fields, struct record, autopsy.processes.list, autopsy.processes.count),
	LINE_ARRAY("usage", usage_fields, struct record, autopsy.history.kib, autopsy.history.count),
	{},
};

static void clear(void *record)
{
	record_clear(record);
}

/* Drops processes and usage that came without an autopsy, and checks what the schema cannot. */
static int finish(void *object)
{
	struct record *record = object;

	if (record->autopsy.at_ms == 0)
		memory_assign(&record->autopsy, NULL, sizeof(record->autopsy));
	if (!id_is_valid(record->run.id) || !token_is_valid(record->run.token) || record->init.pid < 0)
		return -EBADMSG;
	return 0;
}

static const struct schema record_schema = { "quietus-record", 1, .lines = record_lines, .clear = clear,
	                                     .finish = finish };

int record_print(const struct record *record, struct text *text)
{
	return document_print(&record_schema, record, text);
}

int record_parse(char *data, struct record *ret)
{
	return document_parse(&record_schema, data, ret);
}

int record_load(int dir, const char *name, struct record *ret)
{
	return document_load(&record_schema, dir, name, ret);
}

int record_save(int dir, const char *name, const struct record *record)
{
	return document_save(&record_schema, dir, name, record);
}
