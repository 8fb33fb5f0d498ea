/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu_rig.h"

#include "format/oci.h"
#include "sys/file.h"

#define ENV(variables) "'process':{'env':[" variables "]}"
#define NVD(value) "'NVIDIA_VISIBLE_DEVICES=" value "'"
#define HOOK "'hooks':{'prestart':[{'path':'/usr/bin/nvidia-container-runtime-hook'}]}"
#define DOCKER_GPUS(value) "{" HOOK "," ENV(NVD(value)) "}"
#define NODE(major, minor) "{'path':'/dev/x','type':'c','major':" #major ",'minor':" #minor "}"
#define NODES(nodes) "'linux':{'devices':[" nodes "]}"
#define RULES(rules) "'linux':{'resources':{'devices':[" rules "]}}"
#define ALLOW(rest) "{'allow':true,'access':'rwm'" rest "}"
#define ALL GPU0 "," GPU1 "," GPU2 "," GPU3
#define NVIDIA "/usr/bin/nvidia-container-runtime"
#define AMD "/usr/bin/amd-container-runtime"
#define LEGACY "[nvidia-container-runtime]\nmode = \"legacy\"\n"
#define TOML "/etc/nvidia-container-runtime/config.toml"

static void expect_claim(const char *runtime, const char *spec, const char *gpus)
{
	rig.admission.runtime = runtime;
	if (rig_admit("first", spec) < 0 || !streq(rig.record->gpus, gpus))
		fail_msg("%s claimed \"%s\", not \"%s\" %s", spec, rig.record->gpus, gpus, rig.error.text);
	if (gpus[0]) {
		struct run first = rig.record->run;

		assert_refused(rig_admit("second", spec), "in use by first");
		gpu_release(&rig.store, &first);
	}
}

static void nodes_and_rules_claim_by_number(void **state)
{
	rig_open("nvidia mig amd");
	expect_claim(NULL, "{" NODES(NODE(195, 0) "," NODE(195, 255)) "}", GPU2);
	expect_claim(NULL, "{" NODES("{'path':'/dev/nvidia0','type':'c','major':195}") "}", GPU2);
	expect_claim(NULL, "{" NODES(NODE(226, 129) "," NODE(226, 128)) "}", "0000:83:00.0");
	expect_claim(NULL, "{" NODES(NODE(195, 2)) "," ENV(NVD("void")) "}", GPU0);
	expect_claim(NULL, "{" NODES("{'path':'/dev/x','type':'b','major':195,'minor':0}") "}", "");
	expect_claim(NULL, "{" NODES(NODE(195, 3) "," NODE(508, 426) "," NODE(508, 428)) "}",
	             GPU1 "-gi2-ci1");
	expect_claim(NULL, "{" NODES(NODE(195, 3) "," NODE(508, 426)) "}", GPU1);
	expect_claim(NULL, "{" RULES(ALLOW(",'type':'c','major':195,'minor':1")) "}", GPU3);
	expect_claim(NULL, "{" RULES(ALLOW(",'type':'c','major':195,'minor':1") ",{'allow':false}") "}", "");
	expect_claim(NULL, "{" RULES("{'allow':true,'access':'m','type':'c','major':195,'minor':1}") "}", "");
}

static void blanket_access_claims_nothing(void **state)
{
	rig_open("nvidia");
	expect_claim(NULL, "{" RULES(ALLOW(",'type':'c','major':195")) "}", "");
	expect_claim(NULL, "{" RULES(ALLOW(",'type':'c','major':195,'minor':-1")) "}", "");
	expect_claim(NULL, "{'linux':{'devices':[" NODE(195, 0) "],'resources':{'devices':[" ALLOW("") "]}}}",
	             "");
	rig.options.exempt = true;
	expect_claim(NULL, DOCKER_GPUS("all"), "");
}

#define PRIVILEGED(rules)                                                                                    \
	"'linux':{'devices':[" NODE(195, 0) "," NODE(195, 1) "],'resources':{'devices':[" ALLOW("") rules    \
		"]}}"

