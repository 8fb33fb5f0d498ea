/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/container.h"

#include "format/oci.h"
#include "gpu/devices/discover.h"
#include "gpu/registry/claim.h"
#include "gpu/registry/ticket.h"
#include "gpu/spec/inject.h"
#include "run/events.h"
#include "run/record.h"
#include "sys/child.h"
#include "sys/log.h"

struct container_gpus {
	const struct gpu_context *context;
	struct gpu_admission *admission;
	struct record *record;
	struct spec_requests requests;
	bool picks; /* quietus chooses the GPUs and injects them */
	struct gpu_snapshot *snapshot;
};

/* The GPUs whose nodes the spec grants, less those that the run's leases cover. */
static struct gpu_set unleased_devices(const struct container_gpus *container)
{
	const struct inventory *inventory = &container->snapshot->inventory;
	struct gpu_set leased, gpus = spec_requests_by_device(&container->requests, inventory);

	inventory_parse_ids(inventory, container->record->gpus, &leased);
	gpu_set_foreach(i, &gpus)
		gpu_set_foreach(own, &leased)
			if (gpus_overlap(&inventory->gpus[i], &inventory->gpus[own]))
				gpus.has[i] = false;
	return gpus;
}

static int request_from_spec(struct container_gpus *container, struct gpu_claim *claim, struct error *error)
{
	const struct gpu_context *context = container->context;
	const struct gpu_admission *admission = container->admission;
	const struct inventory *inventory = &container->snapshot->inventory;
	unsigned count = spec_requests_docker_count(&container->requests);
	struct gpu_set gpus = unleased_devices(container);
	int r;

	if (count > 0 && context->settings->docker_count == GPU_COUNT_ANY && admission->edits_spec &&
	    inventory_has_vendor(inventory, GPU_VENDOR_NVIDIA) && gpu_set_count(&gpus) == 0 &&
	    !oci_under_cri(admission->spec) && claim->conflict != GPU_CONFLICT_OBSERVE) {
		container->picks = true;
		claim->request.count = (int32_t)count;
		claim->request.vendor = GPU_VENDOR_NVIDIA;
		return 0;
	}
	/* NVML knows names that the driver's files do not show. */
	if (spec_requests_have_names(&container->requests) &&
	    (r = gpu_snapshot_examine(container->snapshot, GPU_DEPTH_HOLDERS, error)) < 0)
		return r;
	r = spec_requests_by_name(&container->requests, inventory, &gpus, error);
	if (r < 0 && (context->refusal || claim->conflict == GPU_CONFLICT_REFUSE))
		return r;
	if (r < 0)
		event_emit(context->store, LOG_WARNING, claim->record->run.id, claim->record->name,
		           "gpu-unknown", error ? error->text : "");
	gpu_request_set(&claim->request, inventory, &gpus);
	return 0;
}

static int refuse_gpus_in_spec(const struct container_gpus *container, struct error *error)
{
	const struct inventory *inventory = &container->snapshot->inventory;
	struct gpu_set given, all = inventory_all(inventory, GPU_VENDOR_NONE);
	char message[sizeof(error->text)];
	struct text text = TEXT(message);
	struct spec_requests requests;

	gpu_eject(container->admission->spec, inventory);
	spec_requests_find(container->admission->spec, container->admission->runtime, &requests);
	/* Without Docker's hook, "all" is only what the image says, and the pick replaces it. */
	if (!requests.has_nvidia_hook && streq(requests.nvidia_names ?: "", "all"))
		requests.nvidia_names = NULL;
	given = spec_requests_by_device(&requests, inventory);
	if (spec_requests_by_name(&requests, inventory, &given, error) < 0)
		return -EINVAL;
	if (gpu_set_count(&given) == 0)
		return 0;
	text_add_gpu_ids(&text, inventory, &given, ", ");
	text_add(&text, " by --gpus or --device; ask in one way only (this host has ");
	text_add_gpu_ids(&text, inventory, &all, ", ");
	return fail(error, -EINVAL, "gpus: the container is already given %s)", message);
}

static int request_from_options(struct container_gpus *container, struct gpu_claim *claim,
                                struct error *error)
{
	const char *gpus = container->admission->options->gpus;
	enum gpu_vendor vendor = spec_image_vendor(container->admission->spec);
	int r = gpu_snapshot_examine(container->snapshot, GPU_DEPTH_HOLDERS, error)
	                ?: refuse_gpus_in_spec(container, error);

	if (inventory_has_vendor(&container->snapshot->inventory, vendor))
		claim->request.vendor = vendor;
	return r ?: gpu_request_parse(&claim->request, gpus, &container->snapshot->inventory, error);
}

