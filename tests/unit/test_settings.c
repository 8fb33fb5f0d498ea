/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "config/config_file.h"
#include "config/container_settings.h"
#include "format/oci.h"

static struct settings settings;
static struct container_settings choices;
static struct error error;

static void load(const char *file)
{
	char data[1024];

	COPY(data, file);
	settings_parse(&settings, data, strlen(data), "q.conf");
}

static int choose(const char *spec_text)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *spec = NULL;

	assert_int_equal(json_parse(&arena, spec_text, strlen(spec_text), "spec", &spec, &error), 0);
	return settings_for_container(&settings, spec, &choices, &error);
}

static void no_file_gives_the_documented_defaults(void **state)
{
	settings_load(&settings, "/nonexistent/quietus.conf");
	assert_false(settings.broken);
	assert_int_equal(settings.container.run.oom_policy, OOM_POLICY_REPORT);
	assert_int_equal(settings.container.run.stop_grace_ms, 10000);
	assert_int_equal(settings.container.run.stuck_timeout_ms, 5000);
	assert_int_equal(settings.container.run.check_interval_ms, 2000);
	assert_int_equal(settings.watcher.history_limit, 1000);
	assert_string_equal(settings.runtime, "runc");
	assert_string_equal(settings.watcher.stuck_program, "");
}

static void a_file_means_the_same_however_it_was_saved(void **state)
{
	static const char *const files[] = {
		"oom_policy = stop\nstop_grace = 90s\nruntime = /opt/a#b\n",
		"\xef\xbb\xbfoom_policy = stop\r\nstop_grace = 90s\r\nruntime = /opt/a#b",
		"oom_policy=stop\rstop_grace=1m30s\rruntime=/opt/a#b\r",
		"OOM_Policy = STOP\n  Stop-Grace\t=\t90 S \nRUNTIME = /opt/a#b\n",
		"oom-policy = \"stop\" # it's gentler\nstop_grace = '90s' ; long\nruntime = \"/opt/a#b\"# "
		"here\n",
		"# oom_policy = report\n\noom_policy\xc2\xa0= stop\noom_policy = stop\nstop_grace = "
		"1.5m\nruntime = /opt/a#b\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		load(files[i]);
		assert_string_equal(settings.problem.text, "");
		assert_int_equal(settings.container.run.oom_policy, OOM_POLICY_STOP);
		assert_int_equal(settings.container.run.stop_grace_ms, 90000);
		assert_string_equal(settings.runtime, "/opt/a#b");
	}
}

static void a_bad_line_is_named_and_the_others_apply(void **state)
{
	static const char *const cases[][2] = {
		{ "oom_policy stop", "expected KEY = VALUE" },
		{ "oom_policy = \"stop", "no closing quote" },
		{ "oom_policy = maybe", "expected kill, stop or report" },
		{ "oom_policy =", "expected kill, stop or report" },
		{ "stuck_timeot = 1s", "did you mean stuck_timeout?" },
		{ "history_limit = 1,000", "in digits alone" },
		{ "stop_grace = 2s", "another value further up" },
		{ "gpus = 1", "for a container to set" },
		{ "container_settings = runtime", "any of oom_policy" },
		{ "mode = degraded", "expected enforce or observe" },
	};
	char file[256];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FORMAT(file, "stop_grace = 1s\r\n%s\r\ncheck_interval = 3s\r\n", cases[i][0]);
		load(file);
		assert_true(settings.broken);
		assert_contains(settings.problem.text, "q.conf, line 2: ");
		assert_contains(settings.problem.text, cases[i][1]);
		assert_int_equal(settings.container.run.stop_grace_ms, 1000);
		assert_int_equal(settings.container.run.check_interval_ms, 3000);
	}
}

static void utf16_is_named_as_the_cause(void **state)
{
	char data[] = "\xff\xfem\0o\0d\0e\0";

	settings_parse(&settings, data, sizeof(data) - 1, "q.conf");
	assert_contains(settings.problem.text, "save the file as UTF-8");
}

static void the_last_variable_counts_and_an_annotation_beats_it(void **state)
{
	load("stop_grace = 1s\nstuck_timeout = 7s\n");
	assert_int_equal(choose("{\"process\":{\"env\":[\"QUIETUS_STOP_GRACE=bad\",\"QUIETUS_STOP_GRACE=2s\","
	                        "\"QUIETUS_OOM_POLICY=stop\"]},\"annotations\":{\"io.quietus.oom-policy\":"
	                        "\"report\"}}"),
	                 0);
	assert_int_equal(choices.run.stop_grace_ms, 2000);
	assert_int_equal(choices.run.stuck_timeout_ms, 7000);
	assert_int_equal(choices.run.oom_policy, OOM_POLICY_REPORT);
}