static void a_privileged_container_claims_what_it_names(void **state)
{
	rig_open("nvidia");
	expect_claim(NULL, "{" PRIVILEGED("") "," HOOK "," ENV(NVD("0")) "}", GPU0);
	expect_claim(NULL, "{" PRIVILEGED("") "," HOOK "," ENV(NVD("all")) "}", ALL);
	expect_claim(NULL, "{" PRIVILEGED("," ALLOW(",'type':'c','major':195,'minor':1")) "}", GPU3);
	expect_claim(NVIDIA, "{" PRIVILEGED("") "," ENV(NVD("1")) "}", GPU1);
	expect_claim(NVIDIA, "{" PRIVILEGED("") "," ENV(NVD("all")) "}", "");
}

#define SANDBOX "'annotations':{'io.kubernetes.cri.container-type':'sandbox'}"

static void a_sandbox_claims_what_it_is_granted_and_never_shares_it(void **state)
{
	rig_open("nvidia");
	rig.options.conflict = GPU_CONFLICT_REPORT;
	expect_claim(NULL, "{" NODES(NODE(195, 0)) "," SANDBOX "}", GPU2);
	COPY(rig.options.gpus, "1");
	expect_claim(NULL, "{" SANDBOX "}", "");
}

static void what_the_runtime_adds_is_claimed_too(void **state)
{
	rig_open("nvidia mig");
	assert_int_equal(rig_admit("job", DOCKER_GPUS("0,1:0")), 2);
	assert_int_equal(rig_admit("other", DOCKER_GPUS("3")), 1);
	rig.admission.edits_spec = false;
	assert_int_equal(rig_admit("job", "{" NODES(NODE(195, 2) "," NODE(195, 3) "," NODE(195, 0)) "}"), 3);
	assert_contains(rig_status(GPU2)->reason, "in use by job");
	assert_int_equal(rig_status(GPU1 "-gi2-ci0")->state, GPU_FREE);
	assert_refused(rig_admit("job", "{" NODES(NODE(195, 1)) "}"), "in use by other");
	assert_int_equal(rig_status(GPU0)->state, GPU_FREE);
}

static void a_variable_claims_only_if_something_acts_on_it(void **state)
{
	rig_open("nvidia");
	expect_claim("/usr/bin/runc", "{" ENV(NVD("all")) "}", "");
	expect_claim("/usr/bin/runc", "{" ENV("'AMD_VISIBLE_DEVICES=all'") "}", "");
	expect_claim(NVIDIA, "{" ENV(NVD("all")) "}", ALL);
	expect_claim(NULL, DOCKER_GPUS("all"), ALL);
}

static void the_variable_is_read_as_nvidia_reads_it(void **state)
{
	rig_open("nvidia mig");
	expect_claim(NULL, DOCKER_GPUS("0, 2"), GPU0 "," GPU2);
	expect_claim(NULL, DOCKER_GPUS(UUID0), GPU0);
	expect_claim(NULL, DOCKER_GPUS("1:0,1:2"), GPU1 "-gi1-ci0," GPU1 "-gi2-ci1");
	expect_claim(NULL, DOCKER_GPUS("nvidia.com/gpu=3,nvidia.com/imex-channel=0"), GPU3);
	expect_claim(NULL, DOCKER_GPUS("nvidia.com/gpu=all"), ALL);
	expect_claim(NULL, DOCKER_GPUS("0,ALL,none"), ALL);
	expect_claim(NULL, DOCKER_GPUS("0,none,all"), "");
	expect_claim(NULL, DOCKER_GPUS("all,void"), "");
	expect_claim(NULL, DOCKER_GPUS(""), "");
	expect_claim(NULL, "{" HOOK "," ENV(NVD("all") "," NVD("2")) "}", GPU2);
	expect_claim(NULL, "{" HOOK "," ENV("'CUDA_VERSION=8'") "}", ALL);
	expect_claim(NULL, "{" HOOK "," ENV("'CUDA_VERSION=12','NVIDIA_REQUIRE_CUDA=x'") "}", "");
	assert_refused(rig_admit("x", DOCKER_GPUS("0,7")),
	               "NVIDIA_VISIBLE_DEVICES: unknown GPU '7'; this host has");
	assert_int_equal(rig_status(GPU0)->state, GPU_FREE);
	assert_refused(rig_admit("x", DOCKER_GPUS(EXCLUDED)), "the driver excludes it");
}

