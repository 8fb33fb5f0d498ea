/* SPDX-License-Identifier: Apache-2.0 */
/* The engines' files in the layouts and states that names.bats cannot bring about, and their stop signals. */
#include "unit.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>

#include "engine/container.h"
#include "run/exit_cause.h"
#include "run/record_format.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define DOCKER "containers/" ID
#define BY_ROOTFS "{\"root\": {\"path\": \"%s/overlay2/layer/merged\"}}"

static char top[] = "/tmp/quietus-engine-XXXXXX";
static struct record record;

static void put(const char *name, const char *text)
{
	char path[PATH_MAX];

	FORMAT(path, "%s/%s", top, name);
	assert_int_equal(make_parents(path, 0700), 0);
	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), 0600, 0), 0);
}

static printf_like(1, 2) void describe(const char *format, ...)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *spec = NULL;
	char buffer[1024];
	struct text text = TEXT(buffer);
	va_list arguments;

	va_start(arguments, format);
	text_addv(&text, format, arguments);
	va_end(arguments);
	assert_int_equal(json_parse(&arena, buffer, text.length, "spec", &spec, NULL), 0);
	record_clear(&record);
	run_init(&record.run, ID);
	engine_describe(spec, &record);
}

static void docker_is_found_by_a_mount_and_its_text_survives_storage(void **state)
{
	static char stored[DOCUMENT_SIZE_MAX];
	struct text text = TEXT(stored);

	put(DOCKER "/config.v2.json", "{\"Name\": \"/web\", \"Config\": {\"Image\": \"a b\\nend\\u001b\", "
	                              "\"StopSignal\": \"SIGRTMIN+3\"}}");
	describe("{\"root\": {\"path\": \"rootfs\"}, \"mounts\": [{\"destination\": \"/etc/hostname\", "
	         "\"source\": \"%s/" DOCKER "/hostname\"}]}",
	         top);
	assert_int_equal(record_print(&record, &text), 0);
	assert_int_equal(record_parse(stored, &record), 0);
	assert_string_equal(record.name, "web");
	assert_string_equal(record.engine.image, "a b\nend\033");
	assert_int_equal(record.stop_signal, SIGRTMIN + 3);
}

static void what_cannot_be_read_is_left_out(void **state)
{
	static const char *const texts[] = {
		"", "{\"Name\": \"/we", "[]",
		"{\"Name\": 7, \"Config\": {\"StopSignal\": \"SOON\", \"Labels\": 1}}"
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		put(DOCKER "/config.v2.json", texts[i]);
		describe(BY_ROOTFS, top);
		assert_string_equal(record.name, "");
		assert_int_equal(record.stop_signal, SIGTERM);
	}
}

static void a_restart_needs_retries_left_and_a_container_that_was_not_stopped(void **state)
{
	put(DOCKER "/hostconfig.json",
	    "{\"RestartPolicy\": {\"Name\": \"on-failure\", \"MaximumRetryCount\": 2}}");
	put(DOCKER "/config.v2.json", "{\"State\": {\"Running\": true}, \"RestartCount\": 1}");
	describe(BY_ROOTFS, top);
	assert_int_equal(docker_restart_policy(record.engine.directory), DOCKER_RESTART_ON_FAILURE);
	put(DOCKER "/config.v2.json", "{\"State\": {\"Running\": true}, \"RestartCount\": 2}");
	assert_int_equal(docker_restart_policy(record.engine.directory), DOCKER_RESTART_NO);
	put(DOCKER "/config.v2.json", "{\"State\": {\"Running\": false}, \"RestartCount\": 1}");
	assert_int_equal(docker_restart_policy(record.engine.directory), DOCKER_RESTART_NO);
}

static void podman_is_found_in_a_transient_store(void **state)
{
	put("overlay-containers/volatile-containers.json",
	    "[{\"id\": \"other\", \"names\": [\"no\"]}, {\"id\": \"" ID "\", \"names\": [\"db\"]}]");
	describe("{\"annotations\": {\"io.container.manager\": \"libpod\"}, \"mounts\": [{\"destination\": "
	         "\"/run/.containerenv\", \"source\": \"%s/overlay-containers/" ID
	         "/userdata/.containerenv\"}]}",
	         top);
	assert_string_equal(record.name, "db");
}

static void an_oom_or_a_much_later_exit_is_no_stop(void **state)
{
	record_clear(&record);
	record.cause = CAUSE_EXIT;
	assert_true(exit_answers_stop(&record, MINUTE_MS));
	assert_false(exit_answers_stop(&record, HOUR_MS));
	record.cause = CAUSE_OOM;
	assert_false(exit_answers_stop(&record, 0));
}

static int make_top(void **state)
{
	return mkdtemp(top) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static int remove_top(void **state)
{
	return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(docker_is_found_by_a_mount_and_its_text_survives_storage),
		cmocka_unit_test(what_cannot_be_read_is_left_out),
		cmocka_unit_test(a_restart_needs_retries_left_and_a_container_that_was_not_stopped),
		cmocka_unit_test(podman_is_found_in_a_transient_store),
		cmocka_unit_test(an_oom_or_a_much_later_exit_is_no_stop),
	};

	return cmocka_run_group_tests(tests, make_top, remove_top);
}
