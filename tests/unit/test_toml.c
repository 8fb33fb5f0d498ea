/* SPDX-License-Identifier: Apache-2.0 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#undef fail
#include "format/file_set.h"

static struct file_set set = { .arena.limit = 64 * MIB };
static struct config_file file = { .set = &set, .path = "f" };

static int load(const char *text)
{
	set.status = 0;
	toml_load(&file, text);
	return set.status;
}

static const char *spelling(const char *path)
{
	const struct json *value = toml_get(file.toml.root, path);

	return value ? toml_spell(&set, value) : "(none)";
}

static const char sample[] = "top = 0x1f # [not.a.table]\n"
			     "when = 1979-05-27 07:32:00Z\n"
			     "poem = \"\"\"\n[engine]\nruntime = \\\n  \"x\"\"\"\"\n"
			     "[ a . 'b.c' . \"\\u0064\" ]\r\n"
			     "list = [ # first\n 'C:\\', [1_000, -inf], { k = 1 },\n]\n"
			     "inner = { x.y = \"z\\t\\u00e9\" }\n"
			     "[[many]]\nk = 1\n[many.sub]\n[[many]]\nk = 2\n[many.sub]\n"
			     "[a]\n"
			     "last = '''it's'''";

static void keys_are_found_however_they_are_spelt(void **state)
{
	assert_int_equal(load(sample), 0);
	assert_string_equal(spelling("poem"), "\"[engine]\\nruntime = \\\"x\\\"\"");
	assert_string_equal(spelling("a/b.c/d/list"), "[\"C:\\\\\", [1_000, -inf], { k = 1 }]");
	assert_string_equal(spelling("a/b.c/d/inner/x/y"), "\"z\\t\xc3\xa9\"");
	assert_string_equal(spelling("many"), "[{ k = 1, sub = {  } }, { k = 2, sub = {  } }]");
	assert_string_equal(spelling("a/last"), "\"it's\"");
	assert_string_equal(spelling("engine"), "(none)");
}

static void what_is_not_toml_is_refused_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "\na = \"open\nb = 1", "f, line 2: a string is not closed" },
		{ "a = '''\n\n", "f, line 3: a string is not closed" },
		{ "a = \"\\q\"", "f, line 1: a bad escape in a string" },
		{ "a = \"\\u12\"", "f, line 1: a bad escape in a string" },
		{ "a = yes", "f, line 1: expected a value; a string needs quotes" },
		{ "a =", "f, line 1: expected a value; a string needs quotes" },
		{ "a = 1 b = 2", "f, line 1: expected the end of the line" },
		{ "a = [1\n2]", "f, line 2: expected , or ] in an array" },
		{ "a = {b = 1,,}", "f, line 1: expected a key" },
		{ "a = 1\rb = 2", "f, line 1: a line ends in a carriage return alone" },
		{ "a =\xc2\xa0true", "f, line 1: a no-break space" },
		{ "a", "f, line 1: expected = after the key" },
		{ "[a", "f, line 1: expected ] after the table's name" },
		{ "a = 1\n'a' = 2", "f, line 2: a is already defined on line 1" },
		{ "a = 1\n[a.b]", "f, line 2: a is already defined on line 1" },
		{ "a.b = 1\n[a]", "f, line 2: a is already defined on line 1" },
		{ "[[a]]\n[a]", "f, line 2: a is already defined on line 1" },
		{ "a = [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "f, line 1: values are nested too deeply" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(load(cases[i][0]), -EINVAL);
		assert_string_equal(set.error.text, cases[i][1]);
	}
}

/* Cutting the sample at each byte gives hundreds of files, good and bad, with every kind of ending. */
static void edits_to_any_valid_file_are_taken_back_exactly(void **state)
{
	unsigned valid = 0;

	for (size_t length = 0; length < sizeof(sample); length++) {
		const char *text = arena_copy(&set.arena, sample, length);

		if (load(text) < 0)
			continue;
		valid++;
		toml_set(&file, "", "top", "'new'", true);
		toml_set(&file, "engine/runtimes", "q", "[\n'p']", true);
		toml_set(&file, "a", "k", "1", true);
		toml_set(&file, "a", "k", "2", true);
		assert_string_equal(spelling("top"), "\"new\"");
		assert_string_equal(spelling("engine/runtimes/q"), "[\"p\"]");
		assert_string_equal(spelling("a/k"), "2");
		toml_revert(&file);
		assert_int_equal(set.status, 0);
		assert_string_equal(file.text, text);
		arena_done(&set.arena);
	}
	assert_true(valid > 40);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_are_found_however_they_are_spelt),
		cmocka_unit_test(what_is_not_toml_is_refused_with_its_line),
		cmocka_unit_test(edits_to_any_valid_file_are_taken_back_exactly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
