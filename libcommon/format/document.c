/* SPDX-License-Identifier: Apache-2.0 */
#include "format/document.h"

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

/* An entry is "TAG#INDEX KEY=VALUE" for a key, "TAG#INDEX=KEY WORD" for a word, or "# TAG PAIRS". */
#define WHOLE_LINE "# "

static printf_like(2, 3) int keep(struct unknown_fields *unknown, const char *format, ...)
{
	struct text entry;

	if (!unknown)
		return 0;
	if (unknown->length == sizeof(unknown->entries))
		return -EPROTONOSUPPORT;
	entry = text_over(unknown->entries + unknown->length, sizeof(unknown->entries) - unknown->length);
	text_add_varargs(&entry, format);
	unknown->length += entry.length + 1;
	return entry.truncated ? -EPROTONOSUPPORT : 0;
}

/* What follows the prefix in the next entry that has it. Start with NULL. */
static const char *next_kept(const struct unknown_fields *unknown, const char *prefix, const char *previous)
{
	if (!unknown)
		return NULL;
	for (const char *entry = previous ? strchr(previous, '\0') + 1 : unknown->entries;
	     entry < unknown->entries + unknown->length; entry += strlen(entry) + 1)
		if (skip_prefix(entry, prefix))
			return entry + strlen(prefix);
	return NULL;
}

int unknown_line_keep(struct unknown_fields *unknown, const char *tag, const char *pairs)
{
	return keep(unknown, WHOLE_LINE "%s %s", tag, pairs);
}

void unknown_lines_print(struct text *text, const struct unknown_fields *unknown)
{
	for (const char *line = NULL; (line = next_kept(unknown, WHOLE_LINE, line));)
		text_addf(text, "%s\n", line);
}

/* The unknown word stands for as long as nothing has changed the value that it was taken for. */
const char *field_word(const char *tag, unsigned index, const struct field *field, const void *object,
                       const struct unknown_fields *unknown, char word[static 32])
{
	unsigned choice = *(const unsigned *)((const char *)object + field->offset);
	const char *kept = NULL;
	char prefix[64];

	if (choice == field->fallback && FORMAT(prefix, "%s#%u=%s ", tag, index, field->key))
		kept = next_kept(unknown, prefix, NULL);
	return kept ?: choice_name(field->choices, choice, word);
}

static void print_value(struct text *text, const struct field *field, const void *value)
{
	if (field->type == FIELD_STRING)
		add_escaped(text, value);
	else if (field->type == FIELD_U64 || field->type == FIELD_OPTIONAL_U64)
		text_addf(text, "%" PRIu64, *(const uint64_t *)value);
	else if (field->type == FIELD_I32)
		text_addf(text, "%" PRId32, *(const int32_t *)value);
	else
		text_add(text, *(const bool *)value ? "yes" : "no");
}

void fields_print_kept(struct text *text, const char *tag, unsigned index, const struct field *fields,
                       const void *object, const struct unknown_fields *unknown)
{
	char word[32];

	text_add(text, tag);
	for (const struct field *field = fields; field->key[0]; field++) {
		const void *value = (const char *)object + field->offset;

		if (field->type == FIELD_OPTIONAL_U64 && *(const uint64_t *)value == 0)
			continue;
		text_addf(text, " %s=", field->key);
		if (field->type == FIELD_CHOICE)
			text_add(text, field_word(tag, index, field, object, unknown, word));
		else
			print_value(text, field, value);
	}
	FORMAT(word, "%s#%u ", tag, index);
	for (const char *pair = NULL; (pair = next_kept(unknown, word, pair));)
		text_addf(text, " %s", pair);
	text_add(text, "\n");
}

void fields_print(struct text *text, const char *tag, const struct field *fields, const void *object)
{
	fields_print_kept(text, tag, 0, fields, object, NULL);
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
		*(unsigned *)value = index < 0 ? field->fallback : (unsigned)index;
		return index >= 0 ? 0 : string[0] ? -ENOENT : -EBADMSG;
	}
	return -EBADMSG;
}

int fields_parse_keeping(char *pairs, const char *tag, unsigned index, const struct field *fields,
                         void *object, struct unknown_fields *unknown)
{
	int r = 0;

	for (char *value; r == 0 && (value = strsep(&pairs, " "));) {
		const char *key = strsep(&value, "=");
		const struct field *field = fields;

		if (!value)
			return -EBADMSG;
		while (field->key[0] && !streq(field->key, key))
			field++;
		if (!field->key[0])
			r = keep(unknown, "%s#%u %s=%s", tag, index, key, value);
		else if ((r = parse_value(value, field, (char *)object + field->offset)) == -ENOENT)
			r = keep(unknown, "%s#%u=%s %s", tag, index, key, value);
		else if (r < 0)
			r = -EBADMSG;
	}
	return r;
}

int fields_parse(char *pairs, const struct field *fields, void *object)
{
	return fields_parse_keeping(pairs, "", 0, fields, object, NULL);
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
		int r;

		if (streq(tag, "end"))
			return *data ? -EBADMSG : 0;
		r = pairs ? on_line(tag, pairs, context) : -EBADMSG;
		if (r < 0)
			return r == -EPROTONOSUPPORT || r == -ENOMEM ? r : -EBADMSG;
	}
	return -EBADMSG;
}
