/* SPDX-License-Identifier: Apache-2.0 */
/* A file of each format that a release has stored must open for ever, and JSON must survive its allocator. */
#include "unit.h"

#include <endian.h>
#include <limits.h>

#include "format/json.h"
#include "run/events.h"
#include "run/history.h"
#include "run/iterator.h"
#include "run/live.h"
#include "run/liveness.h"
#include "run/runtime.h"

static const struct run web = { "web", "00000000000000a1" };
static struct store store;
static struct record record;

/* The store takes only directories that are the user's own, so the fixtures are copied. */
static int copy_fixtures(void **state)
{
	static char top[] = "/tmp/quietus-formats.XXXXXX";
	char command[PATH_MAX];

	*state = mkdtemp(top);
	FORMAT(store.run_path, "%s/run", top);
	FORMAT(store.lib_path, "%s/lib", top);
	FORMAT(command, "cd %s && sh '%s/state-1/restore'", top, FIXTURES);
	return !*state || system(command) != 0; /* NOLINT(cert-env33-c) */
}

static int remove_copy(void **state)
{
	char command[PATH_MAX];

	FORMAT(command, "rm -r %s", (char *)*state);
	return system(command); /* NOLINT(cert-env33-c) */
}

static void a_live_record_opens_with_every_field(void **state)
{
	static char original[DOCUMENT_SIZE_MAX], printed[DOCUMENT_SIZE_MAX];
	struct text text = TEXT(printed);

	assert_int_equal(live_load(&store, &web, &record), 0);
	assert_string_equal(record.name, "web\n1");
	assert_string_equal(record.survivors.list[0].reason, "waits for a FUSE server");
	assert_int_equal(record.oom.limit_bytes, 32 * MIB);
	assert_int_equal(record.state, STATE_STUCK);
	assert_true(file_read(AT_FDCWD, FIXTURES "/state-1/record", original, sizeof(original)) > 0);
	assert_int_equal(record_print(&record, &text), 0);
	assert_string_equal(printed, original);
}

static void a_jobs_record_opens_with_every_field(void **state)
{
	static char original[DOCUMENT_SIZE_MAX], printed[DOCUMENT_SIZE_MAX];
	static struct record copy;
	struct text text = TEXT(printed);

	assert_int_equal(record_load(AT_FDCWD, FIXTURES "/state-1/job-record", &record), 0);
	assert_int_equal(record.integration, INTEGRATION_JOB);
	record_copy(&copy, &record);
	assert_true(file_read(AT_FDCWD, FIXTURES "/state-1/job-record", original, sizeof(original)) > 0);
	assert_int_equal(record_print(&copy, &text), 0);
	assert_string_equal(printed, original);
}

static void a_record_cut_anywhere_is_damaged(void **state)
{
	char data[4096];
	int length = file_read(AT_FDCWD, FIXTURES "/state-1/record", data, sizeof(data));

	assert_true(length > 0);
	for (int kept = 0; kept < length; kept++) {
		file_read(AT_FDCWD, FIXTURES "/state-1/record", data, (size_t)kept + 1);
		assert_int_equal(record_parse(data, &record), -EBADMSG);
	}
}

static void additions_are_passed_over_and_a_new_version_is_not_guessed_at(void **state)
{
	char added[] =
		"quietus-record 1\nrun id=web colour=red token=00000000000000a1\nweather sun=yes\nend\n";
	char newer[] = "quietus-record 2\nanything";

	assert_int_equal(record_parse(added, &record), 0);
	assert_int_equal(record_parse(newer, &record), -EPROTONOSUPPORT);
}