/* CUDA needs the driver's libraries and nvidia-uvm. Without them a job fails late, or runs on the CPU. */
static int prepare_cuda(const struct container_gpus *container, struct gpu_tools *tools, struct error *error)
{
	static const char no_uvm[] =
		"CUDA may not work: nvidia-uvm is not loaded, and nvidia-modprobe did not "
		"load it; try `modprobe nvidia-uvm`";
	const struct record *record = container->record;
	struct json *spec = container->admission->spec;
	bool has_toolkit = tools->nvidia_hook || tools->vendor_runtime;
	enum nvidia_input input = has_toolkit ? spec_nvidia_input(spec) : NVIDIA_READS_NOTHING;

	tools->reads_mounts = input == NVIDIA_READS_MOUNTS;
	if (input == NVIDIA_READS_NOTHING && !streq(container->context->settings->runtime, "none") &&
	    !spec_mounts_libcuda(spec))
		return fail(error, -ENOPKG,
		            "gpus: the container would lack the driver's libraries, since %s; if containers "
		            "bring their own, set gpu_runtime = none",
		            has_toolkit ? NVIDIA_CONFIG_PATH " accepts neither " NVIDIA_VARIABLE
		                                             " nor volume mounts from it"
		                        : "NVIDIA's container toolkit (" NVIDIA_RUNTIME ") is not installed");
	/* No refusal, since graphics work without it, and the toolkit's legacy mode loads it by itself. */
	if (!nvidia_uvm_load()) {
		event_emit(container->context->store, LOG_WARNING, record->run.id, record->name, "gpu-no-uvm",
		           no_uvm);
		log_warning("%s", no_uvm);
	}
	return 0;
}

/* The vendor's runtime brings the libraries. Docker's hook does the same, so with it none is needed. */
static int inject(const struct container_gpus *container, const struct gpu_set *gpus, struct error *error)
{
	const struct inventory *inventory = &container->snapshot->inventory;
	struct gpu_admission *admission = container->admission;
	struct gpu_tools tools = { .nvidia_hook = container->requests.has_nvidia_hook };
	const char *setting = container->context->settings->runtime;
	bool automatic = !setting[0] || streq(setting, "auto"), only_amd = true, any_nvidia = false;
	int r = 0;

	gpu_set_foreach(i, gpus) {
		only_amd &= inventory->gpus[i].vendor == GPU_VENDOR_AMD;
		any_nvidia |= inventory->gpus[i].vendor == GPU_VENDOR_NVIDIA;
	}
	if (!streq(setting, "none") && !tools.nvidia_hook && !(automatic && only_amd))
		r = find_program(automatic ? NVIDIA_RUNTIME : setting, admission->chosen_runtime,
		                 sizeof(admission->chosen_runtime));
	if (r < 0)
		admission->chosen_runtime[0] = '\0';
	if (r < 0 && !automatic)
		return fail_because(error, r, "gpu_runtime: cannot find %s", setting);
	tools.vendor_runtime = admission->chosen_runtime[0] ||
	                       skip_prefix(base_name(admission->runtime ?: ""), NVIDIA_RUNTIME);
	if (any_nvidia && (r = prepare_cuda(container, &tools, error)) < 0)
		return r;
	gpu_inject(admission->spec, inventory, gpus, tools);
	return 0;
}

static enum gpu_conflict conflict_policy(const struct container_gpus *container)
{
	if (mode_observes(&container->record->settings))
		return GPU_CONFLICT_OBSERVE;
	/* The kubelet may give two containers one GPU, but it gives a sandbox none. */
	return oci_is_sandbox(container->admission->spec) ? GPU_CONFLICT_REFUSE
	                                                  : container->admission->options->conflict;
}

/* Podman runs in its caller's login, also under sudo. A daemon's containers are nobody's. */
static void name_podman_user(const struct container_gpus *container)
{
	uint64_t uid =
		container->admission->caller ? process_login_uid(container->admission->caller) : UINT64_MAX;
	struct person *person = &container->record->person;

	if (uid == UINT64_MAX || person->name[0])
		return;
	person->uid = uid;
	user_name(container->context->users, uid, person->name);
}

/* Returns how many GPUs it adds. Not inlined, so that a container without GPUs never touches this stack. */
__attribute__((noinline)) static int claim_gpus(struct container_gpus *container, struct error *error)
{
	const struct gpu_admission *admission = container->admission;
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct gpu_claim claim = {
		.record = container->record,
		.creator = admission->creator,
		.caller = admission->caller,
		/* Two runs that each held some GPUs and waited for more could wait for each other. */
		.wait_ms = container->record->gpus[0] ? 0 : admission->options->wait_ms,
		.conflict = conflict_policy(container),
		.request.mode = admission->options->mode,
	};
	struct gpu_set granted;
	int r = gpu_snapshot_new(container->context, GPU_DEPTH_INVENTORY, &snapshot, error);

	if (r == 0 && claim.conflict != GPU_CONFLICT_OBSERVE && !container->requests.privileged)
		r = spec_requests_check_nodes(&container->requests, &snapshot->inventory, error);
	if (r < 0)
		return r;
	container->snapshot = snapshot;
	r = (container->picks ? request_from_options : request_from_spec)(container, &claim, error);
	/* Its devices are no GPUs, so no trouble with the registry may stand in its way. */
	if (r == 0 && claim.request.count == 0 && !claim.request.ids[0])
		return 0;
	if (container->context->refusal)
		return gpu_refuse_all(container->context->refusal, error);
	if (r == 0)
		name_podman_user(container);
	r = r ?: gpu_claim(snapshot, &claim, &granted, error);
	if (r == -EBUSY && container->requests.by_cdi &&
	    inventory_has_vendor(&snapshot->inventory, GPU_VENDOR_NVIDIA))
		return fail(error, r,
		            "%.800s; CDI passes no capabilities on, so a container that only monitors needs "
		            "NVIDIA_DRIVER_CAPABILITIES=utility in its environment",
		            error ? error->text : "");
	if (r == 0 && container->picks)
		r = inject(container, &granted, error);
	return r ?: (int)gpu_set_count(&granted);
}

