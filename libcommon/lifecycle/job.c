/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/job.h"

#include <sys/wait.h>

#include "cgroup/job.h"
#include "gpu/inject.h"
#include "gpu/registry/queue.h"
#include "gpu/registry/ticket.h"
#include "lifecycle/admit.h"
#include "lifecycle/reconcile.h"
#include "report/report.h"
#include "run/history.h"
#include "run/iterator.h"
#include "sys/clock.h"
#include "sys/log.h"

static const struct integration bare_job = { INTEGRATION_JOB, .makes_cgroup = true };

struct job_admission {
	struct admission admission;
	struct host *host;
	const struct job *job;
	struct record *record;
	struct job_cgroup cgroup;
	const struct record *outer; /* the job that it runs inside, or NULL */
};

static void describe(const struct job_admission *admission)
{
	struct record *record = admission->record;

	COPY(record->name, admission->job->request->name);
	COPY(record->command, admission->job->request->command);
	record->person.uid = admission->job->uid;
	user_name(&admission->host->users, record->person.uid, record->person.name);
	/* A job's limits are enforced in any mode. */
	record->settings.mode = MODE_ENFORCE;
	record->settings.stops_all = true;
}

static int claim_gpus(const struct job_admission *admission, struct gpu_claim *claim, struct error *error)
{
	const struct job *job = admission->job;
	struct task_status status;
	const char *refusal = claim->snapshot->context->refusal;
	int r;

	if (refusal)
		return gpu_refuse_all(refusal, error);
	claim->creator_pid = job->pid;
	if (task_status_read(job->process->proc_dir, ".", &status) == 0)
		claim->caller_pid = status.parent;
	claim->outlives_caller = job->request->detached;
	claim->wait_ms = job->request->wait_ms;
	claim->time_ms = job->request->time_ms;
	claim->hangup_fd = job->client.socket;
	claim->request.mode = admission->admission.settings->gpu.mode;
	claim->on_wait = job->on_wait;
	claim->request.for_job = true;
	r = gpu_request_parse(&claim->request, job->request->gpus, &claim->snapshot->inventory, error);
	return r < 0 ? r : reconcile_and_claim(admission->host, claim, error);
}

/* The innermost job whose cgroup has the process. Its variables would prove nothing, and may be gone. */
static bool find_outer_job(const struct store *store, pid_t pid, struct record *ret)
{
	cleanup_runs struct runs runs = RUNS(store, RUNS_LIVE, NULL);
	cleanup_record struct record *job = record_new();
	struct cgroup_id callers;
	bool found = false;

	if (!job || cgroup_paths_of(pid, &callers) < 0)
		return false;
	while (runs_next(&runs))
		if (id_is_of_job(runs.run.id) && runs_load(&runs, job) == 0 &&
		    job->integration == INTEGRATION_JOB &&
		    cgroup_id_contains(&job->cgroup, &callers, CGROUP_MEMBERS) &&
		    (!found || cgroup_id_contains(&ret->cgroup, &job->cgroup, CGROUP_MEMBERS))) {
			record_copy(ret, job);
			found = true;
		}
	return found;
}

static int claim_outer_gpus(const struct job_admission *admission, struct gpu_claim *claim,
                            struct error *error)
{
	const struct job *job = admission->job;
	const struct nested_claim nested = {
		.outer = admission->outer,
		.record = admission->record,
		.gpus = job->request->gpus,
		.creator = job->pid,
		.wait_ms = job->request->wait_ms,
		.on_wait = job->on_wait,
	};

	return nested_claim_gpus(claim->snapshot, &nested, &claim->granted, error);
}

/* The lower of --memory and the host's limit, or 0. A job without GPUs gets as much as one with one. */
static uint64_t choose_memory_limit(const struct job_admission *admission, unsigned gpu_count)
{
	uint64_t asked = admission->job->request->memory_bytes;
	uint64_t per_gpu = MIN(admission->host->settings.job_memory_per_gpu, INT64_MAX / GPUS_MAX);
	uint64_t most = per_gpu * MAX(gpu_count, 1);

	admission->record->settings.host_memory_bytes =
		admission->outer ? admission->outer->settings.host_memory_bytes : most;
	/* The outer job's limit covers those inside it. */
	if (most == 0 || admission->outer || (asked > 0 && asked <= most))
		return asked;
	if (asked > 0)
		log_warning("--memory is %s, but this host's job_memory_per_gpu allows this job %s, so that "
		            "applies",
		            FORMAT_SIZE(asked), FORMAT_SIZE(most));
	return most;
}

static int make_cgroup(struct job_admission *admission, struct error *error)
{
	struct job_cgroup *cgroup = &admission->cgroup;
	int r = cgroup->own.count > 0 ? 0 : job_cgroup_create(cgroup, error);

	if (r == 0 && cgroup->scope_error.text[0])
		log_warning("the job has no scope of its own, so a logout may end it: %s",
		            cgroup->scope_error.text);
	cgroup->scope_error.text[0] = '\0';
	return r;
}

/* Returns whether the job can open only its own GPUs. */
static bool set_up_fence(const struct job_admission *admission, const struct gpu_claim *claim)
{
	struct device_list denied = {};
	int r = gpu_list_denied(&denied, &claim->snapshot->inventory, &claim->granted,
	                        admission->host->settings.gpu.devices[0]);

	if (r == 0)
		r = cgroup_deny_devices(&admission->cgroup.own, &denied);
	if (r < 0)
		log_warning(
			"cannot fence the job off from the other GPUs: %s. CUDA_VISIBLE_DEVICES names its "
			"own by UUID, and must not be changed",
			strerror(-r));
	return r == 0;
}

