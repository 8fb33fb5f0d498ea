/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/requests.h"

#include <strings.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "engine/container.h"
#include "format/oci.h"
#include "format/toml.h"
#include "sys/file.h"

dev_t oci_device_number(const struct json *entry)
{
	const char *type = json_string_or(json_get(entry, "type"), "a");
	int64_t major = -1, minor = -1;

	json_integer(json_get(entry, "major"), &major);
	/* Go leaves a zero out of a node. In a rule, a number that is left out means any. */
	if (json_integer(json_get(entry, "minor"), &minor) < 0 && json_get(entry, "path"))
		minor = 0;
	if (!strchr("acu", type[0]) || major < 0 || major > UINT32_MAX || minor < 0 || minor > UINT32_MAX)
		return 0;
	return makedev((unsigned)major, (unsigned)minor);
}

static bool rule_is_for_everything(const struct json *rule)
{
	const char *type = json_get_string(rule, "type");
	int64_t major = -1;

	json_integer(json_get(rule, "major"), &major);
	return (!type[0] || streq(type, "a")) && major < 0;
}

static bool rule_allows_use(const struct json *rule)
{
	return json_is_true(json_get(rule, "allow")) &&
	       strpbrk(json_string_or(json_get(rule, "access"), "rw"), "rw");
}

/* Engines allow these to every container: null, zero, full, the random ones, ttys, tun and fuse. */
static bool is_standard_device(dev_t device)
{
	return major(device) == 1 || major(device) == 5 || device == makedev(10, 200) ||
	       device == makedev(10, 229);
}

/* The device that a rule opens up, with or without a node for it in the spec; else 0. */
static dev_t device_of_rule(const struct json *rule)
{
	dev_t device = rule_allows_use(rule) ? oci_device_number(rule) : 0;

	return is_standard_device(device) ? 0 : device;
}

static void find_devices(struct spec_requests *requests)
{
	json_foreach(rule, json_path(requests->spec, "linux.resources.devices")) {
		if (rule_is_for_everything(rule))
			requests->privileged = rule_allows_use(rule);
		requests->has_devices |= device_of_rule(rule) != 0;
	}
	requests->has_devices |=
		!requests->privileged && json_first(json_path(requests->spec, "linux.devices"));
}

static void append(const struct json *spec, const char **list, const char *names)
{
	if (names)
		*list = *list ? arena_format(spec->arena, "%s,%s", *list, names) ?: "all" : names;
}

static bool runs_program(const struct json *hook, const char *prefix)
{
	return skip_prefix(base_name(json_get_string(hook, "path")), prefix) ||
	       skip_prefix(base_name(json_string_or(json_first(json_get(hook, "args")), "")), prefix);
}

/* The toolkit's default is "utility,compute". */
static bool wants_only_utility(const struct json *spec)
{
	const char *cursor = oci_env(spec, "NVIDIA_DRIVER_CAPABILITIES") ?: "";
	char capability[16];
	bool any = false;

	for (; next_word(&cursor, ", ", capability, sizeof(capability)); any = true)
		if (!streq(capability, "utility"))
			return false;
	return any;
}

static bool cli_wants_only_utility(const struct json *hook)
{
	bool utility = false;

	json_foreach(argument, json_get(hook, "args")) {
		const char *word = json_string_or(argument, "");

		if (has_word("--compute --graphics --video --display --ngx -c -g -v -D", " ", word))
			return false;
		utility |= streq(word, "--utility");
	}
	return utility;
}

/* `ctr --gpus` has a hook run "nvidia-container-cli ... --device=0". */
static void find_cli_names(struct spec_requests *requests, const struct json *hook)
{
	bool in_cli = runs_program(hook, "nvidia-container-cli");

	if (cli_wants_only_utility(hook))
		return;
	json_foreach(argument, json_get(hook, "args")) {
		const char *word = json_string_or(argument, "");

		in_cli |= streq(base_name(word), "nvidia-container-cli");
		if (in_cli && (streq(word, "--device") || streq(word, "-d")))
			append(requests->spec, &requests->nvidia_cli_names, json_string(argument->next));
		else if (in_cli)
			append(requests->spec, &requests->nvidia_cli_names, skip_prefix(word, "--device="));
	}
}

/* NULL, for the defaults, if it is missing or broken. NVIDIA's tools start no container with a broken one. */
static const struct json *load_nvidia_config(struct arena *arena)
{
	struct toml config = {};
	char *text = NULL;

	if (file_load_at(arena, AT_FDCWD, NVIDIA_CONFIG_PATH, MIB, &text, NULL) == 0)
		toml_parse(arena, text, NVIDIA_CONFIG_PATH, &config, NULL);
	return config.root;
}

