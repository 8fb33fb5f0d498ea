/* SPDX-License-Identifier: Apache-2.0 */
/* An OCI spec or state, through all that admission reads from it and writes into it. */
#include <signal.h>
#include <sys/sysmacros.h>

#include "config/config_file.h"
#include "config/container_settings.h"
#include "format/oci.h"
#include "fuzz.h"
#include "gpu/inject.h"
#include "sys/log.h"

static struct settings settings;
static struct inventory inventory;

static void check_warning(const char *message)
{
	require(is_printable(message));
}

static void add_gpu(const char *id, enum gpu_vendor vendor, const char *path, dev_t device)
{
	struct gpu *gpu = inventory_add(&inventory, id);

	gpu->vendor = vendor;
	FORMAT(gpu->index, "%u", minor(device) % 2);
	FORMAT(gpu->uuid, "GPU-%u", inventory.count);
	gpu_add_node(gpu, path, device, false);
}

static void set_up(void)
{
	char file[] =
		"container_settings = oom_policy stop_grace stuck_timeout thrash_timeout gpu_wait gpu_mode "
		"oom_signal oom_reserve oom_signal_to gpus gpu_exempt stuck_action\n";

	settings_parse(&settings, file, strlen(file), "quietus.conf");
	require(!settings.broken);
	add_gpu("gpu0", GPU_VENDOR_NVIDIA, "/dev/nvidia0", makedev(195, 0));
	add_gpu("gpu1", GPU_VENDOR_NVIDIA, "/dev/nvidia1", makedev(195, 1));
	add_gpu("gpu2", GPU_VENDOR_AMD, "/dev/dri/renderD128", makedev(226, 128));
	log_divert_warnings(check_warning);
}

static void read_spec(const struct json *spec)
{
	static struct container_settings choices;
	char name[128], pod[320];
	struct spec_requests requests;
	struct gpu_set gpus;
	struct error error;

	oci_names(spec, name, sizeof(name), pod, sizeof(pod));
	require(is_terminated(name) && is_terminated(pod));
	require(oci_stop_signal(spec) > 0 && oci_stop_signal(spec) < NSIG);
	oci_has_own_pid_namespace(spec);
	oci_uses_systemd_cgroup(spec);
	oci_root_id(spec, "uidMappings");
	if (settings_for_container(&settings, spec, &choices, &error) < 0)
		require(is_printable(error.text));
	require(choices.run.stop_grace_ms <= 10 * MINUTE_MS && choices.gpu.wait_ms <= 10 * MINUTE_MS);
	require(choices.run.stuck_timeout_ms >= SECOND_MS && choices.run.mode == MODE_ENFORCE);

	spec_requests_find(spec, "/usr/bin/" NVIDIA_RUNTIME, &requests);
	spec_requests_docker_count(&requests);
	gpus = spec_requests_by_device(&requests, &inventory);
	if (spec_requests_by_name(&requests, &inventory, &gpus, &error) < 0)
		require(is_printable(error.text));
}

static const char *add_hooks(struct json *spec, size_t *length)
{
	const char *text;

	oci_remove_own_hooks(spec);
	oci_add_own_hooks(spec, "/run/\"runc\"");
	text = json_print(spec, NULL);
	require(text != NULL);
	*length = strlen(text);
	return text;
}

/* What is written must be a valid spec, and a second integration must find nothing to change in it. */
static void rewrite_spec(struct arena *arena, struct json *spec)
{
	const struct gpu_set gpus = inventory_all(&inventory, GPU_VENDOR_NONE);
	struct json *again = NULL;
	size_t length = 0;
	const char *text;

	gpu_eject(spec, &inventory);
	gpu_inject(spec, &inventory, &gpus, (struct gpu_tools){ .vendor_runtime = true });
	text = add_hooks(spec, &length);
	require(json_parse(arena, text, length, "the rewritten spec", &again, NULL) == 0);
	require(oci_spec_check(again, "the rewritten spec", NULL) == 0);
	require(streq(oci_annotation(again, ASSIGNED_ANNOTATION) ?: "", "gpu0,gpu1,gpu2"));
	require(strstr(text, HOOK_PATH));
	text = add_hooks(again, &length);
	require(json_parse(arena, text, length, "the rewritten spec", &again, NULL) == 0);
	require(streq(text, add_hooks(again, &length)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *json = NULL;
	struct oci_state state;
	struct error error;

	if (inventory.count == 0)
		set_up();
	if (json_parse(&arena, (const char *)data, size, "config.json", &json, &error) < 0 ||
	    oci_spec_check(json, "config.json", &error) < 0) {
		require(is_printable(error.text));
	} else {
		read_spec(json);
		rewrite_spec(&arena, json);
	}
	if (json && oci_state_parse(json, &state, &error) == 0)
		require(id_is_valid(state.id) && state.pid >= 0);
	return 0;
}
