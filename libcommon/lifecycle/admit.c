/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/admit.h"

#include "cgroup/ownership.h"
#include "config/container_settings.h"
#include "engine/container.h"
#include "format/oci.h"
#include "gpu/errors.h"
#include "lifecycle/reconcile.h"
#include "report/container_log.h"
#include "run/events.h"
#include "run/iterator.h"
#include "run/liveness.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "watcher/process.h"

#define CLEAN_UP_WAIT_MS (2 * SECOND_MS)

/* Whether a live run of this id already has this init. */
static bool previous_runs_have_init(const struct host *host, const char *id, const struct process_id *init)
{
	cleanup_runs struct runs runs = RUNS(&host->store, RUNS_LIVE, id);

	while (runs_next(&runs)) {
		cleanup_record struct record *record = record_new();

		if (record && runs_load(&runs, record) == 0 && process_id_equal(&record->init, init) &&
		    !boot_is_earlier(record->boot_id))
			return true;
	}
	return false;
}

static bool must_wait_for(const struct store *store, const struct record *earlier, uint64_t waited_ms)
{
	switch (earlier->state) {
	case STATE_RUNNING: /* If it really is, the runtime refuses the id by itself. */
		return waited_ms < CLEAN_UP_WAIT_MS && record_liveness(store, earlier) != RUN_ALIVE;
	case STATE_STOPPING:
		return waited_ms < earlier->settings.stuck_timeout_ms + CLEAN_UP_WAIT_MS;
	case STATE_STUCK:
		return waited_ms < CLEAN_UP_WAIT_MS && record_liveness(store, earlier) == RUN_GONE;
	case STATE_EXITED: /* The shim that abandoned it has not run the runtime's delete yet. */
		return waited_ms < CLEAN_UP_WAIT_MS && record_step(earlier, STEP_ABANDON);
	}
	return false;
}

static int wait_for_run(struct host *host, const struct run *run, const struct container_key *key,
                        struct error *error)
{
	const struct store *store = &host->store;
	cleanup_record struct record *earlier = record_new();
	uint64_t began = now_ms();

	if (!earlier || live_load(store, run, earlier) < 0 || !record_is_of(earlier, key))
		return 0;
	reconcile(host, run, (struct request){ REQUEST_CHECK });
	for (;; sleep_ms(backoff_ms(now_ms() - began, 50))) {
		if (live_load(store, run, earlier) < 0)
			return 0;
		if (!must_wait_for(store, earlier, now_ms() - began))
			break;
	}
	if (earlier->state == STATE_RUNNING || earlier->state == STATE_EXITED ||
	    cgroup_owner_changed(store, &earlier->cgroup, run))
		return 0;
	return fail(error, -EBUSY, "an earlier run of %s still has processes; see `quietus why %s`", run->id,
	            run->id);
}

/* Waits for earlier runs that are ending, and gives -EBUSY if one still has processes. */
static int previous_runs_wait(struct host *host, const struct record *record, struct error *error)
{
	cleanup_runs struct runs runs = RUNS(&host->store, RUNS_LIVE, record->run.id);
	const struct container_key key = record_key(record);
	int r = 0;

	while (r == 0 && runs_next(&runs))
		r = wait_for_run(host, &runs.run, &key, error);
	return r;
}

/*
 * Checks and records the cgroup of `record->init`. Gives -EBUSY if it is another container's;
 * any other failure only means that quietus cannot supervise it.
 */
static int previous_runs_take_cgroup(struct host *host, struct record *record, bool adopted,
                                     struct error *error)
{
	int r = adopted ? cgroup_check_name(record->init.pid, record->run.id, &record->cgroup, error)
	                : cgroup_check_ownership(record->init.pid, &record->cgroup, error);
	struct run holder;

	if (r == -EEXIST && cgroup_owner_get(&host->store, &record->cgroup, &holder) == 0)
		r = fail(error, -EBUSY, "%s, of container %s; two containers cannot share one", error->text,
		         holder.id);
	if (r == 0 && (r = cgroup_owner_set(&host->store, &record->cgroup, &record->run)) < 0)
		store_fail(&host->store, STORE_RUN, r, error);
	if (r < 0)
		record->cgroup.count = 0;
	return r;
}

/* The longest wait for GPUs while an engine is starting and does not serve its API yet. */
#define RESTORE_WAIT_MS (20 * SECOND_MS)

void admit_cancel(struct host *host, const struct record *record)
{
	if (record->gpus[0])
		gpu_release(&host->store, &record->run);
	cgroup_owner_clear(&host->store, &record->cgroup, &record->run);
}