static const char *names_in_annotations(const struct json *spec)
{
	const char *names = NULL;

	json_foreach(annotation, json_get(spec, "annotations"))
		if (annotation->key && skip_prefix(annotation->key, "cdi.k8s.io/"))
			append(spec, &names, json_string(annotation));
	return names;
}

static const char *names_in_mounts(const struct json *spec)
{
	const char *names = NULL;

	json_foreach(mount, json_get(spec, "mounts")) {
		const char *name = skip_prefix(json_get_string(mount, "destination"), NVIDIA_MOUNTS_PATH);

		if (name && !skip_prefix(name, "imex/") &&
		    streq(json_get_string(mount, "source"), "/dev/null"))
			append(spec, &names, skip_prefix(name, "cdi/") ? base_name(name) : name);
	}
	return names;
}

static const char *names_in_variables(const struct json *spec, const char *swarm_variables)
{
	const char *names = NULL;
	char variable[GPU_NAME_SIZE];

	while (next_word(&swarm_variables, ",", variable, sizeof(variable)))
		append(spec, &names, oci_env(spec, variable));
	names = names ?: oci_env(spec, NVIDIA_VARIABLE);
	/* To NVIDIA's tools, an image from before that variable asks for everything. */
	if (!names && oci_env(spec, "CUDA_VERSION") && !oci_env(spec, "NVIDIA_REQUIRE_CUDA"))
		return "all";
	return names;
}

/* "void" anywhere wins, and otherwise the first "all" or "none". */
static const char *apply_nvidia_keywords(const char *names)
{
	const char *keyword = NULL;
	char name[GPU_NAME_SIZE];
	bool any = false;

	for (const char *cursor = names ?: ""; next_word(&cursor, ", \t", name, sizeof(name)); any = true) {
		if (streq(name, "void"))
			return NULL;
		if (!keyword && (strcasecmp(name, "all") == 0 || streq(name, "none")))
			keyword = streq(name, "none") ? "" : "all";
	}
	if (keyword)
		return keyword[0] ? keyword : NULL;
	return any ? names : NULL;
}

static bool reads_mounts(const struct json *config)
{
	return json_is_true(json_get(config, "accept-nvidia-visible-devices-as-volume-mounts"));
}

static bool reads_variables(const struct json *config, const struct json *spec)
{
	const struct json *unprivileged =
		json_get(config, "accept-nvidia-visible-devices-envvar-when-unprivileged");

	return !unprivileged || json_is_true(unprivileged) ||
	       json_find_string(json_path(spec, "process.capabilities.bounding"), "CAP_SYS_ADMIN");
}

enum nvidia_input spec_nvidia_input(const struct json *spec)
{
	const struct json *config = load_nvidia_config(spec->arena);

	if (reads_variables(config, spec))
		return NVIDIA_READS_VARIABLE;
	return reads_mounts(config) ? NVIDIA_READS_MOUNTS : NVIDIA_READS_NOTHING;
}

/* In the order of precedence that NVIDIA's toolkit has, and under its config file. */
static const char *find_nvidia_names(const struct json *spec, bool by_runtime)
{
	const struct json *config = load_nvidia_config(spec->arena);
	const char *names = NULL, *mode = json_string_or(json_path(config, NVIDIA_RUNTIME ".mode"), "auto");

	/* The runtime's automatic mode turns to CDI when an annotation asks for it. The hook reads none. */
	if (streq(mode, "cdi") || (by_runtime && streq(mode, "auto")))
		names = names_in_annotations(spec);
	if (!names && reads_mounts(config))
		names = names_in_mounts(spec);
	if (!names && reads_variables(config, spec))
		names = names_in_variables(spec, json_get_string(config, "swarm-resource"));
	return apply_nvidia_keywords(names);
}

static const char *find_amd_names(const struct json *spec)
{
	const char *names = oci_env(spec, AMD_VARIABLE);

	json_foreach(entry, json_path(spec, "process.env")) {
		const char *rest = skip_prefix(json_string_or(entry, ""), "DOCKER_RESOURCE_");

		if (rest && strchr(rest, '='))
			append(spec, &names, strchr(rest, '=') + 1);
	}
	return apply_nvidia_keywords(names);
}

/* No CDI name reaches the spec, but NVIDIA's files add the same to every container. */
static bool has_nvidia_cdi_edits(const struct json *spec)
{
	json_foreach(hook, json_path(spec, "hooks.createContainer"))
		if (runs_program(hook, "nvidia-cdi-hook") || runs_program(hook, "nvidia-ctk"))
			return true;
	return streq(oci_env(spec, NVIDIA_VARIABLE) ?: "", "void");
}

