/* SPDX-License-Identifier: Apache-2.0 */
/* The host's file, as people save it. */
#include "config/config_file.h"

#include "base/memory.h"
#include "config/settings.h"
#include "format/oci.h"
#include "sys/log.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
	struct settings *settings;
	const char *path;
	unsigned line;
};

static void *place_of(struct settings *settings, const struct setting *setting)
{
	return (char *)settings + setting->offset;
}

static void set_defaults(struct settings *settings)
{
	char unused[1];
	struct text expected = TEXT(unused);

	settings->broken = settings->gpu.unknown = false;
	settings->set = 0;
	memory_assign(settings->problem.text, NULL, 1);
	for (size_t i = 0; i < setting_count; i++) {
		const struct setting *setting = &setting_table[i];
		char *place = place_of(settings, setting);

		if (setting->fallback[0])
			setting_parse(setting, setting->fallback, FROM_HOST, place, &expected);
		else if (place[0]) /* Reading first leaves an unused page clean. */
			place[0] = '\0';
	}
}

static printf_like(2, 3) void complain(struct reader *reader, const char *format, ...)
{
	char buffer[sizeof(struct error)];
	struct text cause = TEXT(buffer);

	if (reader->settings->broken)
		return;
	text_add_varargs(&cause, format);
	reader->settings->broken = true;
	error_set(&reader->settings->problem, 0, "%s, line %u: %s", reader->path, reader->line, buffer);
}

/* A comment starts the line or follows a blank, outside quotes. So a path may hold a "#". */
static void cut_comment(char *line)
{
	char quote = '\0';

	for (char *c = line; *c; c++) {
		bool after_blank = c == line || c[-1] == ' ' || c[-1] == '\t';

		if (quote && *c == quote) {
			quote = '\0';
			if (c[1] == '#')
				c[1] = '\0';
		} else if (!quote && (*c == '"' || *c == '\'') && (after_blank || c[-1] == '=')) {
			quote = *c;
		} else if (!quote && (*c == '#' || *c == ';') && after_blank) {
			*c = '\0';
			return;
		}
	}
}

/* Drops the quotes around a value, or around each of its words. False if one is left open. */
static bool unquote(char *value)
{
	char quote = '\0', *out = value;

	for (const char *c = value; *c; c++)
		if (quote && *c == quote)
			quote = '\0';
		else if (!quote && (*c == '"' || *c == '\'') && (c == value || strchr(" \t,", c[-1])))
			quote = *c;
		else
			*out++ = *c;
	*out = '\0';
	return !quote;
}

static void apply(struct reader *reader, const struct setting *setting, const char *value)
{
	struct settings *settings = reader->settings;
	bool again = (settings->set & setting_bit(setting)) && !setting_repeats(setting);
	char buffer[512], earlier[sizeof(settings->runtime)];
	struct text expected = TEXT(buffer);
	void *place = place_of(settings, setting);

	if (again)
		memcpy(earlier, place, setting->size);
	if (!setting_parse(setting, value, FROM_HOST, place, &expected)) {
		complain(reader, "%s cannot be '%.200s': expected %s", setting->name, value, buffer);
		return;
	}
	settings->set |= setting_bit(setting);
	if (again && memcmp(earlier, place, setting->size) != 0) {
		memcpy(place, earlier, setting->size);
		complain(reader, "%s was given another value further up; keep one of the two", setting->name);
	}
}

static void parse_line(struct reader *reader, char *line)
{
	const struct setting *setting;
	char *key, *value;

	/* Pasted from a web page. */
	for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
		space[0] = space[1] = ' ';
	cut_comment(line);
	value = string_trim(line);
	if (!value[0])
		return;
	key = string_trim(strsep(&value, "="));
	if (!value) {
		complain(reader, "expected KEY = VALUE, not '%.200s'", key);
		return;
	}
	value = string_trim(value);
	unquote(key);
	setting = setting_find(key);
	if (!setting && setting_suggest(key))
		complain(reader, "unknown setting '%.200s'; did you mean %s?", key, setting_suggest(key));
	else if (!setting)
		complain(reader, "unknown setting '%.200s'", key);
	else if (!(setting->sources & FROM_HOST))
		complain(reader, "%s is for a container to set; allow that with container_settings",
		         setting->name);
	else if (!unquote(value))
		complain(reader, "the value of %s has no closing quote", setting->name);
	else
		apply(reader, setting, string_trim(value));
}

