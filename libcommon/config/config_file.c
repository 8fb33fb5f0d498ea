/* SPDX-License-Identifier: Apache-2.0 */
#include "config/config_file.h"

#include "base/memory.h"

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
		else if (place[0]) /* Read before writing, so that an unused page is not dirtied. */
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

	/* No-break spaces come with text that is pasted from a web page. */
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

void settings_edit(struct config_file *file, const char *name, const char *value)
{
	const char *text = file->text ?: "", *newline = strstr(text, "\r\n") ? "\r\n" : "\n";
	bool found = false;

	for (size_t at = skip_prefix(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0; text[at];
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