static void the_config_of_nvidias_toolkit_is_followed(void **state)
{
	const char *spec = "{" ENV(
		NVD("0") ",'DOCKER_RESOURCE_GPU=1'") ",'annotations':{'cdi.k8s.io/x':"
						     "'nvidia.com/gpu=3'},'mounts':[{'source':'/dev/null',"
						     "'destination':'/var/run/nvidia-container-devices/2'}]}";

	rig_open("nvidia");
	expect_claim(NVIDIA, spec, GPU3);
	rig_write(TOML, "#swarm-resource = \"DOCKER_RESOURCE_GPU\"\n" LEGACY);
	expect_claim(NVIDIA, spec, GPU0);
	rig_write(TOML, "swarm-resource = \"DOCKER_RESOURCE_GPU\"\n" LEGACY);
	expect_claim(NVIDIA, spec, GPU1);
	rig_write(TOML, "accept-nvidia-visible-devices-as-volume-mounts = true\n" LEGACY);
	expect_claim(NVIDIA, spec, GPU2);
	rig_write(TOML, "[nvidia-container-runtime]\n  mode = \"cdi\"\n");
	expect_claim(NVIDIA, spec, GPU3);
	rig_write(TOML, "accept-nvidia-visible-devices-envvar-when-unprivileged=false\n" LEGACY);
	expect_claim(NVIDIA, spec, "");
}

static void the_hook_of_ctr_claims_its_arguments(void **state)
{
	rig_open("nvidia");
	expect_claim(
		NULL,
		"{" ENV(NVD(
			"all")) ",'hooks':{'prestart':[{'path':'/usr/bin/containerd','args':['containerd',"
				"'oci-hook','--','/usr/bin/"
				"nvidia-container-cli','configure','--device=0,3','--compute']}]}}",
		GPU0 "," GPU3);
	expect_claim(NULL, "{'hooks':{'prestart':[{'path':'/bin/other','args':['other','--device=0']}]}}",
	             "");
}

static void amds_runtime_claims_its_variables(void **state)
{
	rig_open("nvidia amd");
	expect_claim(AMD, "{" ENV("'AMD_VISIBLE_DEVICES=0-1'") "}", "0000:83:00.0,0000:c6:00.0");
	expect_claim(AMD, "{" ENV("'DOCKER_RESOURCE_AMD=0x2b2b2b2b2b2b2b2b'") "}",
	             "0000:c6:00.0,0000:c6:00.0-render131");
	expect_claim(AMD, "{" ENV("'AMD_VISIBLE_DEVICES=all'") "}",
	             "0000:83:00.0,0000:c6:00.0,0000:c6:00.0-render131");
	assert_refused(rig_admit("x", "{" ENV("'AMD_VISIBLE_DEVICES=0-99999999999'") "}"), "unknown GPU '3'");
}

static unsigned length_of(const char *path)
{
	unsigned length = 0;

	json_foreach(item, json_path(rig.admission.spec, path))
		length++;
	return length;
}

static void a_pick_is_injected_and_can_be_made_again(void **state)
{
	struct run first;

	rig_open("nvidia");
	COPY(rig.options.gpus, "2");
	assert_int_equal(rig_admit("job", "{" ENV(NVD("all") "," NVD("all")) "}"), 2);
	assert_string_equal(oci_env(rig.admission.spec, "NVIDIA_VISIBLE_DEVICES"), UUID0 "," UUID1);
	assert_string_equal(oci_env(rig.admission.spec, "QUIETUS_ASSIGNED_GPUS"), GPU0 "," GPU1);
	assert_int_equal(length_of("process.env"), 2);
	assert_int_equal(length_of("linux.devices"), 7);

	first = rig.record->run;
	assert_int_equal(rig_admit("job", NULL), 2);
	assert_string_equal(oci_env(rig.admission.spec, "NVIDIA_VISIBLE_DEVICES"), "2,3");
	assert_string_equal(oci_annotation(rig.admission.spec, "io.quietus.assigned-gpus"), GPU2 "," GPU3);
	assert_int_equal(length_of("linux.devices"), 5);
	assert_int_equal(length_of("linux.resources.devices"), 5);

	/* What was injected is exactly what a spec without the request would claim. */
	gpu_release(&rig.store, &first);
	rig_release();
	rig.options.gpus[0] = '\0';
	assert_int_equal(rig_admit("job", NULL), 2);
	assert_string_equal(rig.record->gpus, GPU2 "," GPU3);
}

