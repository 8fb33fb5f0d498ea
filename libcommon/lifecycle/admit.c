/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/admit.h"

#include "format/oci.h"
#include "lifecycle/previous_runs.h"
#include "lifecycle/reconcile.h"
#include "store/cgroup_owner.h"
#include "store/events.h"
#include "store/live.h"
#include "store/unwatched.h"
#include "sys/child.h"
#include "sys/log.h"

#define WRAPPER_NAME "quietus-runc"

int runtime_resolve(const struct host *host, const char *named, char path[static RUNTIME_SIZE],
                    struct error *error)
{
	/* A shim that is told to use the wrapper has nothing to gain from it. */
	bool engine_chose = named && named[0] && !streq(base_name(named), WRAPPER_NAME);
	const char *name = engine_chose ? named : host->settings.runtime;

	if (find_program(name, path, RUNTIME_SIZE) == 0)
		return 0;
	/* Podman's hosts often have crun alone. */
	if (!engine_chose && streq(name, "runc") && find_program("crun", path, RUNTIME_SIZE) == 0)
		return 0;
	return fail(error, -ENOENT, "cannot find the OCI runtime \"%s\", which %s names", name,
	            engine_chose ? "the engine" : "the setting `runtime` in " CONFIG_PATH);
}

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

/* For a refusal that is a matter of policy, which a container that is only observed is spared. */
static int refuse_if_enforcing(struct host *host, const struct record *record, int code,
                               const struct error *error)
{
	if (code >= 0 || record->settings.mode == MODE_ENFORCE)
		return code;
	event_emit(&host->store, LOG_WARNING, record->run.id, record->name, "would-refuse", error->text);
	return 0;
}

int admit_unwatched(struct host *host, const struct admission *admission, const struct record *record,
                    int code, struct error *error)
{
	cleanup_close int run_dir = store_open(&host->store, STORE_RUN, ".");
	bool strict = host->settings.on_error == ON_ERROR_REFUSE && record->settings.mode == MODE_ENFORCE;

	error_set(error, 0, "cannot supervise container %s: %s", record->run.id, error->text);
	if (strict || admission->holds_gpus)
		return refuse(host, record, code, error);
	/* One that has a record is counted by it, and `quietus recover` can give it a watcher later. */
	if (run_dir == -EPERM || !live_exists(&host->store, &record->run)) {
		admit_cancel(host, record);
		unwatched_add(&host->store, record->run.id, record->init.pid ?: admission->creator);
	}
	event_emit(&host->store, LOG_ERR, record->run.id, record->name, "unwatched", error->text);
	log_warning("%s; it starts unwatched", error->text);
	return ADMITTED_UNWATCHED;
}

static int begin_record(const struct admission *admission, struct record *record, struct error *error)
{
	record_clear(record);
	if (!id_is_valid(admission->id))
		return fail(error, -EINVAL, "invalid container id '%.300s': " ID_RULE, admission->id);
	run_init(&record->run, admission->id);
	record->integration = admission->integration;
	boot_id_read(record->boot_id);
	/* admit_attach() gives up on a container for which either is cut. */
	COPY(record->namespace_name, admission->namespace_name);
	COPY(record->bundle, admission->bundle);
	return 0;
}

static void read_spec(const struct json *spec, struct admission *admission, struct record *record)
{
	oci_names(spec, record->name, sizeof(record->name), record->pod, sizeof(record->pod));
	record->stop_signal = oci_stop_signal(spec);
	record->own_pid_namespace = oci_has_own_pid_namespace(spec);
	admission->root_uid = oci_root_id(spec, "uidMappings");
	admission->root_gid = oci_root_id(spec, "gidMappings");
}

static int choose_terms(struct host *host, const struct json *spec, struct container_settings *choices,
                        struct record *record, struct error *error)
{
	const struct settings *settings = &host->settings;
	int r = settings_for_container(settings, spec, choices, error);

	record->settings = choices->run;
	if (settings->broken) {
		if (record->settings.mode == MODE_ENFORCE)
			record->settings.mode = MODE_DEGRADED;
		log_warning("%s; until that is mended, new containers are only observed",
		            settings->problem.text);
		event_emit(&host->store, LOG_WARNING, record->run.id, record->name, "bad-config",
		           settings->problem.text);
	}
	/* To start a container without the GPUs that it asked for would be no kindness. */
	if (r < 0 && !choices->gpu.gpus[0] && settings_ask_for_gpus(spec))
		return settings->broken
		               ? fail(error, r, "GPU requests are refused: %s", settings->problem.text)
		               : r;
	return refuse_if_enforcing(host, record, r, error);
}

static int claim_gpus(struct host *host, struct admission *admission, struct json *spec, bool edits_spec,
                      struct record *record, struct error *error)
{
	const struct gpu_context context = reconcile_gpu_context(host);
	struct gpu_admission request = {
		.spec = spec,
		.options = &admission->gpu,
		.runtime = edits_spec ? admission->runtime_path : NULL,
		/* A hook outlives a container that is killed while it waits in the queue. */
		.creator = admission->init ?: admission->creator,
		.caller = admission->caller,
		.edits_spec = edits_spec,
	};
	int r;