static void unknown_words_and_steps_are_skipped(void **state)
{
	char later[] = "quietus-record 1\nrun id=web door=plugin colour=red token=00000000000000a1\n"
		       "terms mode=gentle\nweather sun=yes\nstatus state=stopping cause=timeout\n"
		       "cgroup controllers= path=/web inode=4 depth=3\nstep kind=start at_ms=4\n"
		       "step kind=migrate at_ms=5\nstep mount=/a%20b kind=unstick at_ms=6\n"
		       "survivor pid=3 stack=x\nautopsy anon=5\nprocess pid=3\nend\n";

	assert_int_equal(record_parse(later, &record), 0);
	assert_int_equal(record.settings.mode, MODE_OBSERVE);
	assert_int_equal(record.cause, CAUSE_TIMEOUT);
	assert_int_equal(record.cgroup.dirs[0].inode, 4);
	assert_int_equal(record.step_count, 2);
	assert_int_equal(record.steps[1].kind, STEP_UNSTICK);
	assert_int_equal(record.steps[1].at_ms, 6);
	assert_int_equal(record.survivors.list[0].pid, 3);
	assert_int_equal(record.autopsy.processes.count, 0);
}

static void a_record_holds_every_gpu_that_a_host_can_have(void **state)
{
	static char printed[DOCUMENT_SIZE_MAX], gpus[GPU_LIST_SIZE];
	struct text text = TEXT(printed), list = TEXT(gpus);

	for (unsigned i = 0; i < 256; i++)
		text_addf(&list, "%sMIG-00000000-0000-0000-0000-%012u", i ? "," : "", i);
	assert_int_equal(live_load(&store, &web, &record), 0);
	assert_true(COPY(record.gpus, gpus));
	assert_int_equal(record_print(&record, &text), 0);
	assert_int_equal(record_parse(printed, &record), 0);
	assert_string_equal(record.gpus, gpus);
}

static void the_history_opens(void **state)
{
	for (unsigned from = RUNS_FINISHED; from <= RUNS_FINISHED_NEWEST_FIRST; from *= 2) {
		cleanup_runs struct runs runs = RUNS(&store, from, NULL);
		cleanup_runs struct runs others = RUNS(&store, RUNS_LIVE | from, "we");

		assert_true(runs_next(&runs));
		assert_string_equal(runs.run.id, "web");
		assert_int_equal(runs.stamp, 0x65bfdb1ab2000);
		assert_int_equal(runs_load(&runs, &record), 0);
		assert_false(runs_next(&others));
	}
}

static void events_and_counters_open(void **state)
{
	struct event_reader reader;
	uint64_t values[COUNTERS];
	struct event event;

	event_reader_open(&reader, &store);
	assert_true(event_reader_next(&reader, &event) && event_reader_next(&reader, &event));
	assert_string_equal(event.message, "the kernel killed hog");
	assert_int_equal(event.at_ms, 1790000001000);
	assert_false(event_reader_next(&reader, &event));
	event_reader_close(&reader);

	assert_int_equal(counters_read(&store, values, NULL), 0);
	for (uint64_t i = 0; i <= COUNTER_CPU_QUOTA_LIFTS; i++)
		assert_int_equal(values[i], BYTE_ORDER == LITTLE_ENDIAN ? i + 1 : (i + 1) << 56);
}

static void no_value_and_no_torn_line_hides_an_event(void **state)
{
	static const char tag[] = "quietus-event-1", torn[] = "quietus-event-1 at_ms=1 id=half na";
	cleanup_close int dir = store_open(&store, STORE_RUN, ".");
	struct event_reader reader;
	struct event event;

	assert_int_equal(file_replace(dir, "events", torn, strlen(torn), 0600, 0), 0);
	event_emit(&store, LOG_DEBUG, tag, tag, "start", "quietus-event-1 at_ms=2");
	event_reader_open(&reader, &store);
	assert_true(event_reader_next(&reader, &event));
	assert_string_equal(event.id, tag);
	assert_string_equal(event.name, tag);
	assert_false(event_reader_next(&reader, &event));
	event_reader_close(&reader);
}

static void invisible_characters_are_escaped_in_text_and_in_json(void **state)
{
	/* U+200E, U+200F, U+061C, U+200B, U+FEFF, U+E0041 */
	static const char name[] =
		"\"é\xe2\x80\x8e\xe2\x80\x8f\xd8\x9c\xe2\x80\x8b\xef\xbb\xbf\xf3\xa0\x81\x81ש";
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *list = json_new(&arena, JSON_ARRAY);
	char buffer[128];
	struct text text = TEXT(buffer);
	const char *json;

	text_add_printable(&text, name);
	assert_string_equal(buffer,
	                    "\"é\\xe2\\x80\\x8e\\xe2\\x80\\x8f\\xd8\\x9c\\xe2\\x80\\x8b\\xef\\xbb\\xbf"
	                    "\\xf3\\xa0\\x81\\x81ש");
	json_add_string(list, NULL, name);
	json = json_print(list, NULL);
	assert_string_equal(json, "[\"\\u0022é\\u200e\\u200f\\u061c\\u200b\\ufeff\\udb40\\udc41ש\"]\n");
	assert_int_equal(json_parse(&arena, json, strlen(json), "list", &list, NULL), 0);
	assert_string_equal(list->first->text, name);
}