static void dockers_count_means_any_only_where_the_host_says_so(void **state)
{
	rig_open("nvidia");
	assert_int_equal(rig_admit("first", DOCKER_GPUS("0,1")), 2);
	assert_refused(rig_admit("second", DOCKER_GPUS("0")), "in use by first");
	rig.settings.docker_count = GPU_COUNT_ANY;
	assert_refused(rig_admit("second", DOCKER_GPUS("1")), "in use by first");
	assert_refused(rig_admit("second", DOCKER_GPUS("1,0")), "in use by first");
	assert_refused(rig_admit("second", DOCKER_GPUS(UUID0)), "in use by first");
	assert_int_equal(rig_admit("second", DOCKER_GPUS("0,1")), 2);
	assert_string_equal(oci_env(rig.admission.spec, "NVIDIA_VISIBLE_DEVICES"), "2,3");
}

static void the_vendors_runtime_runs_only_what_quietus_picked(void **state)
{
	rig_open("nvidia");
	COPY(rig.settings.runtime, "/bin/true");
	assert_int_equal(rig_ask("picked", "1"), 1);
	assert_string_equal(rig.admission.chosen_runtime, "/bin/true");
	assert_int_equal(rig_admit("named", "{" NODES(NODE(195, 1)) "}"), 1);
	assert_string_equal(rig.admission.chosen_runtime, "");
	COPY(rig.settings.runtime, "/no/such/runtime");
	assert_refused(rig_ask("third", "device=2"), "gpu_runtime: cannot find /no/such/runtime");
	assert_int_equal(rig_status(GPU2)->state, GPU_FREE);
}

static void a_request_that_cannot_be_met_is_refused_at_once(void **state)
{
	rig_open("nvidia");
	rig.options.wait_ms = 10 * MINUTE_MS;
	assert_refused(rig_ask("x", "5"), "5 GPUs asked for, but this host has 4: " GPU0);
	assert_refused(rig_ask("x", "18446744073709551615"), "but this host has 4");
	assert_refused(rig_ask("x", "device=0,nine"), "gpus: unknown GPU 'nine'; this host has " GPU0);
	COPY(rig.options.gpus, "1");
	assert_refused(rig_admit("x", "{" NODES(NODE(195, 0)) "}"), "already given " GPU2);
	assert_refused(rig_admit("x", DOCKER_GPUS("all")), "already given " GPU0);
	assert_refused(rig_admit("x", "{'annotations':{'io.kubernetes.cri.container-type':'container'}}"),
	               "kubelet");
	rig.admission.edits_spec = false;
	assert_refused(rig_admit("x", "{}"), "a hook cannot add GPUs");
	rig.store.rootless = true;
	assert_refused(rig_admit("x", "{}"), "rootless");
}

static void a_broken_config_refuses_gpus_and_nothing_else(void **state)
{
	rig_open("nvidia");
	rig.context.refusal = "line 3 is bad";
	rig.mode = MODE_DEGRADED;
	assert_refused(rig_ask("x", "1"), "line 3 is bad");
	assert_refused(rig_admit("x", "{" NODES(NODE(195, 0)) "}"), "line 3 is bad");
	assert_refused(rig_admit("x", DOCKER_GPUS("9")), "line 3 is bad");
	assert_int_equal(rig_admit("x", "{" NODES(NODE(4, 64)) "}"), 0);
	assert_int_equal(rig_status(GPU0)->state, GPU_DISABLED);
}

#define APU "0000:e1:00.0"
#define KFD "{'path':'/dev/kfd','type':'c','major':240}"

static void an_integrated_gpu_is_shared_for_media_and_never_counted(void **state)
{
	rig_open("nvidia apu");
	expect_claim(NULL, "{" NODES(NODE(226, 132)) "}", "");
	expect_claim(NULL, "{" NODES(NODE(226, 132) "," KFD) "}", APU);
	assert_refused(rig_ask("x", "5"), "but this host has 4");
	assert_int_equal(rig_ask("every", "all"), 4);
	assert_refused(rig_ask("x", "1"), "0 of 4 free");
	assert_int_equal(rig_ask("named", "device=" APU), 1);
}