/* What --gpus or a vendor's variable gives is replaced by the ticket's GPUs, where the spec can be edited. */
__attribute__((noinline)) static int redeem_ticket(struct container_gpus *container, const char *ticket,
                                                   struct error *error)
{
	const struct gpu_admission *admission = container->admission;
	struct ticket_claim claim = { ticket, container->record, admission->creator,
		                      .only_given = !admission->edits_spec };
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct spec_requests *requests = &container->requests;
	struct gpu_set granted;
	int r = gpu_snapshot_new(container->context, GPU_DEPTH_NVML, &snapshot, error);

	if (r < 0)
		return r;
	container->snapshot = snapshot;
	if (admission->edits_spec) {
		gpu_eject(admission->spec, &snapshot->inventory);
		requests->nvidia_names = requests->amd_names = NULL;
	}
	claim.given = spec_requests_by_device(requests, &snapshot->inventory);
	if (admission->edits_spec && requests->by_cdi) {
		gpu_remove_nodes(admission->spec, &snapshot->inventory, &claim.given);
		claim.given = (struct gpu_set){ 0 };
	}
	r = spec_requests_by_name(requests, &snapshot->inventory, &claim.given, error)
	            ?: ticket_redeem(snapshot, &claim, &granted, error);
	if (r == 0 && admission->edits_spec)
		r = inject(container, &granted, error);
	return r ?: (int)gpu_set_count(&granted);
}

/* The shim reads the spec a second time, when the ticket is spent. */
static const char *find_ticket(const struct gpu_admission *admission, const struct record *record)
{
	const char *ticket = oci_env(admission->spec, TICKET_VARIABLE);

	return ticket && ticket[0] && !record->gpus[0] && !oci_under_cri(admission->spec) ? ticket : NULL;
}

static int check_options(const struct gpu_context *context, const struct gpu_admission *admission,
                         bool has_ticket, struct error *error)
{
	if (oci_under_cri(admission->spec))
		return fail(error, -EINVAL,
		            "gpus: under Kubernetes the kubelet picks GPUs; use the pod's resources");
	if (context->store->rootless)
		return fail(error, -EPERM, "gpus: a rootless container cannot lease GPUs");
	if (admission->options->exempt)
		return fail(error, -EINVAL,
		            "gpus: a container with gpu_exempt claims nothing; set only one of them");
	if (context->refusal)
		return gpu_refuse_all(context->refusal, error);
	if (!admission->edits_spec && !has_ticket)
		return fail(
			error, -EOPNOTSUPP,
			"gpus: a hook cannot add GPUs to a container; run it with quietus-runc or the shim");
	return 0;
}

int gpu_admit(const struct gpu_context *context, struct gpu_admission *admission, struct record *record,
              struct error *error)
{
	const struct store *store = context->store;
	const char *gpus = admission->options->gpus, *ticket;
	struct container_gpus container = { context, admission, record };
	struct spec_requests *requests = &container.requests;
	int adopted = admission->edits_spec || store->rootless ? 0 : (int)leases_adopt(store, record), r;

	admission->chosen_runtime[0] = '\0';
	spec_requests_find(admission->spec, admission->runtime, requests);
	spec_requests_add_dockers(requests, record->engine.directory);
	/* The names have been claimed. Only nodes can be new. */
	if (adopted > 0)
		requests->nvidia_names = requests->nvidia_cli_names = requests->amd_names = NULL;
	/* A pod's annotations reach its sandbox too, but are meant for its containers. */
	container.picks = adopted == 0 && gpus[0] && !streq(gpus, "none") && !oci_is_sandbox(admission->spec);
	ticket = find_ticket(admission, record);
	if (container.picks || ticket)
		r = check_options(context, admission, ticket, error);
	else if (store->rootless || admission->options->exempt ||
	         !(requests->has_devices || spec_requests_have_names(requests)))
		return adopted;
	else
		r = context->settings->unknown && context->refusal ? gpu_refuse_all(context->refusal, error)
		                                                   : 0;
	if (r == 0)
		r = ticket ? redeem_ticket(&container, ticket, error) : claim_gpus(&container, error);
	if (r < 0)
		gpu_release(store, &record->run);
	return r < 0 ? r : adopted + r;
}
