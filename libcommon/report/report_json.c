/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/messages.h"
#include "report/report.h"
#include "run/exit_cause.h"
#include "sys/clock.h"

static void add_choice(struct json *object, const char *key, const char *word)
{
	json_add_string(object, key, streq(word, "none") ? NULL : word);
}

void report_add_time(struct json *object, const char *key, uint64_t wall_time_ms)
{
	json_add_string(object, key, wall_time_ms > 0 ? FORMAT_TIME(wall_time_ms) : NULL);
}

void report_add_idle(struct json *object, const char *key, const struct record *record)
{
	json_add_integer_if(object, key, (int64_t)oom_idle_ms(record),
	                    record->oom.kills > 0 && record->state == STATE_RUNNING);
}

void report_add_summary(struct json *object, const struct record *record)
{
	const struct step *end = record_step(record, STEP_EXIT);
	char buffer[REPORT_SIZE], gpu[64];
	struct text message = TEXT(buffer);
	struct json *gpus;

	json_add_string(object, "id", record->run.id);
	json_add_nonempty(object, "name", record->name);
	json_add_nonempty(object, "user", record->person.name);
	json_add_nonempty(object, "command", record->command);
	json_add_nonempty(object, "pod", record->pod);
	json_add_nonempty(object, "service", record->engine.service);
	json_add_nonempty(object, "image", record->engine.image);
	add_choice(object, "state", CHOICE_NAME(STATE_NAMES, record->state));
	add_choice(object, "cause", CHOICE_NAME(CAUSE_NAMES, record->cause));
	json_add_integer_if(object, "exit_code", record_exit_code(record), record_exit_code(record) >= 0);
	json_add_integer_if(object, "time_left_ms",
	                    (int64_t)time_limit_left_ms(&record->time_limit, now_ms()),
	                    record_has_time_left(record));
	report_add_time(object, "ended_at", end ? end->at_ms : 0);
	report_message(&message, record);
	json_add_string(object, "message", buffer);
	add_choice(object, "door", CHOICE_NAME(INTEGRATION_NAMES, record->integration));
	json_add_nonempty(object, "namespace", record->namespace_name);
	json_add_nonempty(object, "bundle", record->bundle);
	json_add_integer_if(object, "pid", record->init.pid, record->init.pid > 0);
	gpus = json_add(object, "gpus", JSON_ARRAY);
	for (const char *cursor = record->gpus; next_word(&cursor, ", ", gpu, sizeof(gpu));)
		json_add_string(gpus, NULL, gpu);
}

static void add_oom(struct json *object, const struct record *record)
{
	const struct oom_facts *oom = &record->oom;

	json_add_integer(object, "kills", (int64_t)oom->kills);
	json_add_integer(object, "warnings", (int64_t)record->warnings.count);
	json_add_integer(object, "events", (int64_t)oom->events);
	add_choice(object, "limit", CHOICE_NAME(OOM_LIMIT_NAMES, record->oom.limit));
	json_add_integer_if(object, "limit_bytes", (int64_t)oom->limit_bytes, oom->limit_bytes > 0);
	json_add_integer_if(object, "peak_bytes", (int64_t)oom->peak_bytes, oom->peak_bytes > 0);
	json_add_bool(object, "peak_is_lower_bound", oom->peak_is_lower_bound);
	json_add_nonempty(object, "victim", oom->victim);
	json_add_integer_if(object, "victim_pid", oom->victim_pid, oom->victim_pid > 0);
	json_add_bool(object, "victim_from_exec", oom->victim_from_exec);
	report_add_idle(object, "idle_ms", record);
	report_add_autopsy(object, &record->autopsy);
}

static void add_gpu_error(struct json *list, const struct gpu_error *error, bool fatal)
{
	struct json *object;

	if (error->count == 0)
		return;
	object = json_add(list, NULL, JSON_OBJECT);
	json_add_integer_if(object, "xid", error->xid, error->xid > 0);
	json_add_bool(object, "fatal", fatal);
	json_add_string(object, "gpu", error->address);
	report_add_time(object, "at", error->at_ms);
	json_add_integer(object, "count", (int64_t)error->count);
	json_add_integer_if(object, "pid", error->pid, error->pid > 0);
	json_add_nonempty(object, "comm", error->comm);
}

static void add_finding(struct json *object, const struct finding *finding)
{
	json_add_string(object, "kind", finding->kind);
	json_add_string(object, "message", finding->message);
	json_add_nonempty(object, "advice", finding->advice);
	report_add_time(object, "at", finding->at_ms);
}

void report_add_task(struct json *object, const struct survivor *survivor)
{
	json_add_integer(object, "pid", survivor->pid);
	json_add_string(object, "comm", survivor->comm);
	json_add_string(object, "state", survivor->state);
	json_add_string(object, "wchan", survivor->wchan);
	json_add_string(object, "reason", survivor->reason);
	json_add_nonempty(object, "remedy", survivor->remedy);
}

void report_add_run(struct json *object, const struct record *record)
{
	struct json *list;
	char buffer[REPORT_SIZE];
	struct text advice = TEXT(buffer);

	report_add_summary(object, record);
	report_advice(&advice, record);
	json_add_nonempty(object, "advice", buffer);
	add_oom(json_add(object, "oom", JSON_OBJECT), record);
	list = json_add(object, "findings", JSON_ARRAY);
	for (unsigned i = 0; i < record->findings.count; i++)
		add_finding(json_add(list, NULL, JSON_OBJECT), &record->findings.list[i]);
	list = json_add(object, "gpu_errors", JSON_ARRAY);
	add_gpu_error(list, &record->gpu_errors.fatal, true);
	add_gpu_error(list, &record->gpu_errors.application, false);
	list = json_add(object, "steps", JSON_ARRAY);
	for (unsigned i = 0; i < record->step_count; i++) {
		struct json *step = json_add(list, NULL, JSON_OBJECT);

		json_add_string(step, "step", CHOICE_NAME(STEP_NAMES, record->steps[i].kind));
		report_add_time(step, "at", record->steps[i].at_ms);
	}
	/* The record keeps its survivors after the exit, when they no longer exist. */
	list = json_add(object, "survivors", JSON_ARRAY);
	for (unsigned i = 0; record->state != STATE_EXITED && i < record->survivors.count; i++)
		report_add_task(json_add(list, NULL, JSON_OBJECT), &record->survivors.list[i]);
}

struct json *report_json(struct arena *arena, const struct record *record)
{
	struct json *object = json_new(arena, JSON_OBJECT);

	report_add_run(object, record);
	return object;
}