void spec_requests_find(const struct json *spec, const char *runtime, struct spec_requests *ret)
{
	static const char stages[][24] = { "hooks.prestart", "hooks.createRuntime" };
	const char *program = base_name(runtime ?: "");
	bool nvidia_acts = skip_prefix(program, NVIDIA_RUNTIME), amd_acts = skip_prefix(program, AMD_RUNTIME);

	*ret = (struct spec_requests){ .spec = spec };
	find_devices(ret);
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++)
		json_foreach(hook, json_path(spec, stages[i])) {
			ret->has_nvidia_hook |= runs_program(hook, NVIDIA_RUNTIME "-hook") ||
			                        runs_program(hook, "nvidia-container-toolkit");
			amd_acts |= runs_program(hook, AMD_RUNTIME);
			find_cli_names(ret, hook);
		}
	ret->nvidia_cli_names = apply_nvidia_keywords(ret->nvidia_cli_names);
	ret->by_cdi = ret->has_devices && has_nvidia_cdi_edits(spec);
	ret->only_monitors = (oci_env(spec, NVIDIA_VARIABLE) || ret->by_cdi) && wants_only_utility(spec);
	if ((ret->has_nvidia_hook || nvidia_acts) && !ret->only_monitors)
		ret->nvidia_names = find_nvidia_names(spec, nvidia_acts);
	/* Without Docker's hook, "all" is the image's, and a privileged container has them anyway. */
	if (ret->privileged && !ret->has_nvidia_hook && streq(ret->nvidia_names ?: "", "all"))
		ret->nvidia_names = NULL;
	if (amd_acts)
		ret->amd_names = find_amd_names(spec);
}

/* "Capabilities" has alternatives, each a list such as ["gpu", "utility"]. */
static bool docker_wants_only_utility(const struct json *request)
{
	bool any = false;

	json_foreach(alternative, json_get(request, "Capabilities")) {
		json_foreach(capability, alternative)
			if (!has_word("gpu nvidia utility", " ", json_string_or(capability, "")))
				return false;
		if (!json_find_string(alternative, "utility"))
			return false;
		any = true;
	}
	return any;
}

void spec_requests_add_dockers(struct spec_requests *requests, const char *directory)
{
	bool asks = false, only_utility = true;

	if (!directory[0] || !requests->has_devices || requests->has_nvidia_hook)
		return;
	json_foreach(request,
	             json_get(docker_load_host_config(requests->spec->arena, directory), "DeviceRequests")) {
		/* The others are from --device, with the CDI name of any kind of device. */
		asks |= !streq(json_get_string(request, "Driver"), "cdi");
		only_utility &= docker_wants_only_utility(request);
	}
	requests->by_cdi |= asks;
	requests->only_monitors |= asks && only_utility;
}

enum gpu_vendor spec_image_vendor(const struct json *spec)
{
	bool cuda = oci_env(spec, "CUDA_VERSION") || oci_env(spec, "NVIDIA_REQUIRE_CUDA");
	bool rocm = oci_env(spec, "ROCM_PATH") || oci_env(spec, "ROCM_VERSION") ||
	            oci_env(spec, "PYTORCH_ROCM_ARCH");

	if (cuda == rocm)
		return GPU_VENDOR_NONE;
	return cuda ? GPU_VENDOR_NVIDIA : GPU_VENDOR_AMD;
}

bool spec_mounts_libcuda(const struct json *spec)
{
	json_foreach(mount, json_get(spec, "mounts"))
		if (skip_prefix(base_name(json_get_string(mount, "source")), "libcuda.so"))
			return true;
	return false;
}

unsigned spec_requests_docker_count(const struct spec_requests *requests)
{
	const char *cursor = requests->nvidia_names;
	uint64_t count = 0, index = 0;

	if (!requests->has_nvidia_hook || requests->privileged || !cursor ||
	    cursor != oci_env(requests->spec, NVIDIA_VARIABLE) || requests->nvidia_cli_names ||
	    requests->amd_names)
		return 0;
	while (parse_digits(&cursor, 10, &index) == 0 && index == count++) {
		if (!*cursor)
			return (unsigned)count;
		if (*cursor++ != ',')
			break;
	}
	return 0;
}

static void add_device(const struct inventory *inventory, dev_t device, struct gpu_set *set)
{
	int gpu = device ? inventory_find_device(inventory, device) : -ENOENT;

	if (gpu >= 0)
		set->has[gpu] = true;
}

/* Without /dev/kfd, an integrated GPU only draws and transcodes, which it does for many at once. */
static bool needs_lease(const struct spec_requests *requests, const struct gpu *gpu)
{
	if (gpu->integrated)
		return json_find(json_path(requests->spec, "linux.devices"), "path", KFD_NODE_PATH);
	return gpu->vendor != GPU_VENDOR_NVIDIA || !requests->only_monitors;
}

