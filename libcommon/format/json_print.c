/* SPDX-License-Identifier: Apache-2.0 */
#include <yajl/yajl_gen.h>

#include "base/text.h"
#include "format/json.h"
#include "format/json_alloc.h"
#include "sys/file.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

struct printer {
	struct json_allocator allocator;
	yajl_gen yajl;
};

/* yajl_gen_number() copies its text unchecked, which suits anything that is JSON already. */
static void print_verbatim(struct printer *printer, const char *json, size_t length)
{
	yajl_gen_number(printer->yajl, json, length);
}

/* Whether valid UTF-8 has a character that a terminal must not get, and that yajl would pass on. */
static bool needs_own_escapes(const char *string)
{
	for (uint32_t code = 0; *string;) {
		string += utf8_decode(string, &code);
		if (code > ' ' && !code_point_is_printable(code))
			return true;
	}
	return false;
}

static void print_escaped(struct printer *printer, const char *string)
{
	size_t size = strlen(string) * strlen("\\u0000") + sizeof("\"\"");
	struct text json = text_over(printer->allocator.functions.malloc(&printer->allocator, size), size);

	text_add(&json, "\"");
	for (size_t length; *string; string += length) {
		uint32_t code = 0;

		length = utf8_decode(string, &code);
		if (code_point_is_printable(code) && code != '"' && code != '\\')
			text_add_bytes(&json, string, length);
		else if (code <= 0xffff)
			text_addf(&json, "\\u%04x", code);
		else /* a surrogate pair */
			text_addf(&json, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10),
			          0xdc00 + (code & 0x3ff));
	}
	text_add(&json, "\"");
	print_verbatim(printer, json.data, json.length);
}

static void print_string(struct printer *printer, const char *string, bool is_key)
{
	size_t size = strlen(string) * strlen(REPLACEMENT_CHARACTER) + 1;
	struct text valid = text_over(printer->allocator.functions.malloc(&printer->allocator, size), size);

	while (*string) {
		uint32_t code = 0;
		size_t length = utf8_decode(string, &code);

		/* yajl escapes the C0 controls, but a terminal obeys the C1 controls too. */
		if (length == 0 || (code >= 0x80 && code <= 0x9f))
			text_add(&valid, REPLACEMENT_CHARACTER);
		else
			text_add_bytes(&valid, string, length);
		string += MAX(length, 1);
	}
	/* yajl takes no key verbatim. The keys that people are shown are quietus's own. */
	if (!is_key && needs_own_escapes(valid.data))
		print_escaped(printer, valid.data);
	else
		yajl_gen_string(printer->yajl, (const unsigned char *)valid.data, valid.length);
}

static void print_value(struct printer *printer, const struct json *value)
{
	bool object = value->type == JSON_OBJECT;

	if (value->source) {
		print_verbatim(printer, value->source, value->source_length);
	} else if (value->type == JSON_STRING) {
		print_string(printer, value->text, false);
	} else if (!object && value->type != JSON_ARRAY) {
		print_verbatim(printer, value->text, strlen(value->text));
	} else if (!value->first) {
		print_verbatim(printer, object ? "{}" : "[]", 2);
	} else {
		(object ? yajl_gen_map_open : yajl_gen_array_open)(printer->yajl);
		json_foreach(child, value) {
			if (object)
				print_string(printer, child->key, true);
			print_value(printer, child);
		}
		(object ? yajl_gen_map_close : yajl_gen_array_close)(printer->yajl);
	}
}

static const char *run(struct printer *printer, const struct json *value, const char *indent)
{
	const unsigned char *text = NULL;

	if (setjmp(printer->allocator.exhausted))
		return NULL;
	printer->yajl = yajl_gen_alloc(&printer->allocator.functions);
	if (indent) {
		yajl_gen_config(printer->yajl, yajl_gen_beautify, 1);
		yajl_gen_config(printer->yajl, yajl_gen_indent_string, indent);
	}
	print_value(printer, value);
	/* Indented output ends with a newline by itself. */
	if (!indent)
		yajl_gen_reset(printer->yajl, "\n");
	yajl_gen_get_buf(printer->yajl, &text, &(size_t){ 0 });
	return (const char *)text;
}

const char *json_print(const struct json *value, const char *indent)
{
	struct printer printer = {};

	if (!value || value->arena->exhausted)
		return NULL;
	json_allocator_init(&printer.allocator, value->arena);
	return run(&printer, value, indent);
}

int json_write(const struct json *value, const char *indent, int fd)
{
	const char *text = json_print(value, indent);

	return text ? write_all(fd, text, strlen(text)) : -ENOMEM;
}

int json_save(const struct json *value, int dir, const char *path, mode_t mode, unsigned flags)
{
	const char *text = json_print(value, NULL);

	return text ? file_replace(dir, path, text, strlen(text), mode, flags) : -ENOMEM;
}
