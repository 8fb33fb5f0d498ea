/* SPDX-License-Identifier: Apache-2.0 */
#include "run/record.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>

#include "sys/clock.h"

#define OOM_STEPS_MAX 40

_Static_assert(OOM_STEPS_MAX + STEP_KINDS <= STEPS_MAX, "there must be room left for how it ended");

void run_init(struct run *run, const char *id)
{
	uint64_t token;

	if (getrandom(&token, sizeof(token), GRND_NONBLOCK) != sizeof(token))
		token = wall_ms() << 22 | (uint64_t)getpid();
	COPY(run->id, id);
	FORMAT(run->token, "%016" PRIx64, token);
}

bool token_is_valid(const char *token)
{
	return strspn(token, "0123456789abcdef") == TOKEN_SIZE - 1 && !token[TOKEN_SIZE - 1];
}

bool id_is_of_job(const char *id)
{
	const char *digits = skip_prefix(id, JOB_ID_PREFIX);

	return digits && strspn(digits, "0123456789abcdef") == JOB_ID_DIGITS && !digits[JOB_ID_DIGITS];
}

/* A kill reads a record, and must work when mmap() fails. These cost nothing until they are used. */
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
	memset(record, 0, offsetof(struct record, cgroup.strings));
	memory_assign(record->gpus, NULL, 1);
	memory_assign(record->command, NULL, 1);
	memory_assign(record->parent_jobs, NULL, 1);
	memory_assign(record->leftovers, NULL, 1);
	memory_assign(&record->autopsy, NULL, sizeof(record->autopsy));
	memory_assign(&record->gpu_errors, NULL, offsetof(struct gpu_errors, watched) + 1);
	memory_assign(&record->warnings, NULL, sizeof(record->warnings));
	memory_assign(&record->past_warnings, NULL, offsetof(struct past_warnings, list));
	memory_assign(&record->findings, NULL, offsetof(struct findings, list));
	memory_assign(&record->survivors, NULL, offsetof(struct survivors, list));
	record->wait_status = -1;
}

void record_copy(struct record *to, const struct record *from)
{
	memcpy(to, from, offsetof(struct record, cgroup.strings) + from->cgroup.strings_length);
	memory_assign(to->gpus, from->gpus, strlen(from->gpus) + 1);
	memory_assign(to->command, from->command, strlen(from->command) + 1);
	memory_assign(to->parent_jobs, from->parent_jobs, strlen(from->parent_jobs) + 1);
	memory_assign(to->leftovers, from->leftovers, strlen(from->leftovers) + 1);
	memory_assign(&to->autopsy, &from->autopsy, sizeof(to->autopsy));
	memory_assign(&to->gpu_errors, &from->gpu_errors,
	              offsetof(struct gpu_errors, watched) + strlen(from->gpu_errors.watched) + 1);
	memory_assign(&to->warnings, &from->warnings, sizeof(to->warnings));
	memory_assign(&to->past_warnings, &from->past_warnings,
	              offsetof(struct past_warnings, list) +
	                      from->past_warnings.count * sizeof(struct past_warning));
	memory_assign(&to->findings, &from->findings,
	              offsetof(struct findings, list) + from->findings.count * sizeof(struct finding));
	memory_assign(&to->survivors, &from->survivors,
	              offsetof(struct survivors, list) + from->survivors.count * sizeof(struct survivor));
}

struct container_key record_key(const struct record *record)
{
	return (struct container_key){ record->run.id, record->integration, record->namespace_name,
		                       record->namespace_name[0] ? NULL : record->bundle };
}

bool record_is_of(const struct record *record, const struct container_key *key)
{
	return streq(record->run.id, key->id) && record->integration == key->integration &&
	       streq(record->namespace_name, key->namespace_name) &&
	       (!key->bundle || streq(record->bundle, key->bundle));
}

bool record_same_container(const struct record *record, const struct record *other)
{
	const struct container_key key = record_key(record);

	/* Kubernetes gives each restart a new id under the same name. */
	if (record->pod[0])
		return streq(record->pod, other->pod) && streq(record->name, other->name);
	/* A run whose record was lost has nothing but its id. */
	return other->init.pid == 0 ? streq(record->run.id, other->run.id) : record_is_of(other, &key);
}

const struct step *record_step(const struct record *record, enum step_kind kind)
{
	for (unsigned i = 0; i < record->step_count; i++)
		if (record->steps[i].kind == kind)
			return &record->steps[i];
	return NULL;
}

static bool is_warning(enum step_kind kind)
{
	return kind == STEP_OOM_WARNING || kind == STEP_WOULD_WARN;
}

static void keep_warning(struct record *record, const struct step *step)
{
	struct past_warnings *past = &record->past_warnings;
	struct past_warning warning = { step->at_ms, record->warnings.used_bytes,
		                        record->warnings.limit_bytes, record->warnings.own_bytes };

	COPY(warning.comm, record->warnings.comm);
	if (past->count < ARRAY_SIZE(past->list))
		past->list[past->count++] = warning;
}

const struct past_warning *record_past_warning(const struct record *record, const struct step *step)
{
	for (unsigned i = 0; is_warning(step->kind) && i < record->past_warnings.count; i++)
		if (record->past_warnings.list[i].at_ms == step->at_ms)
			return &record->past_warnings.list[i];
	return NULL;
}

bool record_add_step(struct record *record, enum step_kind kind)
{
	bool repeats = kind == STEP_OOM || kind == STEP_OOM_WARNING;

	if (record->step_count == STEPS_MAX ||
	    (record_step(record, kind) && (!repeats || record->step_count >= OOM_STEPS_MAX)))
		return false;
	record->steps[record->step_count++] = (struct step){ kind, wall_ms() };
	if (is_warning(kind))
		keep_warning(record, &record->steps[record->step_count - 1]);
	return true;
}

int record_exit_code(const struct record *record)
{
	if (record_step(record, STEP_FAIL_EXIT))
		return exit_code_of(SIGKILL);
	return record->wait_status < 0 ? -1 : exit_code_of(record->wait_status);
}