	host_open_launchers(host, HOST_NEEDS_NVML);
	r = gpu_admit(&context, &request, record, error);
	launcher_close(&host->nvml);
	/* First: QEMU 7.2 loses the flags of a comparison whose result is stored to a page that faults. */
	if (r < 0)
		return r;
	admission->holds_gpus = r > 0;
	if (request.chosen_runtime[0])
		COPY(admission->runtime_path, request.chosen_runtime);
	return 0;
}

static int rewrite_spec(struct host *host, const struct admission *admission, struct json *spec,
                        struct record *record, struct error *error)
{
	int r;

	oci_remove_own_hooks(spec);
	if (admission->integration == INTEGRATION_WRAPPER)
		oci_add_own_hooks(spec, admission->namespace_name);
	r = oci_spec_save(spec, admission->bundle, error);
	return r < 0 ? admit_unwatched(host, admission, record, r, error) : 0;
}

/*
 * Under a hook, init is in its cgroup already. That cgroup must be this run's before any earlier run is
 * reconciled, or the earlier one would take init for a leftover of its own.
 */
static int take_cgroup_early(struct host *host, const struct admission *admission, struct record *record)
{
	struct error ignored; /* admit_attach() tries again, and reports */

	if (admission->init == 0 || process_identify(admission->init, &record->init) < 0)
		return 0;
	if (previous_runs_have_init(host, record->run.id, &record->init))
		return ADMITTED_ALREADY;
	previous_runs_take_cgroup(host, record, &ignored);
	return 0;
}

int admit_prepare(struct host *host, struct admission *admission, struct record *record, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *spec = NULL;
	struct container_settings choices;
	int r = begin_record(admission, record, error);

	if (r == 0)
		r = oci_spec_load(&arena, admission->bundle, &spec, error);
	if (r == 0 && take_cgroup_early(host, admission, record) == ADMITTED_ALREADY)
		return ADMITTED_ALREADY;
	if (r == 0) {
		read_spec(spec, admission, record);
		r = choose_terms(host, spec, &choices, record, error);
		admission->gpu = choices.gpu;
	}
	if (r == 0 && admission->edits_spec)
		r = runtime_resolve(host, admission->runtime, admission->runtime_path, error);
	if (r == 0)
		r = refuse_if_enforcing(host, record, previous_runs_wait(host, record, error), error);
	if (r == 0)
		r = claim_gpus(host, admission, spec, admission->edits_spec, record, error);
	if (r < 0)
		return refuse(host, record, r, error);
	return admission->edits_spec ? MIN(rewrite_spec(host, admission, spec, record, error), 0) : 0;
}

/* A vendor's runtime writes its edits to config.json. A hook has seen them already. */
static int claim_added_gpus(struct host *host, struct admission *admission, struct record *record,
                            struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *spec = NULL;

	if (!admission->edits_spec || oci_spec_load(&arena, admission->bundle, &spec, NULL) < 0)
		return 0;
	return claim_gpus(host, admission, spec, false, record, error);
}

int admit_attach(struct host *host, struct admission *admission, struct record *record, pid_t init,
                 struct error *error)
{
	const struct gpu_context context = reconcile_gpu_context(host);
	int r = claim_added_gpus(host, admission, record, error);

	if (r < 0)
		return refuse(host, record, r, error);
	r = record->init.pid == init ? 0 : process_identify(init, &record->init);
	if (r < 0) {
		error_set(error, r, "cannot find its init, process %d", init);
		record->init.pid = init;
		/* A hook that names no live process has been given bad input. */
		if (r == -ESRCH && admission->init)
			return refuse(host, record,
			              fail(error, r, "container %s: %s", record->run.id, error->text), error);
		return admit_unwatched(host, admission, record, r, error);
	}
	if (!streq(record->namespace_name, admission->namespace_name) ||
	    !streq(record->bundle, admission->bundle)) {
		bool bundle = streq(record->namespace_name, admission->namespace_name);

		error_set(error, 0, "the path of its %s is longer than %d bytes",
		          bundle ? "bundle" : "runtime's root", (bundle ? BUNDLE_SIZE : NAMESPACE_SIZE) - 1);
		return admit_unwatched(host, admission, record, -ENAMETOOLONG, error);
	}
	/* Taking over a wrapper's leases changes the token, so an early tenancy is taken again. */
	if (record->cgroup.count == 0 || admission->holds_gpus)
		r = previous_runs_take_cgroup(host, record, error);
	if (r == -EBUSY && record->settings.mode == MODE_ENFORCE)
		return refuse(host, record, fail(error, r, "container %s: %s", record->run.id, error->text),
		              error);
	if (r == 0 && admission->holds_gpus)
		r = gpu_bind(&context, record, error);
	return r < 0 ? admit_unwatched(host, admission, record, r, error) : ADMITTED_WATCHED;
}