static void an_integrated_gpu_is_counted_where_it_is_the_only_one(void **state)
{
	rig_open("apu");
	rig_remove("/sys/bus/pci/devices/" APU "/hwmon");
	rig_write("/sys/class/kfd/kfd/topology/nodes/4/properties",
	          "location_id 57600\ndrm_render_minor 132\ngfx_target_version 110501\n");
	assert_int_equal(rig_ask("job", "1"), 1);
	assert_string_equal(rig.record->gpus, APU);
	expect_claim(NULL, "{" NODES(NODE(226, 132)) "}", "");
}

static void a_count_takes_the_vendor_that_the_image_needs(void **state)
{
	rig_open("nvidia amd");
	assert_int_equal(rig_ask("plain", "1"), 1);
	assert_string_equal(rig.record->gpus, GPU0);
	COPY(rig.options.gpus, "1");
	assert_int_equal(rig_admit("rocm", "{" ENV("'ROCM_PATH=/opt/rocm'") "}"), 1);
	assert_non_null(oci_env(rig.admission.spec, "AMD_VISIBLE_DEVICES"));
	assert_int_equal(rig_ask("rest", "3"), 3);
	COPY(rig.options.gpus, "1");
	assert_refused(rig_admit("cuda", "{" ENV("'CUDA_VERSION=12'") "}"), "0 of 4 free");
	assert_int_equal(rig_admit("any", "{}"), 1);
}

/* As on WSL 2 and Jetson. */
static void gpus_that_cannot_be_seen_are_left_to_the_toolkit(void **state)
{
	rig_open("apu");
	expect_claim(NULL, DOCKER_GPUS("0"), "");
	expect_claim(NVIDIA, "{" ENV(NVD(UUID0)) "}", "");
	rig.settings.docker_count = GPU_COUNT_ANY;
	expect_claim(NULL, DOCKER_GPUS("0"), "");
	assert_string_equal(oci_env(rig.admission.spec, "NVIDIA_VISIBLE_DEVICES"), "0");
	COPY(rig.settings.devices, "dxg /dev/zero\n");
	assert_int_equal(rig_admit("job", DOCKER_GPUS("0")), 1);
}

#define CAPABILITIES(list) "'NVIDIA_DRIVER_CAPABILITIES=" list "'"
#define CLI(flags)                                                                                           \
	"{'hooks':{'prestart':[{'path':'/bin/nvidia-container-cli','args':['--device=0'," flags "]}]}}"

static void a_monitor_with_only_the_utility_capability_claims_nothing(void **state)
{
	rig_open("nvidia");
	expect_claim(NULL, "{" HOOK "," ENV(NVD("all") "," CAPABILITIES("utility")) "}", "");
	expect_claim(NVIDIA, "{" ENV(NVD("all") "," CAPABILITIES("utility")) "}", "");
	expect_claim(NULL, "{" NODES(NODE(195, 0)) "," ENV(NVD("void") "," CAPABILITIES("utility")) "}", "");
	expect_claim(NULL, CLI("'--utility'"), "");
	expect_claim(NULL, CLI("'--utility','--compute'"), GPU0);
	expect_claim(NULL, "{" HOOK "," ENV(NVD("all") "," CAPABILITIES("utility,video")) "}", ALL);
	expect_claim(NULL, "{" HOOK "," ENV(NVD("all") "," CAPABILITIES("")) "}", ALL);
	expect_claim(NULL, "{" NODES(NODE(195, 0)) "," ENV(CAPABILITIES("utility")) "}", GPU2);
}

#define DOCKER_REQUESTS(list) "{\"DeviceRequests\":[" list "]}"
#define DOCKER_REQUEST(capabilities)                                                                         \
	"{\"Driver\":\"\",\"Count\":-1,\"Capabilities\":[[" capabilities "\"gpu\"]]}"

static void a_monitor_is_known_by_dockers_files_where_cdi_drops_its_capability(void **state)
{
	static const char spec[] =
		"{" NODES(NODE(195, 0)) "," ENV(NVD("void") "," CAPABILITIES("compute,utility")) "}";
	static const char file[] = "/docker/hostconfig.json";

	rig_open("nvidia");
	rig_write(file, DOCKER_REQUESTS(DOCKER_REQUEST("\"utility\",")));
	expect_claim(NULL, spec, "");
	rig_write(file, DOCKER_REQUESTS(DOCKER_REQUEST("\"utility\",\"compute\",")));
	expect_claim(NULL, spec, GPU2);
	rig_write(file, DOCKER_REQUESTS(DOCKER_REQUEST("\"utility\",") ",{\"Driver\":\"cdi\"}"));
	expect_claim(NULL, spec, GPU2);
	rig_write(file, DOCKER_REQUESTS(DOCKER_REQUEST("")));
	assert_int_equal(rig_admit("job", spec), 1);
	assert_refused(rig_admit("next", spec), "needs NVIDIA_DRIVER_CAPABILITIES=utility");
}