static int refuse(struct host *host, const struct record *record, int code, const struct error *error)
{
	admit_cancel(host, record);
	event_emit(&host->store, LOG_WARNING, record->run.id, record->name, "refused", error->text);
	return code;
}

/* A refusal by policy is only logged if the container is only observed. */
static int refuse_if_enforcing(struct host *host, const struct record *record, int code,
                               const struct error *error)
{
	if (code >= 0 || mode_enforces(&record->settings))
		return code;
	event_emit(&host->store, LOG_WARNING, record->run.id, record->name, "would-refuse", error->text);
	return 0;
}

/* quietus itself has failed, for the reason in `error`. */
static int start_unwatched(struct host *host, const struct admission *admission, const struct record *record,
                           int code, struct error *error)
{
	cleanup_close int run_dir = store_open(&host->store, STORE_RUN, ".");

	error_set(error, 0, "cannot supervise container %s: %s", record->run.id, error->text);
	if (admission->must_be_watched)
		return refuse(host, record, code, error);
	/* A container with a record needs no marker, and `quietus recover` can give it a watcher later. */
	if (run_dir == -EPERM || !live_exists(&host->store, &record->run)) {
		admit_cancel(host, record);
		unwatched_add(&host->store, record->run.id, record->init.pid ?: admission->creator);
	}
	event_emit(&host->store, LOG_ERR, record->run.id, record->name, "unwatched", error->text);
	log_warning("%s; it starts unwatched", error->text);
	return ADMITTED_UNWATCHED;
}

/* One admission under way. */
struct candidate {
	struct host *host;
	struct admission *admission;
	struct record *record;
	struct arena arena;
	struct json *spec; /* NULL without a bundle, which reads as a spec that asks for nothing */
	struct container_settings settings;
	bool kept_hooks; /* the spec has quietus's hooks, and could not be rewritten */
};

static int begin_record(struct candidate *candidate, struct error *error)
{
	const struct admission *admission = candidate->admission;
	struct record *record = candidate->record;
	int r = 0;

	record_clear(record);
	if (!id_is_valid(admission->id))
		return fail(error, -EINVAL, "invalid container id '%.300s': " ID_RULE, admission->id);
	run_init(&record->run, admission->id);
	record->integration = admission->integration->kind;
	boot_id_read(record->boot_id);
	/* attach() fails if either was truncated. */
	COPY(record->namespace_name, admission->namespace_name);
	COPY(record->bundle, admission->bundle);
	if (admission->bundle[0])
		r = oci_spec_load(&candidate->arena, admission->bundle, &candidate->spec, error);
	json_foreach(annotation, r < 0 ? NULL : admission->annotations)
		json_add_string(json_ensure(candidate->spec, "annotations", JSON_OBJECT), annotation->key,
		                json_string_or(annotation, ""));
	engine_describe(r < 0 ? NULL : candidate->spec, record);
	record->own_pid_namespace = oci_has_own_pid_namespace(candidate->spec);
	return r;
}

static int choose_settings(struct candidate *candidate, struct error *error)
{
	const struct settings *settings = &candidate->host->settings;
	struct record *record = candidate->record;
	const struct json *spec = candidate->admission->variables ?: candidate->spec;
	int r = settings_for_container(settings, spec, &candidate->settings, error);

	record->settings = candidate->settings.run;
	if (settings->broken) {
		mode_degrade(&record->settings);
		log_warning("%s; until that is fixed, new containers are only observed",
		            settings->problem.text);
		event_emit(&candidate->host->store, LOG_WARNING, record->run.id, record->name, "bad-config",
		           settings->problem.text);
	}
	if (candidate->settings.gpu.wait_ms > RESTORE_WAIT_MS && record->engine.directory[0] &&
	    docker_may_be_restoring(record->engine.directory))
		candidate->settings.gpu.wait_ms = RESTORE_WAIT_MS;
	candidate->admission->must_be_watched =
		settings->on_error == ON_ERROR_REFUSE && mode_enforces(&record->settings);
	if (r < 0 && candidate->admission->adopted) {
		log_warning("container %s runs already, and is watched without this setting: %s",
		            record->run.id, error->text);
		return 0;
	}
	/* In any mode, a container must not start without the GPUs that it asked for. */
	if (r < 0 && !candidate->settings.gpu.gpus[0] && settings_ask_for_gpus(candidate->spec))
		return settings->broken ? gpu_refuse_all(settings->problem.text, error) : r;
	return refuse_if_enforcing(candidate->host, record, r, error);
}