void settings_parse(struct settings *settings, char *data, size_t length, const char *path)
{
	struct reader reader = { settings, path, 0 };
	const char *end = data + length;

	set_defaults(settings);
	if (skip_prefix(data, UTF8_BOM))
		data += strlen(UTF8_BOM);
	while (data < end) {
		char *line = data;
		size_t span = 0;

		while (line + span < end && line[span] != '\n' && line[span] != '\r')
			span++;
		data += span + 1 + (line + span + 1 < end && line[span] == '\r' && line[span + 1] == '\n');
		line[span] = '\0';
		reader.line++;
		if (strlen(line) < span)
			complain(&reader, "it holds NUL bytes, as UTF-16 does; save the file as UTF-8");
		else
			parse_line(&reader, line);
	}
}

void settings_load(struct settings *settings, const char *path)
{
	cleanup_arena struct arena arena = { .limit = 4 * CONFIG_SIZE_MAX };
	size_t length = 0;
	char *data = NULL;
	int r = file_load_at(&arena, AT_FDCWD, path, CONFIG_SIZE_MAX, &data, &length);

	if (r == 0) {
		settings_parse(settings, data, length, path);
		return;
	}
	set_defaults(settings);
	settings->broken = settings->gpu.unknown = r != -ENOENT;
	if (r == -EFBIG)
		error_set(&settings->problem, 0, "%s: larger than the limit of %d MiB", path, CONFIG_MIB_MAX);
	else if (settings->broken)
		error_set(&settings->problem, r, "cannot read %s", path);
}

/* A container's own settings, from its environment and its annotations. */

#define VARIABLE_PREFIX "QUIETUS_"
#define WARNINGS_MAX 8

/* The value that counts for each key, and where it came from. */
struct requested_settings {
	struct requested_value {
		const char *prefix, *key, *value;
		int key_length;
	} list[SETTINGS_MAX];
	unsigned warnings;
};

static void *container_place_of(struct container_settings *container, const struct setting *setting)
{
	return (char *)container + (setting->offset - offsetof(struct settings, container));
}

static void collect(struct requested_settings *requested, struct requested_value given)
{
	const struct setting *setting;
	char key[64];

	FORMAT(key, "%.*s", given.key_length, given.key);
	setting = setting_find(key);
	/* quietus sets these itself. */
	if (streq(key, "TICKET") || streq(key, "ASSIGNED_GPUS") || streq(key, "assigned-gpus"))
		return;
	if (setting)
		requested->list[setting - setting_table] = given;
	else if (requested->warnings++ < WARNINGS_MAX)
		log_warning("ignoring %s%s, which is not a setting", given.prefix, key);
}

static void collect_all(struct requested_settings *requested, const struct json *spec)
{
	json_foreach(variable, json_path(spec, "process.env")) {
		const char *key = skip_prefix(json_string_or(variable, ""), VARIABLE_PREFIX);
		const char *equals = key ? strchr(key, '=') : NULL;

		if (equals)
			collect(requested, (struct requested_value){ VARIABLE_PREFIX, key, equals + 1,
			                                             (int)(equals - key) });
	}
	json_foreach(annotation, json_get(spec, "annotations")) {
		const char *key = skip_prefix(annotation->key, ANNOTATION_PREFIX);

		if (key)
			collect(requested, (struct requested_value){ ANNOTATION_PREFIX, key, annotation->text,
			                                             (int)strlen(key) });
	}
}

/* The longest that a container gets, or 0 for no cap. A default is not the host's choice, and caps nothing.
 */
static uint64_t cap_of(const struct settings *settings, const struct setting *setting)
{
	const uint64_t *hosts_ms = (const void *)((const char *)settings + setting->offset);

	return MAX(settings->set & setting_bit(setting) ? *hosts_ms : 0, setting->least_cap);
}

