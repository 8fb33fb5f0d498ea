/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/inject.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "format/oci.h"
#include "gpu/devices/discover.h"

#define CUDA_VARIABLE "CUDA_VISIBLE_DEVICES"
#define HIP_VARIABLE "HIP_VISIBLE_DEVICES"
#define ROCR_VARIABLE "ROCR_VISIBLE_DEVICES"

static struct json *add_entry(struct json *list, dev_t device)
{
	struct json *entry = json_add(list, NULL, JSON_OBJECT);

	json_add_string(entry, "type", "c");
	json_add_integer(entry, "major", major(device));
	json_add_integer(entry, "minor", minor(device));
	return entry;
}

static void add_node(struct json *spec, const struct gpu_node *node)
{
	struct json *platform = json_ensure(spec, "linux", JSON_OBJECT);
	struct json *nodes = json_ensure(platform, "devices", JSON_ARRAY), *entry;

	if (json_find(nodes, "path", node->path))
		return;
	entry = add_entry(nodes, node->device);
	json_add_string(entry, "path", node->path);
	/* The GPU is the container's, whichever of its users runs the job. */
	json_add_integer(entry, "fileMode", 0666);
	json_add_integer(entry, "uid", 0);
	json_add_integer(entry, "gid", 0);
	entry = add_entry(json_ensure(json_ensure(platform, "resources", JSON_OBJECT), "devices", JSON_ARRAY),
	                  node->device);
	json_add_bool(entry, "allow", true);
	json_add_string(entry, "access", "rwm");
}

static void add_nodes(struct json *spec, const struct gpu *gpu)
{
	for (unsigned i = 0; i < gpu->node_count; i++)
		add_node(spec, &gpu->nodes[i]);
	/*
	 * "SLICE:PREFIX:NAME" means systemd's cgroup driver. runc 1.1.3 to 1.1.6 tells systemd only of
	 * devices that are in /dev/char, and the next daemon-reload takes the others away.
	 */
	if (strchr(json_string_or(json_path(spec, "linux.cgroupsPath"), ""), ':'))
		gpu_link_nodes(gpu);
}

static void add_control_nodes(struct json *spec, enum gpu_vendor vendor)
{
	struct gpu controls = { 0 };

	gpu_add_control_nodes(&controls, vendor);
	add_nodes(spec, &controls);
}

/* The toolkit's other way to be told of a GPU. */
static void add_request_mount(struct json *spec, const char *name)
{
	struct json *mount = json_add(json_ensure(spec, "mounts", JSON_ARRAY), NULL, JSON_OBJECT), *options;
	char destination[sizeof(NVIDIA_MOUNTS_PATH) + GPU_UUID_SIZE];

	FORMAT(destination, NVIDIA_MOUNTS_PATH "%s", name);
	json_add_string(mount, "destination", destination);
	json_add_string(mount, "source", "/dev/null");
	json_add_string(mount, "type", "bind");
	options = json_add(mount, "options", JSON_ARRAY);
	json_add_string(options, NULL, "bind");
	json_add_string(options, NULL, "ro");
}

/* NVIDIA promises no stable index, so a UUID is used where there is one. AMD's partitions share theirs. */
static void set_vendor_variable(struct json *spec, const struct inventory *inventory,
                                const struct gpu_set *gpus, enum gpu_vendor vendor, struct gpu_tools tools)
{
	const char *variable = vendor == GPU_VENDOR_AMD ? AMD_VARIABLE : NVIDIA_VARIABLE;
	bool nvidia = vendor == GPU_VENDOR_NVIDIA;
	char names[GPUS_MAX * GPU_UUID_SIZE];
	struct text text = TEXT(names);

	gpu_set_foreach(i, gpus) {
		const struct gpu *gpu = &inventory->gpus[i];
		const char *name = nvidia && gpu->uuid[0] ? gpu->uuid : gpu->index;

		if (name[0] && (gpu->vendor == vendor || (!gpu->vendor && nvidia && tools.nvidia_hook))) {
			text_separate(&text, ",");
			text_add(&text, name);
			if (nvidia && tools.reads_mounts)
				add_request_mount(spec, name);
		}
	}
	/* The image's "all" must not outlast the pick, and to NVIDIA's tools unset can mean "all". */
	if (!names[0] && nvidia && (tools.nvidia_hook || tools.vendor_runtime || oci_env(spec, variable)))
		text_add(&text, "void");
	oci_set_env(spec, variable, names[0] ? names : NULL);
}

