/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/gpu.h"

#include "format/oci.h"
#include "gpu/claim.h"
#include "gpu/inject.h"
#include "store/events.h"
#include "sys/child.h"

/* One container's way from its spec to its leases. */
struct application {
	struct gpu_view *view;
	struct gpu_admission *admission;
	struct record *record;
	const char *root;
	struct gpu_routes routes;
	bool adopted; /* the run has leases already, those in `record->gpus` */
	bool wished;
	bool picks; /* quietus chooses the GPUs and injects them */
	struct gpu_request request;
};

static bool has_wish(const struct gpu_wishes *wishes)
{
	return wishes->gpus[0] && !streq(wishes->gpus, "none");
}

static void request_set(struct application *application, const struct gpu_set *gpus)
{
	struct text ids = TEXT(application->request.ids);

	text_add_gpu_ids(&ids, &application->view->inventory, gpus, ",");
}

/* The GPUs whose nodes the spec grants, less those that the run's leases cover. */
static struct gpu_set unleased_devices(const struct application *application)
{
	const struct inventory *inventory = &application->view->inventory;
	struct gpu_set leased, gpus = gpu_routes_by_device(&application->routes, inventory);

	inventory_parse_ids(inventory, application->record->gpus, &leased);
	gpu_set_foreach(i, &gpus)
		gpu_set_foreach(own, &leased)
			if (gpus_overlap(&inventory->gpus[i], &inventory->gpus[own]))
				gpu_set_remove(&gpus, i);
	return gpus;
}

static int request_what_the_spec_grants(struct application *application, struct error *error)
{
	const struct gpu_admission *admission = application->admission;
	const struct record *record = application->record;
	struct gpu_view *view = application->view;
	unsigned count = gpu_routes_docker_count(&application->routes);
	struct gpu_set gpus = unleased_devices(application);
	int r;

	if (count > 0 && view->site->rules->docker_count == GPU_COUNT_ANY && admission->edits_spec &&
	    gpu_set_count(&gpus) == 0 && !oci_under_cri(admission->spec) &&
	    record->terms.mode == MODE_ENFORCE) {
		application->picks = true;
		application->request.count = (int32_t)count;
		application->request.vendor = GPU_VENDOR_NVIDIA;
		return 0;
	}
	if (gpu_routes_have_names(&application->routes)) {
		/* NVML knows names that the driver's files do not show. */
		r = gpu_view_examine(view, false, error);
		if (r < 0)
			return r;
	}
	r = gpu_routes_by_name(&application->routes, &view->inventory, &gpus, error);
	if (r < 0 && (view->site->veto || (record->terms.mode == MODE_ENFORCE &&
	                                   admission->wishes->conflict == GPU_CONFLICT_REFUSE)))
		return r;
	if (r < 0)
		event_emit(view->site->store, LOG_WARNING, record->run.id, record->name, "gpu-unknown",
		           error ? error->text : "");
	request_set(application, &gpus);
	return 0;
}

static int refuse_gpus_in_spec(struct application *application, struct error *error)
{
	const struct inventory *inventory = &application->view->inventory;
	struct gpu_routes routes;
	struct gpu_set gpus;
	char ids[512], all[384];
	struct text text = TEXT(ids);

	gpu_eject(application->admission->spec, inventory);
	gpu_routes_find(application->admission->spec, application->admission->runtime, application->root,
	                &routes);
	/* Without Docker's hook, "all" is only what the image says, and the pick replaces it. */
	if (!routes.has_nvidia_hook && streq(routes.nvidia_names ?: "", "all"))
		routes.nvidia_names = NULL;
	gpus = gpu_routes_by_device(&routes, inventory);
	if (gpu_routes_by_name(&routes, inventory, &gpus, error) < 0)
		return -EINVAL;
	if (gpu_set_count(&gpus) == 0)
		return 0;
	text_add_gpu_ids(&text, inventory, &gpus, ", ");
	gpus = inventory_all(inventory, GPU_VENDOR_NONE);
	text = TEXT(all);
	text_add_gpu_ids(&text, inventory, &gpus, ", ");
	return fail(error, -EINVAL,
	            "gpus: the container is already given %s by --gpus or --device; ask in one way only "
	            "(this host has %s)",
	            ids, all);
}