static void pins_tenancies_and_markers_open(void **state)
{
	cleanup_runs struct runs runs = RUNS(&store, RUNS_UNRECORDED, NULL);
	struct runtime runtime;
	struct run holder;

	assert_int_equal(runtime_pin_get(&store, "/run/runc", "web", &runtime), 0);
	assert_string_equal(runtime.path, "/usr/bin/crun");
	assert_int_equal(live_load(&store, &web, &record), 0);
	assert_int_equal(cgroup_owner_get(&store, &record.cgroup, &holder), 0);
	assert_string_equal(holder.token, web.token);
	assert_true(runs_next(&runs));
	assert_string_equal(runs.marker.id, "db");
	assert_int_equal(runs.marker.init.start_ticks, 654321);
}

static void the_note_in_a_bundle_opens(void **state)
{
	struct runtime runtime, again;

	assert_int_equal(runtime_load(&runtime, FIXTURES "/state-1"), 0);
	assert_string_equal(runtime.root, "/run/containerd/runc/default");
	assert_true(runtime.systemd_cgroup);
	assert_int_equal(runtime_save(&runtime, *state), 0);
	assert_int_equal(runtime_load(&again, *state), 0);
	assert_memory_equal(&again, &runtime, sizeof(runtime));
}

static int rewrite(struct arena *arena, const char *input, char **ret)
{
	struct json *json = NULL;
	int r = json_parse(arena, input, strlen(input), "input", &json, NULL);

	json_add_string(json_ensure(json, "added", JSON_ARRAY), NULL, "caf\xe9");
	*ret = (char *)json_print(json, NULL);
	return r ?: *ret ? 0 : -ENOMEM;
}

/* Every size of arena fails another allocation, yajl's own among them, until one is enough. */
static void json_is_whole_or_refused_whichever_allocation_fails(void **state)
{
	static const char input[] = "{\"a\":[1,{\"b\":\"\\u00e9\\n\"}],\"c\":null}";
	size_t refusals = 0;

	for (struct arena arena = {};; arena.limit += 16, refusals++) {
		char *text = NULL;
		int r = rewrite(&arena, input, &text);

		if (r == 0)
			assert_string_equal(text, "{\"a\":[1,{\"b\":\"\\u00e9\\n\"}],\"c\":null,"
			                          "\"added\":[\"caf\xef\xbf\xbd\"]}\n");
		else
			assert_int_equal(r, -ENOMEM);
		arena_done(&arena);
		if (r == 0)
			break;
	}
	assert_true(refusals > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_live_record_opens_with_every_field),
		cmocka_unit_test(a_jobs_record_opens_with_every_field),
		cmocka_unit_test(a_record_cut_anywhere_is_damaged),
		cmocka_unit_test(additions_are_passed_over_and_a_new_version_is_not_guessed_at),
		cmocka_unit_test(unknown_words_and_steps_are_skipped),
		cmocka_unit_test(a_record_holds_every_gpu_that_a_host_can_have),
		cmocka_unit_test(the_history_opens),
		cmocka_unit_test(events_and_counters_open),
		cmocka_unit_test(no_value_and_no_torn_line_hides_an_event),
		cmocka_unit_test(invisible_characters_are_escaped_in_text_and_in_json),
		cmocka_unit_test(pins_tenancies_and_markers_open),
		cmocka_unit_test(the_note_in_a_bundle_opens),
		cmocka_unit_test(json_is_whole_or_refused_whichever_allocation_fails),
	};

	return cmocka_run_group_tests(tests, copy_fixtures, remove_copy);
}