void gpu_inject(struct json *spec, const struct inventory *inventory, const struct gpu_set *gpus,
                struct gpu_tools tools)
{
	char ids[GPU_IDS_SIZE];
	struct text text = TEXT(ids);

	gpu_set_foreach(i, gpus) {
		add_nodes(spec, &inventory->gpus[i]);
		add_control_nodes(spec, inventory->gpus[i].vendor);
	}
	set_vendor_variable(spec, inventory, gpus, GPU_VENDOR_NVIDIA, tools);
	set_vendor_variable(spec, inventory, gpus, GPU_VENDOR_AMD, tools);
	text_add_gpu_ids(&text, inventory, gpus, ",");
	oci_set_env(spec, ASSIGNED_VARIABLE, ids);
	json_add_string(json_ensure(spec, "annotations", JSON_OBJECT), ASSIGNED_ANNOTATION, ids);
}

static void remove_entries(struct json *list, const struct gpu *gpu)
{
	json_foreach(entry, list)
		for (unsigned i = 0; i < gpu->node_count; i++)
			if (oci_device_number(entry) == gpu->nodes[i].device) {
				json_remove(entry);
				break;
			}
}

void gpu_remove_nodes(struct json *spec, const struct inventory *inventory, const struct gpu_set *gpus)
{
	gpu_set_foreach(i, gpus) {
		remove_entries(json_path(spec, "linux.devices"), &inventory->gpus[i]);
		remove_entries(json_path(spec, "linux.resources.devices"), &inventory->gpus[i]);
	}
}

/* A container can forge the annotation, which is harmless: this only takes access away. */
void gpu_eject(struct json *spec, const struct inventory *inventory)
{
	const char *ids = oci_annotation(spec, ASSIGNED_ANNOTATION);
	struct gpu_set earlier;

	if (!ids)
		return;
	inventory_parse_ids(inventory, ids, &earlier);
	gpu_remove_nodes(spec, inventory, &earlier);
	json_foreach(mount, json_get(spec, "mounts")) {
		const char *name = skip_prefix(json_get_string(mount, "destination"), NVIDIA_MOUNTS_PATH);

		if (name && has_word(oci_env(spec, NVIDIA_VARIABLE) ?: "", ",", name))
			json_remove(mount);
	}
	if (oci_env(spec, NVIDIA_VARIABLE))
		oci_set_env(spec, NVIDIA_VARIABLE, "void");
	oci_set_env(spec, AMD_VARIABLE, NULL);
}

/* A slice needs the nodes of its whole GPU, and a whole GPU has its slices. */
static bool is_needed(const struct gpu *gpu, const struct inventory *inventory, const struct gpu_set *granted)
{
	gpu_set_foreach(i, granted)
		if (gpus_overlap(&inventory->gpus[i], gpu))
			return true;
	return false;
}

static int deny_others(struct device_list *denied, const struct inventory *all,
                       const struct inventory *inventory, const struct gpu_set *granted)
{
	for (const struct gpu *gpu = all->gpus; gpu < all->gpus + all->count; gpu++) {
		if (is_needed(gpu, inventory, granted))
			continue;
		if (gpu->unidentified)
			return -ENODEV;
		for (unsigned i = 0; i < gpu->node_count; i++)
			if (!gpu->nodes[i].shared && !device_list_add(denied, gpu->nodes[i].device))
				return -E2BIG;
	}
	return all->overflowed ? -E2BIG : 0;
}

int gpu_list_denied(struct device_list *ret, const struct inventory *inventory, const struct gpu_set *granted,
                    bool configured)
{
	int r = deny_others(ret, inventory, inventory, granted);

	/* CUDA also counts the GPUs that no gpu_device lists. */
	if (r == 0 && configured) {
		struct inventory *discovered = pages_new(sizeof(*discovered));

		r = discovered ? inventory_load(discovered, "") : -ENOMEM;
		if (r == 0)
			r = deny_others(ret, discovered, inventory, granted);
		pages_free(discovered, sizeof(*discovered));
	}
	return r;
}

static struct gpu_set granted_of(const struct inventory *inventory, const struct gpu_set *granted,
                                 enum gpu_vendor vendor)
{
	struct gpu_set set = inventory_all(inventory, vendor);

	for (unsigned i = 0; i < inventory->count; i++)
		set.has[i] = granted->has[i] && (set.has[i] || inventory->gpus[i].vendor == vendor);
	return set;
}

