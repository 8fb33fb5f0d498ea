/* SPDX-License-Identifier: Apache-2.0 */
/* Wherever the settings are listed, the keys, defaults and choices must be those of setting_table. */
#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#undef fail
#include "config/config_file.h"
#include "format/json.h"

#define PUNCTUATION " \t`=#(),;"

struct listing {
	const char *path;
	const char *entry; /* a regular expression with two groups: the key, and its default and choices */
	enum setting_sources sources;
	uint64_t seen;
	unsigned mistakes;
};

static char source[64 * KIB];

/* `make check` sets srcdir. */
static size_t read_source(const char *path)
{
	cleanup_close int top = file_open(AT_FDCWD, getenv("srcdir") ?: ".", O_RDONLY | O_DIRECTORY);
	int length = file_read(top, path, source, sizeof(source));

	assert_true(length > 0);
	return (size_t)length;
}

static void report(struct listing *listing, const char *key, const char *mistake, const char *detail)
{
	print_error("%s: %s %s%s\n", listing->path, key, mistake, detail);
	listing->mistakes++;
}

static const struct setting *note_key(struct listing *listing, const char *key)
{
	const struct setting *setting = setting_find(key);

	if (!setting || !streq(setting->name, key) || !(setting->sources & listing->sources)) {
		report(listing, key, "is not a setting here", "");
		return NULL;
	}
	if (listing->seen & setting_bit(setting))
		report(listing, key, "is listed twice", "");
	listing->seen |= setting_bit(setting);
	return setting;
}

static void finish(struct listing *listing)
{
	for (const struct setting *setting = setting_table; setting < setting_table + setting_count;
	     setting++)
		if ((setting->sources & listing->sources) && !(listing->seen & setting_bit(setting)))
			report(listing, setting->name, "is missing", "");
	assert_int_equal(listing->mistakes, 0);
}

/* Such as "10s", "report (or kill, stop)" or "abandon (or wait); wait under Kubernetes". */
static void describe(struct text *text, const struct setting *setting)
{
	const char *separator = " (or ";
	char choice[32];

	text_add(text, setting->fallback);
	for (const char *rest = setting->choices; next_word(&rest, "|", choice, sizeof(choice));)
		if (!streq(choice, setting->fallback)) {
			text_addf(text, "%s%s", separator, choice);
			separator = ", ";
		}
	if (setting->choices[0])
		text_add(text, ")");
	if (setting->under_cri[0])
		text_addf(text, "; %s under Kubernetes", setting->under_cri);
}

static bool have_same_words(const char *a, const char *b)
{
	char word_a[64], word_b[64];

	while (next_word(&a, PUNCTUATION, word_a, sizeof(word_a)))
		if (!next_word(&b, PUNCTUATION, word_b, sizeof(word_b)) || !streq(word_a, word_b))
			return false;
	return !next_word(&b, PUNCTUATION, word_b, sizeof(word_b));
}

static void check_text(struct listing *listing)
{
	regmatch_t match[3];
	regex_t entry;

	read_source(listing->path);
	assert_int_equal(regcomp(&entry, listing->entry, REG_EXTENDED), 0);
	for (const char *at = source; regexec(&entry, at, 3, match, 0) == 0; at += match[2].rm_eo) {
		char key[64], given[512], wanted[512];
		struct text text = TEXT(wanted);
		const struct setting *setting;

		FORMAT(key, "%.*s", match[1].rm_eo - match[1].rm_so, at + match[1].rm_so);
		FORMAT(given, "%.*s", match[2].rm_eo - match[2].rm_so, at + match[2].rm_so);
		setting = note_key(listing, key);
		if (!setting || !setting->fallback[0])
			continue;
		describe(&text, setting);
		if (!have_same_words(given, wanted))
			report(listing, key, "should read: ", wanted);
	}
	regfree(&entry);
	finish(listing);
}

static void the_page_has_the_settings(void **state)
{
	check_text(&(struct listing){ "docs/settings.md", "\n\\| `([^`]+)` \\|([^|]*)",
	                              FROM_HOST | FROM_CONTAINER });
}

static void the_man_page_has_the_settings(void **state)
{
	check_text(&(struct listing){ "docs/man/quietus.conf.5.scd", "\n\n\\*([^*]+)\\*([^\n]*)\n\t",
	                              FROM_HOST | FROM_CONTAINER });
}

static void the_example_has_the_settings(void **state)
{
	check_text(&(struct listing){ "contrib/quietus.conf", "\n#([^ \n]+) =([^\n]*)", FROM_HOST });
}

static void the_chart_schema_has_the_settings(void **state)
{
	struct listing listing = { "contrib/kubernetes/chart/values.schema.json", .sources = FROM_HOST };
	cleanup_arena struct arena arena = JSON_ARENA;
	size_t length = read_source(listing.path);
	struct json *schema;
	struct error error;

	assert_int_equal(json_parse(&arena, source, length, listing.path, &schema, &error), 0);
	json_foreach(property, json_path(schema, "properties.settings.properties")) {
		const struct setting *setting = note_key(&listing, property->key);
		const char *fallback;
		char choices[128] = "";
		struct text text = TEXT(choices);

		if (!setting)
			continue;
		fallback = setting->under_cri[0] ? setting->under_cri : setting->fallback;
		if (!streq(json_get_string(property, "default"), fallback))
			report(&listing, property->key, "should have the default: ", fallback);
		/* YAML reads a bare `off` as false, so the schema takes that too. */
		json_foreach(choice, json_get(property, "enum"))
			if (!streq(choice->text, "false") || parse_choice(setting->choices, "off") < 0)
				text_addf(&text, "%s%s", choices[0] ? "|" : "", choice->text);
		if (!streq(choices, setting->choices))
			report(&listing, property->key, "should have the enum: ", setting->choices);
	}
	finish(&listing);
}

static void the_example_is_valid_with_every_line_turned_on(void **state)
{
	static struct settings settings;
	size_t length = read_source("contrib/quietus.conf");

	for (char *line = source; (line = strstr(line, "\n#")); line++)
		if (line[2] != ' ')
			line[1] = ' ';
	settings_parse(&settings, source, length, "example");
	assert_string_equal(settings.problem.text, "");
	assert_true(settings.set != 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_page_has_the_settings),
		cmocka_unit_test(the_man_page_has_the_settings),
		cmocka_unit_test(the_example_has_the_settings),
		cmocka_unit_test(the_chart_schema_has_the_settings),
		cmocka_unit_test(the_example_is_valid_with_every_line_turned_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