/* A job without GPUs gets a fence and the variables too, which hide them all. */
static int enclose(struct job_admission *admission, const struct gpu_claim *claim, struct error *error)
{
	uint64_t memory_bytes = choose_memory_limit(admission, gpu_set_count(&claim->granted));
	int r = make_cgroup(admission, error);

	if (r == 0 && memory_bytes > 0)
		r = job_cgroup_limit_memory(&admission->cgroup, memory_bytes, error);
	if (r < 0)
		return r;
	admission->record->cgroup = admission->cgroup.own;
	gpu_add_job_environment(admission->job->environment, &claim->snapshot->inventory, &claim->granted,
	                        set_up_fence(admission, claim));
	return 0;
}

static int give_gpus(struct job_admission *admission, struct error *error)
{
	const struct gpu_context context = reconcile_gpu_context(admission->host);
	const struct job *job = admission->job;
	cleanup_gpu_claim struct gpu_claim *claim = NULL;
	bool wants_gpus = !streq(job->request->gpus, "none");
	/* NVML knows names that the driver's files do not show. */
	bool needs_nvml = skip_prefix(job->request->gpus, "device=") && admission->host->nvml.fd >= 0;
	int r = gpu_claim_new(&context, needs_nvml ? GPU_DEPTH_HOLDERS : GPU_DEPTH_INVENTORY, &claim, error);

	if (r == 0 && wants_gpus) {
		claim->record = admission->record;
		r = admission->outer ? claim_outer_gpus(admission, claim, error)
		                     : claim_gpus(admission, claim, error);
	}
	if (r == 0 && process_is_dead(job->process))
		r = fail(error, -ESRCH, "the job's process has ended");
	return r < 0 ? r : enclose(admission, claim, error);
}

static int create(struct admission *base, struct json *spec, struct error *error)
{
	struct job_admission *admission = container_of(base, struct job_admission, admission);
	const struct job *job = admission->job;
	int r;

	describe(admission);
	base->must_be_watched = true;
	/* A logout may end the session's processes, and must not end the wait. */
	r = job->request->detached ? make_cgroup(admission, error) : 0;
	if (r == 0)
		r = give_gpus(admission, error);
	time_limit_tighten(&admission->record->time_limit,
	                   time_limit_from(now_ms(), job->request->time_ms, LIMIT_JOB_TIME));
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

/* The host may have cut what the job asked for, and a longer grace begins before the limit. */
static void tell_time_limit(const struct job *job, const struct record *record)
{
	const struct time_limit *limit = &record->time_limit;
	uint64_t stop_ms = time_limit_stop_ms(limit, record->settings.extra_grace_ms);
	char buffer[256];
	struct text line = TEXT(buffer);

	if (!limit->deadline_ms || !record->settings.announce)
		return;
	text_add(&line, "this job's time limit is ");
	report_time_limit(&line, limit);
	if (job->request->time_ms > limit->length_ms)
		text_addf(&line, ", not the %s of --time", FORMAT_DURATION(job->request->time_ms));
	if (stop_ms < limit->deadline_ms)
		text_addf(&line, "; for its longer grace, SIGTERM comes %s before that",
		          FORMAT_DURATION(limit->deadline_ms - stop_ms));
	job->tell(buffer);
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

/* After Ctrl-C it exits by itself, and has said so. */
static bool has_given_up(const struct job *job)
{
	int status = process_wait_status(job->process);

	return process_is_dead(job->process) && status >= 0 && WIFEXITED(status);
}

/* As when its ssh connection drops. Nobody is left to tell, so `quietus why` must know. */
static void record_lost_waiter(struct host *host, const struct job *job, struct record *record)
{
	bool is_dead = process_is_dead(job->process);

	record->state = STATE_EXITED;
	record->cause = CAUSE_KILLED;
	record->wait_status = is_dead ? MAX(process_wait_status(job->process), -1) : -1;
	record->gpus[0] = '\0';
	record->step_count = 0;
	record_add_step(record, STEP_EXIT);
	if (history_add(&host->store, record) == 0)
		host_trim_history(host);
}

int job_admit(struct host *host, const struct job *job, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_record struct record *record = record_new(), *outer = record_new();
	struct job_admission admission = {
		{ &bare_job, job->id, .bundle = "", .namespace_name = "", .creator = job->pid,
		  .variables = variables_as_spec(&arena, job->request), .client = &job->client,
		  .create = create },
		host,
		job,
		record,
		{ job->process, job->id },
	};
	int r;

	if (!record || !outer || !admission.admission.variables)
		return fail_because(error, -ENOMEM, "cannot admit the job");
	admission.cgroup.nested = find_outer_job(&host->store, job->pid, outer);
	admission.outer = admission.cgroup.nested ? outer : NULL;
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
		job_cgroup_undo(&admission.cgroup);
		if (record->person.name[0] && process_is_dying(job->process) && !has_given_up(job))
			record_lost_waiter(host, job, record);
		return r;
	}
	tell_time_limit(job, record);
	add_ticket(&host->store, &record->run, record->gpus[0], job->environment);
	return 0;
}