static bool has_slice(const struct inventory *inventory, const struct gpu_set *gpus)
{
	gpu_set_foreach(i, gpus)
		if (inventory->gpus[i].is_slice)
			return true;
	return false;
}

/* In this and the next two, an empty value hides all of the vendor's GPUs. */
static void add_numbers(struct text *text, const char *variable, unsigned count)
{
	text_addf(text, "%s=", variable);
	for (unsigned i = 0; i < count; i++)
		text_addf(text, "%s%u", i > 0 ? "," : "", i);
	text_add(text, "\n");
}

static void add_nvidia_names(struct text *text, const char *variable, const struct inventory *inventory,
                             const struct gpu_set *gpus)
{
	unsigned count = 0;

	text_addf(text, "%s=", variable);
	gpu_set_foreach(i, gpus) {
		const struct gpu *gpu = &inventory->gpus[i];

		text_addf(text, "%s%s", count++ > 0 ? "," : "", gpu->uuid[0] ? gpu->uuid : gpu->index);
	}
	text_add(text, "\n");
}

/* ROCm has its own format for AMD's unique id. Partitions share theirs, and so are named by index. */
static void add_amd_names(struct text *text, const char *variable, const struct inventory *inventory,
                          const struct gpu_set *gpus, bool fenced)
{
	unsigned count = 0;

	text_addf(text, "%s=", variable);
	gpu_set_foreach(i, gpus) {
		const struct gpu *gpu = &inventory->gpus[i];
		const char *digits = skip_prefix(gpu->uuid, "0x");
		unsigned namesakes = 0;
		uint64_t number = 0;

		for (unsigned other = 0; other < inventory->count; other++)
			namesakes += streq(inventory->gpus[other].uuid, gpu->uuid);
		text_add(text, count++ > 0 ? "," : "");
		if (namesakes == 1 && digits && parse_digits(&digits, 16, &number) == 0)
			text_addf(text, "GPU-%016" PRIx64, number);
		else if (fenced)
			text_addf(text, "%u", count - 1);
		else
			text_add(text, gpu->index);
	}
	text_add(text, "\n");
}

/* Ray refuses ROCm's variable without HIP's, so behind the fence a job without AMD's GPUs gets neither. */
static void add_amd_variables(struct text *text, const struct inventory *inventory,
                              const struct gpu_set *gpus, bool fenced)
{
	unsigned count = gpu_set_count(gpus);

	if (count > 0 || (!fenced && inventory_has_vendor(inventory, GPU_VENDOR_AMD)))
		add_amd_names(text, ROCR_VARIABLE, inventory, gpus, fenced);
	else
		text_add(text, ROCR_VARIABLE "\n");
	/* HIP counts among those that ROCm shows, and would obey CUDA's variable without its own. */
	if (count > 0)
		add_numbers(text, HIP_VARIABLE, count);
	else
		text_add(text, HIP_VARIABLE "\n");
	text_add(text, "GPU_DEVICE_ORDINAL\n");
}

void gpu_add_job_environment(struct text *text, const struct inventory *inventory,
                             const struct gpu_set *granted, bool fenced)
{
	const struct gpu_set nvidia = granted_of(inventory, granted, GPU_VENDOR_NVIDIA);
	const struct gpu_set amd = granted_of(inventory, granted, GPU_VENDOR_AMD);

	text_add(text, ASSIGNED_VARIABLE "=");
	text_add_gpu_ids(text, inventory, granted, ",");
	/* By default CUDA counts from the fastest GPU, which matters where there is no UUID. */
	text_add(text, "\nCUDA_DEVICE_ORDER=PCI_BUS_ID\n");
	/* Ray refuses a value that differs from HIP's, even an empty one. */
	if (gpu_set_count(&nvidia) == 0 && (fenced || !inventory_has_vendor(inventory, GPU_VENDOR_NVIDIA)))
		add_numbers(text, CUDA_VARIABLE, gpu_set_count(&amd));
	else if (fenced && !has_slice(inventory, &nvidia))
		add_numbers(text, CUDA_VARIABLE, gpu_set_count(&nvidia));
	else
		add_nvidia_names(text, CUDA_VARIABLE, inventory, &nvidia);
	/* An engine reads this one, from outside the fence. */
	add_nvidia_names(text, NVIDIA_VARIABLE, inventory, &nvidia);
	add_amd_variables(text, inventory, &amd, fenced);
}
