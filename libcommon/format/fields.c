/* SPDX-License-Identifier: Apache-2.0 */
#include "format/fields.h"

#include <inttypes.h>

#include "base/parse.h"

static void add_escaped(struct text *text, const char *string)
{
	for (; *string; string++)
		if (*string > ' ' && *string < 0x7f && *string != '%')
			text_add_bytes(text, string, 1);
		else
			text_addf(text, "%%%02X", (unsigned char)*string);
}

static void print_value(struct text *text, const struct field *field, const void *value)
{
	char name[32];

	switch ((enum field_type)field->type) {
	case FIELD_STRING:
		add_escaped(text, value);
		break;
	case FIELD_U64:
	case FIELD_OPTIONAL_U64:
		text_addf(text, "%" PRIu64, *(const uint64_t *)value);
		break;
	case FIELD_I32:
		text_addf(text, "%" PRId32, *(const int32_t *)value);
		break;
	case FIELD_BOOL:
		text_add(text, *(const bool *)value ? "yes" : "no");
		break;
	case FIELD_CHOICE:
		text_add(text, choice_name(field->choices, *(const unsigned *)value, name));
		break;
	}
}

void fields_print(struct text *text, const char *tag, const struct field *fields, const void *object)
{
	text_add(text, tag);
	for (const struct field *field = fields; field->key[0]; field++) {
		const void *value = (const char *)object + field->offset;

		if (field->type == FIELD_OPTIONAL_U64 && *(const uint64_t *)value == 0)
			continue;
		text_addf(text, " %s=", field->key);
		print_value(text, field, value);
	}
	text_add(text, "\n");
}

static int parse_escaped(const char *escaped, char *buffer, size_t size)
{
	struct text text = text_over(buffer, size);

	while (*escaped) {
		char byte = *escaped++;

		if (byte == '%') {
			char digits[3];
			const char *cursor = digits;
			uint64_t code = 0;

			COPY(digits, escaped);
			if (parse_digits(&cursor, 16, &code) < 0 || cursor != digits + 2 || code == 0)
				return -EBADMSG;
			byte = (char)code;
			escaped += 2;
		}
		text_add_bytes(&text, &byte, 1);
	}
	return text.truncated ? -EBADMSG : 0;
}

static int parse_i32(const char *string, int32_t *ret)
{
	bool negative = string[0] == '-';
	uint64_t magnitude;

	if (parse_u64(string + negative, &magnitude) < 0 || magnitude > INT32_MAX)
		return -EBADMSG;
	*ret = negative ? -(int32_t)magnitude : (int32_t)magnitude;
	return 0;
}

static int parse_value(const char *string, const struct field *field, void *value)
{
	int index;

	switch ((enum field_type)field->type) {
	case FIELD_STRING:
		return parse_escaped(string, value, field->size);
	case FIELD_U64:
	case FIELD_OPTIONAL_U64:
		return parse_u64(string, value);
	case FIELD_I32:
		return parse_i32(string, value);
	case FIELD_BOOL:
		return parse_bool(string, value);
	case FIELD_CHOICE:
		index = parse_choice(field->choices, string);
		if (index >= 0)
			*(unsigned *)value = (unsigned)index;
		return index;
	}
	return -EBADMSG;
}

int fields_parse(char *pairs, const struct field *fields, void *object)
{
	for (char *value; (value = strsep(&pairs, " "));) {
		const char *key = strsep(&value, "=");

		if (!value)
			return -EBADMSG;
		for (const struct field *field = fields; field->key[0]; field++)
			if (streq(field->key, key) &&
			    parse_value(value, field, (char *)object + field->offset) < 0)
				return -EBADMSG;
	}
	return 0;
}

void document_begin(struct text *text, const char *kind, unsigned version)
{
	text_addf(text, "%s %u\n", kind, version);
}

int document_end(struct text *text)
{
	text_add(text, "end\n");
	return text->truncated ? -ENOBUFS : 0;
}

int document_parse(char *data, const char *kind, unsigned version, document_line_fn on_line, void *context)
{
	const char *header = skip_prefix(strsep(&data, "\n"), kind);
	uint64_t found;

	if (!header || *header != ' ' || parse_u64(header + 1, &found) < 0 || found == 0)
		return -EBADMSG;
	if (found > version)
		return -EPROTONOSUPPORT;
	for (char *pairs; (pairs = strsep(&data, "\n")) && data;) {
		const char *tag = strsep(&pairs, " ");

		if (streq(tag, "end"))
			return *data ? -EBADMSG : 0;
		if (!pairs || on_line(tag, pairs, context) < 0)
			break;
	}
	return -EBADMSG;
}
