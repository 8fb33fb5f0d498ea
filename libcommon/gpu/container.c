/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/container.h"

#include "format/oci.h"
#include "gpu/devices/discover.h"
#include "gpu/inject.h"
#include "gpu/registry/claim.h"
#include "gpu/registry/ticket.h"
#include "run/events.h"
#include "run/record.h"
#include "sys/child.h"
#include "sys/log.h"

/* The GPUs whose nodes the spec grants, less those that the run's leases cover. */
static struct gpu_set unleased_devices(const struct gpu_admission *admission)
{
	const struct inventory *inventory = &admission->claim->snapshot->inventory;
	struct gpu_set leased, gpus = spec_requests_by_device(&admission->requests, inventory);

	inventory_parse_ids(inventory, admission->record->gpus, &leased);
	gpu_set_foreach(i, &gpus)
		gpu_set_foreach(own, &leased)
			if (gpus_overlap(&inventory->gpus[i], &inventory->gpus[own]))
				gpus.has[i] = false;
	return gpus;
}

static int request_from_spec(struct gpu_admission *admission, struct error *error)
{
	struct gpu_claim *claim = admission->claim;
	const struct gpu_context *context = admission->context;
	const struct inventory *inventory = &claim->snapshot->inventory;
	unsigned count = spec_requests_docker_count(&admission->requests);
	struct gpu_set gpus = unleased_devices(admission);
	int r;

	if (count > 0 && context->settings->docker_count == GPU_COUNT_ANY && admission->edits_spec &&
	    inventory_has_vendor(inventory, GPU_VENDOR_NVIDIA) && gpu_set_count(&gpus) == 0 &&
	    !oci_under_cri(admission->spec) && claim->conflict != GPU_CONFLICT_OBSERVE) {
		admission->picks = true;
		claim->request.count = (int32_t)count;
		claim->request.vendor = GPU_VENDOR_NVIDIA;
		return 0;
	}
	/* NVML knows names that the driver's files do not show. */
	if (spec_requests_have_names(&admission->requests) &&
	    (r = gpu_snapshot_examine(claim->snapshot, GPU_DEPTH_HOLDERS, error)) < 0)
		return r;
	r = spec_requests_by_name(&admission->requests, inventory, &gpus, error);
	if (r < 0 && (context->refusal || claim->conflict == GPU_CONFLICT_REFUSE))
		return r;
	if (r < 0)
		event_emit(context->store, LOG_WARNING, claim->record->run.id, claim->record->name,
		           "gpu-unknown", error ? error->text : "");
	gpu_request_set(&claim->request, inventory, &gpus);
	return 0;
}

