/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/inject.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "format/oci.h"
#include "gpu/devices/discover.h"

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

/* ROCm has its own format for AMD's unique id. Partitions share theirs, and so are named by index. */
static void add_amd_name(struct text *text, const struct inventory *inventory, const struct gpu *gpu)
{
	const char *digits = skip_prefix(gpu->uuid, "0x");
	unsigned namesakes = 0;
	uint64_t number = 0;

	for (unsigned i = 0; i < inventory->count; i++)
		namesakes += streq(inventory->gpus[i].uuid, gpu->uuid);
	if (namesakes == 1 && digits && parse_digits(&digits, 16, &number) == 0)
		text_addf(text, "GPU-%016" PRIx64, number);
	else
		text_add(text, gpu->index);
}

/* Returns how many it names. With none the value is empty, which hides all of the vendor's GPUs. */
static unsigned add_job_variable(struct text *text, const char *variable, const struct inventory *inventory,
                                 const struct gpu_set *granted, enum gpu_vendor vendor)
{
	const struct gpu_set vendors = inventory_all(inventory, vendor);
	unsigned count = 0;

	text_addf(text, "%s=", variable);
	gpu_set_foreach(i, granted) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->vendor != vendor && !vendors.has[i])
			continue;
		text_add(text, count++ > 0 ? "," : "");
		if (vendor == GPU_VENDOR_AMD)
			add_amd_name(text, inventory, gpu);
		else
			text_add(text, gpu->uuid[0] ? gpu->uuid : gpu->index);
	}
	text_add(text, "\n");
	return count;
}

void gpu_add_job_environment(struct text *text, const struct inventory *inventory,
                             const struct gpu_set *granted)
{
	unsigned amd_count = 0;

	text_add(text, ASSIGNED_VARIABLE "=");
	text_add_gpu_ids(text, inventory, granted, ",");
	/* By default CUDA counts from the fastest GPU, which matters where there is no UUID. */
	text_add(text, "\nCUDA_DEVICE_ORDER=PCI_BUS_ID\n");
	add_job_variable(text, "CUDA_VISIBLE_DEVICES", inventory, granted, GPU_VENDOR_NVIDIA);
	add_job_variable(text, NVIDIA_VARIABLE, inventory, granted, GPU_VENDOR_NVIDIA);
	if (inventory_has_vendor(inventory, GPU_VENDOR_AMD))
		amd_count =
			add_job_variable(text, "ROCR_VISIBLE_DEVICES", inventory, granted, GPU_VENDOR_AMD);
	/* HIP counts among those that ROCm shows, and would obey CUDA's variable without its own. */
	text_add(text, "GPU_DEVICE_ORDINAL\nHIP_VISIBLE_DEVICES");
	for (unsigned i = 0; i < amd_count; i++)
		text_addf(text, "%c%u", i == 0 ? '=' : ',', i);
	text_add(text, "\n");
}
