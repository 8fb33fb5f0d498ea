/* SPDX-License-Identifier: Apache-2.0 */
/* No setting may be missing from the man page, and the example config must be one that parses. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#undef fail
#include "config/config_file.h"

static char text[32 * KIB];

/* `make check` sets srcdir. */
static int read_source(const char *path)
{
	cleanup_close int top = file_open(AT_FDCWD, getenv("srcdir") ?: ".", O_RDONLY | O_DIRECTORY);

	return file_read(top, path, text, sizeof(text));
}

static void every_setting_is_in_the_man_page(void **state)
{
	char heading[64];
	size_t count = 0;

	assert_true(read_source("docs/man/quietus.conf.5.scd") > 0);
	for (; count < setting_count; count++) {
		const char *found;

		FORMAT(heading, "\n\n*%s*", setting_table[count].name);
		found = strstr(text, heading);
		if (!found || !skip_prefix(strchrnul(found + 2, '\n'), "\n\t"))
			assert_string_equal(setting_table[count].name, "a heading in quietus.conf(5)");
	}
	assert_true(count > 0);
}

static void the_example_is_valid_with_every_line_turned_on(void **state)
{
	static struct settings settings;
	int length = read_source("contrib/quietus.conf");

	assert_true(length > 0);
	for (char *line = text; (line = strstr(line, "\n#")); line++)
		if (line[2] != ' ')
			line[1] = ' ';
	settings_parse(&settings, text, (size_t)length, "example");
	assert_string_equal(settings.problem.text, "");
	assert_true(settings.set != 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_setting_is_in_the_man_page),
		cmocka_unit_test(the_example_is_valid_with_every_line_turned_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