static void a_container_is_held_to_its_bounds_and_its_keys(void **state)
{
	load("");
	assert_int_equal(choose("{\"process\":{\"env\":[\"QUIETUS_STUCK_TIMEOUT=6m\"]}}"), -EINVAL);
	assert_contains(error.text, "from 1s to 5m");
	assert_int_equal(choose("{\"process\":{\"env\":[\"QUIETUS_OOM_POLICY=kill\\u0000x\"]}}"), -EINVAL);
	assert_int_equal(choose("{\"process\":{\"env\":[\"QUIETUS_GPUS=1\"]}}"), -EPERM);
	assert_int_equal(choose("{\"annotations\":{\"io.quietus.runtime\":\"/bin/sh\"}}"), -EPERM);
	assert_contains(error.text, "allows oom_policy, stop_grace");
	assert_int_equal(choose("{\"process\":{\"env\":[\"QUIETUS_NOVELTY=1\"]}}"), 0);
}

static void a_container_can_tighten_a_limit_of_the_host_and_never_loosen_it(void **state)
{
	static const struct {
		const char *file, *variable;
		const uint64_t *value;
		uint64_t ms;
	} cases[] = {
		{ "max_runtime = 1h", "MAX_RUNTIME=off", &choices.max_runtime_ms, HOUR_MS },
		{ "max_runtime = 1h", "MAX_RUNTIME=0", &choices.max_runtime_ms, HOUR_MS },
		{ "max_runtime = 1h", "MAX_RUNTIME=2h", &choices.max_runtime_ms, HOUR_MS },
		{ "max_runtime = 1h", "MAX_RUNTIME=1m", &choices.max_runtime_ms, MINUTE_MS },
		{ "max_runtime = off", "MAX_RUNTIME=2h", &choices.max_runtime_ms, 2 * HOUR_MS },
		{ "", "MAX_RUNTIME=off", &choices.max_runtime_ms, 0 },
		{ "thrash_timeout = 1m", "THRASH_TIMEOUT=off", &choices.run.thrash_timeout_ms, MINUTE_MS },
		{ "thrash_timeout = 1m", "THRASH_TIMEOUT=1h", &choices.run.thrash_timeout_ms, MINUTE_MS },
		{ "thrash_timeout = 1m", "THRASH_TIMEOUT=1s", &choices.run.host_thrash_timeout_ms,
		  MINUTE_MS },
		{ "stuck_timeout = 2s", "STUCK_TIMEOUT=5m", &choices.run.stuck_timeout_ms, 2 * SECOND_MS },
		{ "", "STUCK_TIMEOUT=1m", &choices.run.stuck_timeout_ms, MINUTE_MS },
		{ "", "GPU_WAIT=10m", &choices.gpu.wait_ms, 30 * SECOND_MS },
		{ "gpu_wait = 5s", "GPU_WAIT=20s", &choices.gpu.wait_ms, 20 * SECOND_MS },
		{ "gpu_wait = 1m", "GPU_WAIT=10m", &choices.gpu.wait_ms, MINUTE_MS },
		{ "gpu_wait = 1m", "GPU_WAIT=0", &choices.gpu.wait_ms, 0 },
		{ "stop_grace = 1m", "STOP_GRACE=10m", &choices.run.extra_grace_ms, 9 * MINUTE_MS },
		{ "stop_grace = 1m", "STOP_GRACE=1s", &choices.run.extra_grace_ms, 0 },
		{ "stop_grace = 2h", "STOP_GRACE=1h", &choices.run.stop_grace_ms, HOUR_MS },
	};
	char spec[128];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		load(cases[i].file);
		FORMAT(spec, "{\"process\":{\"env\":[\"QUIETUS_%s\"]}}", cases[i].variable);
		assert_int_equal(choose(spec), 0);
		assert_int_equal(*cases[i].value, cases[i].ms);
	}
}

static void cri_softens_only_the_defaults_and_podman_is_not_cri(void **state)
{
	load("gpu_conflict = refuse\n");
	assert_int_equal(choose("{\"annotations\":{\"io.kubernetes.cri.container-type\":\"container\"}}"), 0);
	assert_int_equal(choices.run.oom_policy, OOM_POLICY_REPORT);
	assert_int_equal(choices.run.stuck_action, STUCK_ACTION_WAIT);
	assert_int_equal(choices.gpu.conflict, GPU_CONFLICT_REFUSE);
	assert_int_equal(choose("{\"annotations\":{\"io.kubernetes.cri-o.ContainerType\":\"container\","
	                        "\"io.container.manager\":\"libpod\"}}"),
	                 0);
	assert_int_equal(choices.run.stuck_action, STUCK_ACTION_ABANDON);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_file_gives_the_documented_defaults),
		cmocka_unit_test(a_file_means_the_same_however_it_was_saved),
		cmocka_unit_test(a_bad_line_is_named_and_the_others_apply),
		cmocka_unit_test(utf16_is_named_as_the_cause),
		cmocka_unit_test(the_last_variable_counts_and_an_annotation_beats_it),
		cmocka_unit_test(a_container_is_held_to_its_bounds_and_its_keys),
		cmocka_unit_test(a_container_can_tighten_a_limit_of_the_host_and_never_loosen_it),
		cmocka_unit_test(cri_softens_only_the_defaults_and_podman_is_not_cri),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
