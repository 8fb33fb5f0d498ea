/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/job.h"

#include "cgroup/control.h"
#include "gpu/inject.h"
#include "gpu/registry/queue.h"
#include "gpu/registry/ticket.h"
#include "lifecycle/admit.h"
#include "lifecycle/reconcile.h"
#include "sys/clock.h"

static const struct integration bare_job = { INTEGRATION_JOB, .makes_cgroup = true };

struct job_admission {
	struct admission admission;
	struct host *host;
	const struct job *job;
	struct record *record;
};

static void describe(const struct job_admission *admission)
{
	struct record *record = admission->record;

	COPY(record->name, admission->job->request->name);
	record->person.uid = admission->job->uid;
	user_name(&admission->host->users, record->person.uid, record->person.name);
	/* A job's limits are enforced in any mode. It has no memory cgroup to watch. */
	record->settings.mode = MODE_ENFORCE;
	record->settings.stops_all = true;
	record->settings.warning.signal = 0;
	record->settings.thrash_timeout_ms = 0;
}

static int claim_gpus(struct host *host, const struct job *job, struct gpu_claim *claim, struct error *error)
{
	const char *refusal = claim->snapshot->context->refusal;
	int r;

	if (refusal)
		return gpu_refuse_all(refusal, error);
	claim->creator_pid = job->pid;
	claim->wait_ms = job->request->wait_ms;
	claim->on_wait = job->on_wait;
	claim->request.for_job = true;
	r = gpu_request_parse(&claim->request, job->request->gpus, &claim->snapshot->inventory, error);
	return r < 0 ? r : reconcile_and_claim(host, claim, error);
}

/* A job that asks for no GPU still gets the variables, which hide them all. */
static int give_gpus(struct host *host, const struct job *job, struct record *record, struct error *error)
{
	const struct gpu_context context = reconcile_gpu_context(host);
	cleanup_gpu_claim struct gpu_claim *claim = NULL;
	bool wants_gpus = !streq(job->request->gpus, "none");
	int r = gpu_claim_new(&context, wants_gpus ? GPU_DEPTH_HOLDERS : GPU_DEPTH_INVENTORY, &claim, error);

	if (r == 0 && wants_gpus) {
		claim->record = record;
		r = claim_gpus(host, job, claim, error);
	}
	if (r == 0)
		gpu_add_job_environment(job->environment, &claim->snapshot->inventory, &claim->granted);
	return r;
}

static int create(struct admission *base, struct json *spec, struct error *error)
{
	const struct job_admission *admission = container_of(base, struct job_admission, admission);
	const struct job *job = admission->job;
	struct record *record = admission->record;
	char name[ID_SIZE + 16];
	int r;

	describe(admission);
	base->must_be_watched = true;
	r = give_gpus(admission->host, job, record, error);
	time_limit_tighten(&record->time_limit,
	                   time_limit_from(now_ms(), job->request->time_ms, LIMIT_JOB_TIME));
	FORMAT(name, "quietus-%s", record->run.id);
	if (r == 0 && process_is_dead(job->process))
		r = fail(error, -ESRCH, "the job's process has ended");
	if (r == 0)
		r = cgroup_create_for(job->pid, name, &record->cgroup, error);
	return r < 0 ? r : job->pid;
}

/* Without a ticket the job still has its GPUs, and a container that needs one is refused. */
static void add_ticket(const struct store *store, const struct run *run, bool has_gpus,
                       struct text *environment)
{
	char ticket[TICKET_SIZE];

	if (!has_gpus)
		text_add(environment, TICKET_VARIABLE "\n");
	else
		text_addf(environment, TICKET_VARIABLE "=%s\n",
		          ticket_issue(store, run, ticket) == 0 ? ticket : "missing");
}

void job_new_id(char id[static JOB_ID_SIZE])
{
	struct run random;

	run_init(&random, "");
	string_format(id, JOB_ID_SIZE, JOB_ID_PREFIX "%.*s", JOB_ID_DIGITS, random.token);
}

/* The variables, where a container's spec has them. NULL without memory. */
static struct json *variables_as_spec(struct arena *arena, const struct job_request *request)
{
	struct json *spec = json_new(arena, JSON_OBJECT);
	struct json *list = json_add(json_add(spec, "process", JSON_OBJECT), "env", JSON_ARRAY);

	for (unsigned i = 0; i < request->variable_count; i++)
		if (!json_add_string(list, NULL, request->variables[i].text))
			return NULL;
	return spec;
}

int job_admit(struct host *host, const struct job *job, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_record struct record *record = record_new();
	struct job_admission admission = {
		{ &bare_job, job->id, .bundle = "", .namespace_name = "", .creator = job->pid,
		  .variables = variables_as_spec(&arena, job->request), .client = &job->client,
		  .create = create },
		host,
		job,
		record,
	};
	int r;

	if (!record || !admission.admission.variables)
		return fail_because(error, -ENOMEM, "cannot admit the job");
	r = admit(host, &admission.admission, record, error);
	/* If it still lives, its pid has meant no other process meanwhile. */
	if (r == 0 && process_is_dead(job->process)) {
		admit_cancel(host, record);
		r = fail(error, -ESRCH, "the job's process has ended");
	}
	admission.admission.log = job->log;
	if (r == 0)
		r = admit_watch(host, &admission.admission, record, NULL, error);
	if (r < 0) {
		cgroup_undo_create(job->pid, &record->cgroup);
		return r;
	}
	add_ticket(&host->store, &record->run, record->gpus[0], job->environment);
	return 0;
}