static int request_wish(struct application *application, struct error *error)
{
	const char *wish = application->admission->wishes->gpus, *names = skip_prefix(wish, "device=");
	struct gpu_view *view = application->view;
	struct gpu_set gpus = { 0 };
	uint64_t count = 0;
	char name[GPU_NAME_SIZE];
	int r;

	if (!application->admission->edits_spec)
		return fail(
			error, -EOPNOTSUPP,
			"gpus: a hook cannot add GPUs to a container; run it with quietus-runc or the shim");
	application->picks = true;
	r = gpu_view_examine(view, parse_u64(wish, &count) == 0, error)
	            ?: refuse_gpus_in_spec(application, error);
	if (r < 0 || count > 0) {
		application->request.count = (int32_t)MIN(count, INT32_MAX);
		return r;
	}
	if (!names)
		gpus = inventory_all(&view->inventory, GPU_VENDOR_NONE);
	while (names && next_word(&names, ", ", name, sizeof(name))) {
		r = inventory_resolve(&view->inventory, name, GPU_VENDOR_NONE, error);
		if (r < 0)
			return fail(error, r, "gpus: %s", error ? error->text : "");
		gpu_set_add(&gpus, (unsigned)r);
	}
	request_set(application, &gpus);
	return gpu_set_count(&gpus) > 0 ? 0 : fail(error, -ENODEV, "gpus: this host has no GPU");
}

/* The vendor's runtime brings the libraries. Docker's hook does the same, so with it none is needed. */
static int choose_runtime(struct application *application, const struct gpu_set *gpus, struct error *error)
{
	struct gpu_admission *admission = application->admission;
	const char *setting = application->view->site->rules->runtime;
	bool automatic = !setting[0] || streq(setting, "auto"), only_amd = true;
	int r;

	gpu_set_foreach(i, gpus)
		only_amd &= application->view->inventory.gpus[i].vendor == GPU_VENDOR_AMD;
	if (streq(setting, "none") || application->routes.has_nvidia_hook || (automatic && only_amd))
		return 0;
	r = find_program(automatic ? NVIDIA_RUNTIME : setting, admission->chosen_runtime,
	                 sizeof(admission->chosen_runtime));
	if (r >= 0)
		return 0;
	admission->chosen_runtime[0] = '\0';
	return automatic ? 0 : fail_because(error, r, "gpu_runtime: cannot find %s", setting);
}

static int inject(struct application *application, const struct gpu_set *gpus, struct error *error)
{
	struct gpu_admission *admission = application->admission;
	struct gpu_tools tools = { .nvidia_hook = application->routes.has_nvidia_hook };
	int r = choose_runtime(application, gpus, error);

	if (r < 0)
		return r;
	tools.vendor_runtime = admission->chosen_runtime[0] ||
	                       skip_prefix(base_name(admission->runtime ?: ""), NVIDIA_RUNTIME);
	gpu_inject(admission->spec, &application->view->inventory, gpus, tools, application->root);
	return 0;
}

static int claim(struct application *application, struct error *error)
{
	const struct gpu_admission *admission = application->admission;
	struct record *record = application->record;
	struct gpu_claim claim = {
		.request = &application->request,
		.record = record,
		.creator = admission->creator,
		.caller = admission->caller,
		/* Two runs that each held some GPUs and waited for more could wait for each other. */
		.wait_ms = application->adopted ? 0 : admission->wishes->wait_ms,
		/* The kubelet may give two containers one GPU, but it gives a sandbox none. */
		.conflict =
			oci_is_sandbox(admission->spec) ? GPU_CONFLICT_REFUSE : admission->wishes->conflict,
	};
	struct gpu_set granted;
	struct text ids;
	int r = gpu_claim(application->view, &claim, &granted, error);

	if (r == 0 && application->picks)
		r = inject(application, &granted, error);
	if (r < 0) {
		gpu_release(application->view->site->store, &record->run);
		return r;
	}
	ids = (struct text){ record->gpus, sizeof(record->gpus), strlen(record->gpus) };
	text_separate(&ids, ",");
	text_add_gpu_ids(&ids, &application->view->inventory, &granted, ",");
	return (int)gpu_set_count(&granted);
}