static int refuse_gpus_in_spec(const struct gpu_admission *admission, struct error *error)
{
	const struct inventory *inventory = &admission->claim->snapshot->inventory;
	struct gpu_set given, all = inventory_all(inventory, GPU_VENDOR_NONE);
	char message[sizeof(error->text)];
	struct text text = TEXT(message);
	struct spec_requests requests;

	gpu_eject(admission->spec, inventory);
	spec_requests_find(admission->spec, admission->runtime, &requests);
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

static int request_from_options(struct gpu_admission *admission, struct error *error)
{
	struct gpu_claim *claim = admission->claim;
	const char *gpus = admission->options->gpus;
	enum gpu_vendor vendor = spec_image_vendor(admission->spec);
	int r = gpu_snapshot_examine(claim->snapshot, GPU_DEPTH_HOLDERS, error);

	if (r == 0)
		r = refuse_gpus_in_spec(admission, error);
	if (r < 0)
		return r;
	if (inventory_has_vendor(&claim->snapshot->inventory, vendor))
		claim->request.vendor = vendor;
	return gpu_request_parse(&claim->request, gpus, &claim->snapshot->inventory, error);
}

/* CUDA needs the driver's libraries and nvidia-uvm. Without them a job fails late, or runs on the CPU. */
static int prepare_cuda(const struct gpu_admission *admission, struct gpu_tools *tools, struct error *error)
{
	static const char no_uvm[] =
		"CUDA may not work: nvidia-uvm is not loaded, and nvidia-modprobe did not "
		"load it; try `modprobe nvidia-uvm`";
	const struct record *record = admission->record;
	struct json *spec = admission->spec;
	bool has_toolkit = tools->nvidia_hook || tools->vendor_runtime;
	enum nvidia_input input = has_toolkit ? spec_nvidia_input(spec) : NVIDIA_READS_NOTHING;

	tools->reads_mounts = input == NVIDIA_READS_MOUNTS;
	if (input == NVIDIA_READS_NOTHING && !streq(admission->context->settings->runtime, "none") &&
	    !spec_mounts_libcuda(spec))
		return fail(error, -ENOPKG,
		            "gpus: the container would lack the driver's libraries, since %s; if containers "
		            "bring their own, set gpu_runtime = none",
		            has_toolkit ? NVIDIA_CONFIG_PATH " accepts neither " NVIDIA_VARIABLE
		                                             " nor volume mounts from it"
		                        : "NVIDIA's container toolkit (" NVIDIA_RUNTIME ") is not installed");
	/* No refusal, since graphics work without it, and the toolkit's legacy mode loads it by itself. */
	if (!nvidia_uvm_load()) {
		event_emit(admission->context->store, LOG_WARNING, record->run.id, record->name, "gpu-no-uvm",
		           no_uvm);
		log_warning("%s", no_uvm);
	}
	return 0;
}

/* The vendor's runtime brings the libraries. Docker's hook does the same, so with it none is needed. */
static int inject(struct gpu_admission *admission, const struct inventory *inventory,
                  const struct gpu_set *gpus, struct error *error)
{
	struct gpu_tools tools = { .nvidia_hook = admission->requests.has_nvidia_hook };
	const char *setting = admission->context->settings->runtime;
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
	if (any_nvidia && (r = prepare_cuda(admission, &tools, error)) < 0)
		return r;
	gpu_inject(admission->spec, inventory, gpus, tools);
	return 0;
}

static enum gpu_conflict conflict_policy(const struct gpu_admission *admission)
{
	if (mode_observes(&admission->record->settings))
		return GPU_CONFLICT_OBSERVE;
	/* The kubelet may give two containers one GPU, but it gives a sandbox none. */
	return oci_is_sandbox(admission->spec) ? GPU_CONFLICT_REFUSE : admission->options->conflict;
}

/* Podman runs in its caller's login, also under sudo. A daemon's containers have no owner. */
static void name_podman_user(const struct gpu_admission *admission)
{
	uint64_t uid = admission->caller ? process_login_uid(admission->caller) : UINT64_MAX;
	struct person *person = &admission->record->person;

	if (uid == UINT64_MAX || person->name[0])
		return;
	person->uid = uid;
	user_name(admission->context->users, uid, person->name);
}

static int prepare_claim(struct gpu_admission *admission, struct error *error)
{
	int r = gpu_claim_new(admission->context, GPU_DEPTH_INVENTORY, &admission->claim, error);
	struct gpu_claim *claim = admission->claim;

	if (r < 0)
		return r;
	claim->record = admission->record;
	claim->creator_pid = admission->creator;
	claim->caller_pid = admission->caller;
	/* Two runs that each held some GPUs and waited for more could deadlock. */
	claim->wait_ms = admission->record->gpus[0] ? 0 : admission->options->wait_ms;
	claim->conflict = conflict_policy(admission);
	claim->request.mode = admission->options->mode;
	if (claim->conflict != GPU_CONFLICT_OBSERVE && !admission->requests.privileged)
		r = spec_requests_check_nodes(&admission->requests, &claim->snapshot->inventory, error);
	if (r < 0)
		return r;
	r = admission->picks ? request_from_options(admission, error) : request_from_spec(admission, error);
	/* None of its devices is a GPU, so a broken registry must not keep it from starting. */
	if (r == 0 && claim->request.count == 0 && !claim->request.ids[0]) {
		gpu_claim_free(&admission->claim);
		return 0;
	}
	if (admission->context->refusal)
		return gpu_refuse_all(admission->context->refusal, error);
	if (r == 0)
		name_podman_user(admission);
	return r;
}

static int finish_claim(struct gpu_admission *admission, int r, struct error *error)
{
	const struct gpu_claim *claim = admission->claim;

	if (r == -EBUSY && admission->requests.by_cdi &&
	    inventory_has_vendor(&claim->snapshot->inventory, GPU_VENDOR_NVIDIA))
		return fail(error, r,
		            "%.800s; CDI passes no capabilities on, so a container that only monitors needs "
		            "NVIDIA_DRIVER_CAPABILITIES=utility in its environment",
		            error ? error->text : "");
	if (r == 0 && admission->picks)
		r = inject(admission, &claim->snapshot->inventory, &claim->granted, error);
	return r < 0 ? r : (int)gpu_set_count(&claim->granted);
}

/* What --gpus or a vendor's variable gives is replaced by the ticket's GPUs, where the spec can be edited. */
static int redeem_ticket(struct gpu_admission *admission, const char *ticket, struct error *error)
{
	struct ticket_claim claim = { ticket, admission->record, admission->creator,
		                      .only_given = !admission->edits_spec };
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct spec_requests *requests = &admission->requests;
	struct gpu_set granted;
	int r = gpu_snapshot_new(admission->context, GPU_DEPTH_NVML, &snapshot, error);

	if (r < 0)
		return r;
	if (admission->edits_spec) {
		gpu_eject(admission->spec, &snapshot->inventory);
		requests->nvidia_names = requests->amd_names = NULL;
	}
	claim.given = spec_requests_by_device(requests, &snapshot->inventory);
	if (admission->edits_spec && requests->by_cdi) {
		gpu_remove_nodes(admission->spec, &snapshot->inventory, &claim.given);
		claim.given = (struct gpu_set){ 0 };
	}
	r = spec_requests_by_name(requests, &snapshot->inventory, &claim.given, error);
	if (r == 0)
		r = ticket_redeem(snapshot, &claim, &granted, error);
	if (r == 0 && admission->edits_spec)
		r = inject(admission, &snapshot->inventory, &granted, error);
	if (r == 0)
		admission->leased += gpu_set_count(&granted);
	return r;
}

/* The shim reads the spec a second time, when the ticket has been used. */
static const char *find_ticket(const struct gpu_admission *admission, const struct record *record)
{
	const char *ticket = oci_env(admission->spec, TICKET_VARIABLE);

	return ticket && ticket[0] && !record->gpus[0] && !oci_under_cri(admission->spec) ? ticket : NULL;
}

static int check_options(const struct gpu_admission *admission, bool has_ticket, struct error *error)
{
	const struct gpu_context *context = admission->context;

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

int gpu_admission_begin(struct gpu_admission *admission, struct error *error)
{
	const struct gpu_context *context = admission->context;
	const struct store *store = context->store;
	const char *gpus = admission->options->gpus, *ticket;
	struct spec_requests *requests = &admission->requests;
	struct record *record = admission->record;
	int r = 0;

	admission->leased = admission->edits_spec || store->rootless ? 0 : leases_adopt(store, record);
	admission->chosen_runtime[0] = '\0';
	spec_requests_find(admission->spec, admission->runtime, requests);
	spec_requests_add_dockers(requests, record->engine.directory);
	/* The wrapper has claimed the GPUs that are named. Only device nodes can be new. */
	if (admission->leased > 0)
		requests->nvidia_names = requests->nvidia_cli_names = requests->amd_names = NULL;
	/* A pod's annotations reach its sandbox too, but are meant for its containers. */
	admission->picks =
		admission->leased == 0 && gpus[0] && !streq(gpus, "none") && !oci_is_sandbox(admission->spec);
	ticket = find_ticket(admission, record);
	if (admission->picks || ticket)
		r = check_options(admission, ticket, error);
	else if (store->rootless || admission->options->exempt ||
	         !(requests->has_devices || spec_requests_have_names(requests)))
		return 0;
	else if (context->settings->unknown && context->refusal)
		r = gpu_refuse_all(context->refusal, error);
	if (r < 0)
		return r;
	return ticket ? redeem_ticket(admission, ticket, error) : prepare_claim(admission, error);
}

int gpu_admission_end(struct gpu_admission *admission, int result, struct error *error)
{
	int r = admission->claim ? finish_claim(admission, result, error) : result;

	gpu_claim_free(&admission->claim);
	if (r < 0)
		gpu_release(admission->context->store, &admission->record->run);
	return r < 0 ? r : (int)admission->leased + r;
}
