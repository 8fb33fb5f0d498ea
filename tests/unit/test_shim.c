/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of the shim that do no I/O, and its reading of cgroup files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* libcommon has its own */

#include "api.h"
#include "base/text.h"
#include "io/logger.h"
#include "rootfs.h"
#include "runtime.h"
#include "stats/report.h"

static const struct frame *feed(struct frame_reader *reader, const void *bytes, size_t length)
{
	const struct frame *frame = NULL;

	for (size_t i = 0; i < length; i++) {
		uint8_t *space;

		assert_null(frame);
		assert_true(frame_reader_space(reader, &space) > 0);
		*space = bytes ? ((const uint8_t *)bytes)[i] : 0;
		frame = frame_reader_advance(reader, 1);
	}
	return frame;
}

static void a_kill_is_decoded_without_allocating(void **state)
{
	static const char bytes[] = "\0\0\0\x29\0\0\0\x03\x01\0"
				    "\x0a\x17"
				    "containerd.task.v3.Task\x12\x04Kill\x1a\x08\x0a\x01"
				    "c\x12\x01"
				    "e\x18\x09";
	struct frame_reader reader = { 0 };
	struct scratch scratch = { .arena.limit = 0 };
	const struct frame *frame = feed(&reader, bytes, sizeof(bytes) - 1);
	struct rpc rpc;

	assert_non_null(frame);
	assert_ptr_equal(frame->body, reader.buffer);
	assert_int_equal(rpc_decode(&scratch, &task_service, frame, &rpc, NULL), STATUS_OK);
	assert_int_equal(rpc.method, METHOD_KILL);
	assert_string_equal(request_string(&rpc, "id"), "c");
	assert_string_equal(request_string(&rpc, "exec_id"), "e");
	assert_int_equal(((const Api__KillRequest *)rpc.request)->signal, 9);
	assert_true(rpc.timeout_ms == NEVER);
}

static void an_oversized_frame_is_skipped_exactly(void **state)
{
	struct frame_reader reader = { 0 };
	struct scratch scratch = SCRATCH_INIT;
	const struct frame *frame;
	struct rpc rpc;

	assert_null(feed(&reader, "\0\x40\0\x01\0\0\0\x01\x01\0", FRAME_HEADER_SIZE));
	frame = feed(&reader, NULL, FRAME_BODY_MAX + 1);
	assert_non_null(frame);
	assert_int_equal(rpc_decode(&scratch, &task_service, frame, &rpc, NULL), STATUS_RESOURCE_EXHAUSTED);
	frame_reader_reset(&reader);
	frame = feed(&reader, "\0\0\0\0\0\0\0\x03\x01\0", FRAME_HEADER_SIZE);
	assert_non_null(frame);
	assert_int_equal(frame->stream, 3);
}

static int plan_overlay(struct arena *arena, char *layers, struct mount_plan *ret)
{
	char *options[] = { "ro", "index=off", layers, "uidmap=0:1:1", "gidmap=0:1:1", "rw" };
	Api__Mount mount = API__MOUNT__INIT;

	mount.type = "overlay";
	mount.options = options;
	mount.n_options = ARRAY_SIZE(options);
	return mount_plan_make(arena, &mount, ret, NULL);
}

static void layers_become_relative_to_a_whole_directory(void **state)
{
	static char *const cases[][3] = {
		{ "lowerdir=/s/11/fs:/s/12/fs", "/s/", "index=off,lowerdir=11/fs:12/fs" },
		{ "lowerdir=/s/1/fs", "/s/1/", "index=off,lowerdir=fs" },
		{ "lowerdir=/s/a/:/s/a/b", "/s/", "index=off,lowerdir=a/:a/b" },
		{ "lowerdir=/s/a::/t/b", "/", "index=off,lowerdir=s/a::t/b" },
	};
	cleanup_arena struct arena arena = { .limit = MIB };
	struct mount_plan plan;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(plan_overlay(&arena, cases[i][0], &plan), 0);
		assert_string_equal(plan.base, cases[i][1]);
		assert_string_equal(plan.data, cases[i][2]);
		assert_int_equal(plan.flags, 0);
	}
	assert_int_equal(plan_overlay(&arena, "lowerdir=a:b", &plan), -EBADMSG);
	assert_int_equal(plan_overlay(&arena, "lowerdir=:/a", &plan), -EBADMSG);
}

static void a_log_uri_is_decoded(void **state)
{
	cleanup_arena struct arena arena = { .limit = MIB };
	char *words[LOGGER_ARGUMENTS_MAX];

	assert_int_equal(log_uri_split(&arena, "binary:///a%20b+c?k=x+y%3D&&flag#rest", words), 0);
	assert_string_equal(words[0], "/a b+c");
	assert_string_equal(words[1], "k");
	assert_string_equal(words[2], "x y=");
	assert_string_equal(words[3], "flag");
	assert_string_equal(words[4], "");
	assert_null(words[5]);
	assert_int_equal(log_uri_split(&arena, "file://host", words), -EINVAL);
}

static void a_bad_option_is_named(void **state)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	Api__Any any = API__ANY__INIT;
	struct options options;
	struct error error;

	any.type_url = "runtimeoptions.v1.Options";
	any.value = (ProtobufCBinaryData){ 12, (uint8_t *)"\x1a\x0aIoUid = -1" };
	assert_int_equal(options_decode(&scratch, &any, &options, &error), -EBADMSG);
	assert_string_equal(error.text, "the runtime option IoUid has a bad value: -1");
}

static void pairs_become_the_fields_at_their_places(void **state)
{
	static const char expected[] = "\xb2\x02\x17"
				       "\x09\0\0\0\0\0\0\xf8\x3f"
				       "\x18\xac\x02"
				       "\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
	uint8_t bytes[sizeof(expected) - 1];
	struct report report = { bytes, sizeof(bytes) };
	size_t opened = report_open(&report, 38);

	report_pairs(&report, "some avg=1.50 zero=0 other=7 total=300 limit=max", "avg|-|total|limit|zero");
	report_close(&report, opened);
	assert_false(report.truncated);
	assert_int_equal(report.length, sizeof(bytes));
	assert_memory_equal(bytes, expected, sizeof(bytes));
	report_number(&report, 1, 1);
	assert_true(report.truncated);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_kill_is_decoded_without_allocating),
		cmocka_unit_test(an_oversized_frame_is_skipped_exactly),
		cmocka_unit_test(layers_become_relative_to_a_whole_directory),
		cmocka_unit_test(a_log_uri_is_decoded),
		cmocka_unit_test(a_bad_option_is_named),
		cmocka_unit_test(pairs_become_the_fields_at_their_places),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