static int claim_gpus(struct candidate *candidate, bool edits_spec, struct error *error)
{
	const struct gpu_context context = reconcile_gpu_context(candidate->host);
	struct admission *admission = candidate->admission;
	struct gpu_admission request = {
		.context = &context,
		.record = candidate->record,
		.spec = candidate->spec,
		.options = &candidate->settings.gpu,
		.runtime = edits_spec ? admission->runtime.path : NULL,
		/* A hook outlives a container that is killed while it waits in the queue. */
		.creator = admission->init ?: admission->creator,
		.caller = admission->caller,
		.edits_spec = edits_spec,
	};
	int r;

	if (!candidate->spec)
		return 0;
	host_open_launchers(candidate->host, HOST_NEEDS_NVML);
	r = gpu_admission_begin(&request, error);
	if (r == 0 && request.claim)
		r = reconcile_and_claim(candidate->host, request.claim, error);
	r = gpu_admission_end(&request, r, error);
	launcher_close(&candidate->host->nvml);
	launcher_close(&candidate->host->users);
	if (r < 0)
		return r;
	if (candidate->record->gpus[0])
		admission->must_be_watched = true;
	if (request.chosen_runtime[0])
		COPY(admission->runtime.path, request.chosen_runtime);
	return 0;
}

/* The steps that do not need init. After an error the caller refuses the container. */
static int prepare(struct candidate *candidate, struct error *error)
{
	struct admission *admission = candidate->admission;
	struct record *record = candidate->record;
	struct host *host = candidate->host;
	bool edits_spec = admission->integration->edits_spec;
	int r = begin_record(candidate, error);

	if (r == 0 && admission->init && process_identify(admission->init, &record->init) == 0) {
		if (previous_runs_have_init(host, record->run.id, &record->init))
			return ADMITTED_ALREADY;
		/* Done early, or an earlier run would kill init as its own. attach() reports a failure. */
		previous_runs_take_cgroup(host, record, admission->adopted, &(struct error){});
	}
	if (r == 0)
		r = choose_settings(candidate, error);
	if (r == 0 && edits_spec)
		r = runtime_resolve(host, admission->runtime_name, admission->runtime.path, error);
	if (r == 0)
		r = refuse_if_enforcing(host, record, previous_runs_wait(host, record, error), error);
	return r < 0 ? r : claim_gpus(candidate, edits_spec, error);
}

/* Saves the GPUs that were picked, and has quietus's hooks run once, or not at all. */
static int rewrite_spec(struct candidate *candidate, struct error *error)
{
	const struct admission *admission = candidate->admission;
	bool needs_hooks = admission->integration->needs_hooks;
	bool had_hooks = oci_remove_own_hooks(candidate->spec);
	int r;

	if (needs_hooks)
		oci_add_own_hooks(candidate->spec, admission->namespace_name);
	r = oci_spec_save(candidate->spec, admission->bundle, error);
	candidate->kept_hooks = r < 0 && had_hooks;
	/* With the spec as it was, the shim or the hooks that it already had still watch the container. */
	if (r == 0 || (!candidate->record->gpus[0] && (had_hooks || !needs_hooks)))
		return 0;
	return MIN(start_unwatched(candidate->host, admission, candidate->record, r, error), 0);
}

static int check_lengths(const struct admission *admission, const struct record *record, struct error *error)
{
	if (!streq(record->bundle, admission->bundle))
		return fail(error, -ENAMETOOLONG, "the path of its bundle is longer than %d bytes",
		            BUNDLE_SIZE - 1);
	if (!streq(record->namespace_name, admission->namespace_name))
		return fail(error, -ENAMETOOLONG, "the path of its runtime's root is longer than %d bytes",
		            NAMESPACE_SIZE - 1);
	return 0;
}

/* An integration that creates init has its streams, and gives the watcher the log itself. */
static void find_logs(struct candidate *candidate)
{
	struct admission *admission = candidate->admission;
	struct record *record = candidate->record;

	termination_log_find(candidate->spec, &record->termination_log);
	if (admission->init && !admission->started)
		admission->log = container_log_find(&record->init, candidate->spec, admission->bundle);
}

static void start_max_runtime(struct candidate *candidate)
{
	uint64_t now = now_ms(), hosts_ms = candidate->host->settings.container.max_runtime_ms;
	struct time_limit *limit = &candidate->record->time_limit;

	time_limit_tighten(limit, host_time_limit_from(now, hosts_ms, LIMIT_MAX_RUNTIME));
	time_limit_tighten(limit,
	                   time_limit_from(now, candidate->settings.max_runtime_ms, LIMIT_MAX_RUNTIME));
}