/* No refusal, since the value may be the image's, and be right on other hosts. */
static void cut_to_cap(const struct settings *settings, const struct setting *setting,
                       const struct requested_value *given, uint64_t *ms)
{
	uint64_t cap_ms = cap_of(settings, setting);
	bool is_off = setting->type == SETTING_DURATION_OR_OFF && *ms == 0;

	if (cap_ms == 0 || (*ms <= cap_ms && !is_off))
		return;
	*ms = cap_ms;
	log_warning("%s%.*s is '%.200s', but this host allows at most %s, so that applies", given->prefix,
	            given->key_length, given->key, given->value, FORMAT_DURATION(cap_ms));
}

static int apply_requested(const struct settings *settings, const struct setting *setting,
                           const struct requested_value *given, struct container_settings *container,
                           struct error *error)
{
	char buffer[512];
	struct text valid = TEXT(buffer);

	if (!(settings->allowed_keys & setting_bit(setting))) {
		setting_list(&valid, settings->allowed_keys);
		return fail(error, -EPERM,
		            "%s%.*s: containers may not set %s here; container_settings in %s allows %s",
		            given->prefix, given->key_length, given->key, setting->name,
		            INSTALLED(CONFIG_PATH), buffer);
	}
	if (!setting_parse(setting, given->value, FROM_CONTAINER, container_place_of(container, setting),
	                   &valid))
		return fail(error, -EINVAL, "%s%.*s cannot be '%.200s': expected %s", given->prefix,
		            given->key_length, given->key, given->value, buffer);
	if (setting->capped)
		cut_to_cap(settings, setting, given, container_place_of(container, setting));
	return 0;
}

int settings_for_container(const struct settings *settings, const struct json *spec,
                           struct container_settings *ret, struct error *error)
{
	const struct run_settings *hosts = &settings->container.run;
	bool under_cri = oci_under_cri(spec);
	struct requested_settings requested = {};
	char unused[1];
	struct text expected = TEXT(unused);
	int r = 0;

	*ret = settings->container;
	collect_all(&requested, spec);
	for (size_t i = 0; i < setting_count; i++) {
		const struct setting *setting = &setting_table[i];
		const struct requested_value *given = &requested.list[i];

		if (under_cri && setting->under_cri[0] && !(settings->set & setting_bit(setting)))
			setting_parse(setting, setting->under_cri, FROM_HOST,
			              container_place_of(ret, setting), &expected);
		/* An empty value is how a user cancels a variable that the image sets. */
		if (given->value && given->value[0]) {
			int result = apply_requested(settings, setting, given, ret, r < 0 ? NULL : error);

			r = r ?: result;
		}
	}
	ret->run.extra_grace_ms = ret->run.stop_grace_ms - MIN(ret->run.stop_grace_ms, hosts->stop_grace_ms);
	ret->run.host_thrash_timeout_ms = hosts->thrash_timeout_ms;
	return r;
}

bool settings_ask_for_gpus(const struct json *spec)
{
	struct requested_settings requested = { .warnings = WARNINGS_MAX };
	const char *value;

	collect_all(&requested, spec);
	value = requested.list[setting_find("gpus") - setting_table].value;
	return value && value[0];
}

void settings_edit(struct config_file *file, const char *name, const char *value)
{
	const char *text = file->text ?: "", *newline = strstr(text, "\r\n") ? "\r\n" : "\n";
	bool found = false;

	for (size_t at = skip_prefix(text, "\xef\xbb\xbf") ? 3 : 0; text[at];
	     at += strspn(text + at, "\r\n")) {
		const char *line = text + at + strspn(text + at, " \t\"'"),
			   *rest = line + strcspn(line, "\r\n");
		const char *key = file_set_format(file->set, "%.*s", (int)strcspn(line, " \t\r\n=\"'"), line);
		const char *comment = memmem(line, (size_t)(rest - line), " #", 2);

		if (setting_find(key) == setting_find(name)) {
			found = true;
			text = file_set_format(file->set, "%.*s%s = %s%s", (int)at, text, name, value,
			                       comment ?: rest);
		}
		if (file->set->arena.exhausted)
			return;
		at += strcspn(text + at, "\r\n");
	}
	if (!found)
		text = file_set_format(file->set, "%s%s%s = %s%s", text,
		                       !text[0] || has_suffix(text, "\n") ? "" : newline, name, value,
		                       newline);
	if (!streq(text, file->text ?: ""))
		file->text = text;
}