static int refuse_by_veto(const struct gpu_site *site, struct error *error)
{
	return fail(error, -EPERM, "GPU requests are refused: %s", site->veto);
}

static int apply(struct application *application, struct error *error)
{
	const struct gpu_site *site = application->view->site;
	bool wished = application->wished;
	int r;

	if (wished && site->veto)
		return refuse_by_veto(site, error);
	r = wished ? request_wish(application, error) : request_what_the_spec_grants(application, error);
	if (r == 0 && application->request.count == 0 && !application->request.ids[0])
		return 0;
	if (site->veto)
		return refuse_by_veto(site, error);
	return r < 0 ? r : claim(application, error);
}

/* Apart from gpu_admit(), so that a container without GPUs never touches this much stack. */
__attribute__((noinline)) static int admit(const struct gpu_site *site, struct gpu_admission *admission,
                                           const struct gpu_routes *routes, bool wished,
                                           struct record *record, struct error *error)
{
	cleanup_gpu_view struct gpu_view *view = NULL;
	struct application application = {
		.admission = admission,
		.record = record,
		.root = site->root ?: "",
		.routes = *routes,
		.adopted = record->gpus[0],
		.wished = wished,
		.request.mode = admission->wishes->mode,
	};
	struct gpu_set granted;
	int r = gpu_view_new(site, &view, error) ?: gpu_view_load_inventory(view, error);

	if (r == 0 && record->terms.mode != MODE_OBSERVE && !routes->privileged)
		r = gpu_routes_check_nodes(routes, &view->inventory, error);
	if (r < 0)
		return r;
	application.view = view;
	granted = unleased_devices(&application);
	/* Its devices are no GPUs, so no trouble with the registry may stand in its way. */
	if (!wished && !gpu_routes_have_names(routes) && gpu_set_count(&granted) == 0)
		return 0;
	return apply(&application, error);
}

static int check_wish(const struct gpu_site *site, const struct gpu_admission *admission, struct error *error)
{
	if (oci_under_cri(admission->spec))
		return fail(error, -EINVAL,
		            "gpus: under Kubernetes the kubelet picks GPUs; use the pod's resources");
	if (site->store->rootless)
		return fail(error, -EPERM, "gpus: a rootless container cannot lease GPUs");
	if (admission->wishes->exempt)
		return fail(error, -EINVAL,
		            "gpus: a container with gpu_exempt claims nothing; set only one of them");
	return 0;
}

int gpu_admit(const struct gpu_site *site, struct gpu_admission *admission, struct record *record,
              struct error *error)
{
	struct gpu_routes routes;
	int adopted, r;

	admission->chosen_runtime[0] = '\0';
	/* First, since what was claimed for a vendor's runtime may have left no trace in the spec. */
	adopted = admission->edits_spec || site->store->rootless ? 0 : (int)leases_adopt(site->store, record);
	gpu_routes_find(admission->spec, admission->runtime, site->root ?: "", &routes);
	/* A pod's annotations reach its sandbox too, but are meant for its containers. */
	if (adopted == 0 && has_wish(admission->wishes) && !oci_is_sandbox(admission->spec))
		return check_wish(site, admission, error)
		               ?: admit(site, admission, &routes, true, record, error);
	if (adopted > 0)
		routes.nvidia_names = routes.nvidia_cli_names = routes.amd_names = NULL;
	if (site->store->rootless || admission->wishes->exempt ||
	    !(routes.has_devices || gpu_routes_have_names(&routes)))
		return adopted;
	if (site->rules->unknown && site->veto)
		return refuse_by_veto(site, error);
	r = admit(site, admission, &routes, false, record, error);
	return r < 0 ? r : adopted + r;
}