/* Makes init and its cgroup the run's, and binds the leases to them. */
static int attach(struct candidate *candidate, pid_t init, struct error *error)
{
	const struct gpu_context context = reconcile_gpu_context(candidate->host);
	const struct admission *admission = candidate->admission;
	struct record *record = candidate->record;
	int r = record->init.pid == init ? 0 : process_identify(init, &record->init);

	if (r < 0)
		error_set(error, r, "cannot find its init, process %d", init);
	record->init.pid = init;
	if (r == 0)
		r = check_lengths(admission, record, error);
	/* Taking over a wrapper's leases changes the token, so the cgroup is taken again. */
	if (r == 0 && !admission->integration->makes_cgroup && (record->cgroup.count == 0 || record->gpus[0]))
		r = previous_runs_take_cgroup(candidate->host, record, admission->adopted, error);
	/* To name an init that does not exist is bad input, not a failure of quietus. */
	if ((r == -ESRCH && admission->init) || (r == -EBUSY && mode_enforces(&record->settings)))
		return refuse(candidate->host, record,
		              fail(error, r, "container %s: %s", record->run.id, error->text), error);
	/* A pod's annotations reach its sandbox too, which must last for as long as the pod. */
	if (!oci_is_sandbox(candidate->spec))
		start_max_runtime(candidate);
	if (r == 0)
		r = gpu_bind(&context, record, error);
	if (r < 0)
		return start_unwatched(candidate->host, admission, record, r, error);
	gpu_errors_prepare(record, context.settings);
	if (record->settings.announce)
		find_logs(candidate);
	return ADMITTED;
}

static int create_and_attach(struct candidate *candidate, struct error *error)
{
	struct admission *admission = candidate->admission;
	int init, r = 0;

	admission->settings = &candidate->settings;
	init = admission->create(admission, candidate->spec, error);
	admission->settings = NULL;
	if (init < 0) {
		admit_cancel(candidate->host, candidate->record);
		return init;
	}
	/* A hook that could not be taken out of the spec has admitted it. */
	if (candidate->kept_hooks && process_identify(init, &candidate->record->init) == 0 &&
	    previous_runs_have_init(candidate->host, admission->id, &candidate->record->init))
		return ADMITTED_ALREADY;
	/* A vendor's runtime may have added GPUs to the spec. */
	arena_done(&candidate->arena);
	if (candidate->spec &&
	    oci_spec_load(&candidate->arena, admission->bundle, &candidate->spec, NULL) == 0)
		r = claim_gpus(candidate, false, error);
	return r < 0 ? refuse(candidate->host, candidate->record, r, error) : attach(candidate, init, error);
}

int admit(struct host *host, struct admission *admission, struct record *record, struct error *error)
{
	struct candidate candidate = { host, admission, record, JSON_ARENA };
	int r = prepare(&candidate, error);

	admission->log = -1;
	if (r < 0)
		refuse(host, record, r, error);
	if (r == 0 && admission->integration->edits_spec)
		r = rewrite_spec(&candidate, error);
	if (r == 0 && !admission->integration->needs_hooks)
		r = admission->init ? attach(&candidate, admission->init, error)
		                    : create_and_attach(&candidate, error);
	arena_done(&candidate.arena);
	return r;
}

int admit_watch(struct host *host, const struct admission *admission, struct record *record,
                struct watcher **ret, struct error *error)
{
	const struct integration *integration = admission->integration;
	cleanup_close int log = admission->log;
	struct run_lock lock;
	int r = run_lock_create(&lock, &host->store, &record->run);
	bool stored;

	record_add_step(record, STEP_START);
	if (r == 0)
		r = run_lock_save(&lock, record);
	stored = r == 0;
	if (!stored)
		store_fail(&host->store, STORE_RUN, r, error);
	else if (integration->hosts_watcher &&
	         (r = watcher_open(host, integration, lock, record, false, ret)) == 0)
		return ADMITTED;
	else if (integration->hosts_watcher ||
	         (r = watcher_spawn(host, lock, record, NULL, log, admission->client)) < 0)
		error_set(error, r, "cannot start its watcher");
	if (r < 0 && (!stored || admission->must_be_watched))
		run_lock_remove(&lock, &host->store, &record->run);
	run_lock_release(&lock);
	return r < 0 ? start_unwatched(host, admission, record, r, error) : ADMITTED;
}