#define NO_VARIABLE "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n"

static void a_toolkit_that_ignores_its_variable_is_told_by_mounts_or_the_pick_is_refused(void **state)
{
	rig_open("nvidia");
	COPY(rig.settings.runtime, "/bin/true");
	rig_write(TOML, NO_VARIABLE);
	assert_refused(rig_ask("job", "1"), "accepts neither NVIDIA_VISIBLE_DEVICES nor volume mounts");
	assert_int_equal(rig_status(GPU0)->state, GPU_FREE);
	rig_write(TOML, NO_VARIABLE "accept-nvidia-visible-devices-as-volume-mounts = true\n");
	assert_int_equal(rig_ask("job", "1"), 1);
	COPY(rig.options.gpus, "1");
	assert_int_equal(rig_admit("job", NULL), 1);
	assert_int_equal(length_of("mounts"), 1);
	assert_string_equal(
		json_get_string(json_first(json_get(rig.admission.spec, "mounts")), "destination"),
		"/var/run/nvidia-container-devices/" UUID1);
}

static const char *link_of(const char *number)
{
	static char target[64];
	char path[128];

	FORMAT(path, "%s/dev/char/%s", rig.root, number);
	return link_read(AT_FDCWD, path, target, sizeof(target)) < 0 ? "" : target;
}

static void under_systemds_cgroup_driver_a_pick_is_linked_in_dev_char(void **state)
{
	rig_open("nvidia");
	rig_write("/dev/char/1:3", "");
	COPY(rig.options.gpus, "1");
	assert_int_equal(rig_admit("a", "{'linux':{'cgroupsPath':'/docker/a'}}"), 1);
	assert_string_equal(link_of("195:2"), "");
	assert_int_equal(rig_admit("b", "{'linux':{'cgroupsPath':'system.slice:docker:b'}}"), 1);
	assert_string_equal(link_of("195:3"), "/dev/nvidia3");
	assert_string_equal(link_of("195:255"), "/dev/nvidiactl");
	assert_string_equal(link_of("498:0"), "/dev/nvidia-uvm");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(nodes_and_rules_claim_by_number),
		RIG_TEST(blanket_access_claims_nothing),
		RIG_TEST(a_privileged_container_claims_what_it_names),
		RIG_TEST(a_sandbox_claims_what_it_is_granted_and_never_shares_it),
		RIG_TEST(what_the_runtime_adds_is_claimed_too),
		RIG_TEST(a_variable_claims_only_if_something_acts_on_it),
		RIG_TEST(the_variable_is_read_as_nvidia_reads_it),
		RIG_TEST(the_config_of_nvidias_toolkit_is_followed),
		RIG_TEST(the_hook_of_ctr_claims_its_arguments),
		RIG_TEST(amds_runtime_claims_its_variables),
		RIG_TEST(a_pick_is_injected_and_can_be_made_again),
		RIG_TEST(dockers_count_means_any_only_where_the_host_says_so),
		RIG_TEST(the_vendors_runtime_runs_only_what_quietus_picked),
		RIG_TEST(a_request_that_cannot_be_met_is_refused_at_once),
		RIG_TEST(a_broken_config_refuses_gpus_and_nothing_else),
		RIG_TEST(an_integrated_gpu_is_shared_for_media_and_never_counted),
		RIG_TEST(an_integrated_gpu_is_counted_where_it_is_the_only_one),
		RIG_TEST(a_count_takes_the_vendor_that_the_image_needs),
		RIG_TEST(gpus_that_cannot_be_seen_are_left_to_the_toolkit),
		RIG_TEST(a_monitor_with_only_the_utility_capability_claims_nothing),
		RIG_TEST(a_monitor_is_known_by_dockers_files_where_cdi_drops_its_capability),
		RIG_TEST(a_toolkit_that_ignores_its_variable_is_told_by_mounts_or_the_pick_is_refused),
		RIG_TEST(under_systemds_cgroup_driver_a_pick_is_linked_in_dev_char),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