struct gpu_set spec_requests_by_device(const struct spec_requests *requests,
                                       const struct inventory *inventory)
{
	struct gpu_set set = { 0 };

	json_foreach(rule, json_path(requests->spec, "linux.resources.devices")) {
		if (rule_is_for_everything(rule))
			set = (struct gpu_set){ 0 };
		add_device(inventory, device_of_rule(rule), &set);
	}
	/* A privileged container has every node. What it named, as through CDI, has a rule too. */
	json_foreach(node, requests->privileged ? NULL : json_path(requests->spec, "linux.devices"))
		add_device(inventory, oci_device_number(node), &set);
	/* A slice comes with the node of its whole GPU. */
	gpu_set_foreach(i, &set) {
		int whole = inventory_find_address(inventory, inventory->gpus[i].address);

		if (inventory->gpus[i].is_slice && whole >= 0)
			set.has[whole] = false;
		set.has[i] = needs_lease(requests, &inventory->gpus[i]);
	}
	return set;
}

int spec_requests_check_nodes(const struct spec_requests *requests, const struct inventory *inventory,
                              struct error *error)
{
	json_foreach(node, requests->only_monitors ? NULL : json_path(requests->spec, "linux.devices")) {
		dev_t device = oci_device_number(node);

		if (major(device) != NVIDIA_MAJOR || minor(device) > NVIDIA_GPU_MINOR_MAX ||
		    inventory_find_device(inventory, device) >= 0)
			continue;
		for (unsigned i = 0; i < inventory->count; i++)
			if (inventory->gpus[i].unidentified)
				return fail(error, -EIO,
				            "device %u:%u may be GPU %s, whose driver does not answer",
				            major(device), minor(device), inventory->gpus[i].id);
	}
	return 0;
}

/* From the names that the vendors' tools take to positions in the inventory. */

static int add_name(const struct inventory *inventory, const char *name, enum gpu_vendor vendor,
                    struct gpu_set *set, struct error *error)
{
	struct gpu_set all = inventory_all(inventory, vendor);
	int gpu = inventory_resolve(inventory, name, vendor, error);

	if (gpu >= 0)
		set->has[gpu] = true;
	if (gpu >= 0 || strcasecmp(name, "all") != 0)
		return MIN(gpu, 0);
	gpu_set_foreach(i, &all)
		set->has[i] = true;
	return 0;
}

/* AMD's runtime also takes a range of indexes, and a unique id that several partitions share. */
static int add_amd_name(const struct inventory *inventory, const char *name, struct gpu_set *set,
                        struct error *error)
{
	const char *cursor = name;
	uint64_t first = 0, last = 0;
	char index[24];
	int r = 0;

	if (parse_digits(&cursor, 10, &first) == 0 && *cursor == '-' && parse_u64(cursor + 1, &last) == 0) {
		for (; r == 0 && first <= last; first++) {
			FORMAT(index, "%u", (unsigned)MIN(first, GPUS_MAX));
			r = add_name(inventory, index, GPU_VENDOR_AMD, set, error);
		}
		return r;
	}
	r = add_name(inventory, name, GPU_VENDOR_AMD, set, error);
	if (r != -ENOTUNIQ)
		return r;
	for (unsigned i = 0; i < inventory->count; i++)
		if (gpu_has_uuid(&inventory->gpus[i], name))
			set->has[i] = true;
	return 0;
}

static int add_names(const struct inventory *inventory, const char *names, enum gpu_vendor vendor,
                     const char *place, struct gpu_set *set, struct error *error)
{
	char word[GPU_NAME_SIZE];
	struct error cause;
	int result = 0;

	/* On WSL 2 and Jetson the vendor's tools reach a GPU that quietus cannot see. They will judge. */
	if (!inventory_has_vendor(inventory, vendor))
		return 0;
	while (names && next_word(&names, ", \t", word, sizeof(word))) {
		/* A CDI name is VENDOR/CLASS=NAME. Other classes, such as IMEX channels, are no GPUs. */
		const char *equals = strchr(word, '='), *name = equals ? equals + 1 : word;
		int r;

		if (equals && !strstr(word, "nvidia.com/gpu=") && !skip_prefix(word, "amd.com/gpu="))
			continue;
		r = vendor == GPU_VENDOR_AMD ? add_amd_name(inventory, name, set, &cause)
		                             : add_name(inventory, name, vendor, set, &cause);
		if (r < 0 && result == 0)
			result = fail(error, r, "%s: %s", place, cause.text);
	}
	return result;
}

int spec_requests_by_name(const struct spec_requests *requests, const struct inventory *inventory,
                          struct gpu_set *set, struct error *error)
{
	int amd = add_names(inventory, requests->amd_names, GPU_VENDOR_AMD, AMD_VARIABLE, set, error);
	int cli = add_names(inventory, requests->nvidia_cli_names, GPU_VENDOR_NVIDIA, "--gpus", set, error);

	return add_names(inventory, requests->nvidia_names, GPU_VENDOR_NVIDIA, NVIDIA_VARIABLE, set, error) ?: cli ?: amd;
}
