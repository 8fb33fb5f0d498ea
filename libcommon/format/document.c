/* SPDX-License-Identifier: Apache-2.0 */
#include "format/document.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/parse.h"
#include "sys/file.h"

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
	if (field->type == FIELD_STRING)
		add_escaped(text, value);
	else if (field->type == FIELD_U64 || field->type == FIELD_OPTIONAL_U64)
		text_addf(text, "%" PRIu64, *(const uint64_t *)value);
	else if (field->type == FIELD_I32)
		text_addf(text, "%" PRId32, *(const int32_t *)value);
	else if (field->type == FIELD_CHOICE)
		text_add(text, CHOICE_NAME(field->choices, *(const unsigned *)value));
	else
		text_add(text, *(const bool *)value ? "yes" : "no");
}

static bool is_set(const struct field *field, const void *object)
{
	static const uint64_t zero;

	return memcmp((const char *)object + field->offset, &zero,
	              field->type == FIELD_STRING ? 1 : field->size) != 0;
}

static bool is_left_out(const struct field *fields, const void *object)
{
	bool optional = false;

	for (const struct field *field = fields; field->key[0]; field++) {
		if (field->decides && is_set(field, object))
			return false;
		optional |= field->decides;
	}
	return optional;
}

void fields_print(struct text *text, const char *tag, const struct field *fields, const void *object)
{
	if (is_left_out(fields, object))
		return;
	text_add(text, tag);
	for (const struct field *field = fields; field->key[0]; field++) {
		if (field->type == FIELD_OPTIONAL_U64 && !is_set(field, object))
			continue;
		text_addf(text, " %s=", field->key);
		print_value(text, field, (const char *)object + field->offset);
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
		*(unsigned *)value = index < 0 ? field->fallback : (unsigned)index;
		return string[0] ? 0 : -EBADMSG;
	}
	return -EBADMSG;
}

int fields_parse(char *pairs, const struct field *fields, void *object)
{
	for (char *value; (value = strsep(&pairs, " "));) {
		const char *key = strsep(&value, "=");
		const struct field *field = fields;

		if (!value)
			return -EBADMSG;
		while (field->key[0] && !streq(field->key, key))
			field++;
		if (field->key[0] && parse_value(value, field, (char *)object + field->offset) < 0)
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

static void print_lines(struct text *text, const struct line_type *type, const char *object)
{
	const void *stored_count = object + type->count_offset;
	size_t count = type->count_max > 0 ? *(const unsigned *)stored_count : 1;

	for (size_t i = 0; i < count; i++)
		fields_print(text, type->tag, type->fields, object + type->offset + i * type->item_size);
}

int document_print(const struct schema *schema, const void *object, struct text *text)
{
	document_begin(text, schema->kind, schema->version);
	for (const struct line_type *type = schema->lines; type->tag[0]; type++)
		if (type->print)
			type->print(text, (const char *)object + type->offset);
		else
			print_lines(text, type, object);
	return document_end(text);
}

/* Lines for which the array has no room are skipped. */
static int parse_array_item(const struct line_type *type, char *pairs, char *object)
{
	unsigned *count = (void *)(object + type->count_offset);
	char *item = object + type->offset + (size_t)*count * type->item_size;

	if (*count == type->count_max)
		return 0;
	++*count;
	memory_assign(item, NULL, type->item_size);
	return fields_parse(pairs, type->fields, item);
}

static int parse_line(const struct schema *schema, const char *tag, char *pairs, char *object)
{
	for (const struct line_type *type = schema->lines; type->tag[0]; type++) {
		if (!streq(type->tag, tag) && !streq(type->tag, "*"))
			continue;
		if (type->parse)
			return type->parse(tag, pairs, object + type->offset);
		if (type->count_max > 0)
			return parse_array_item(type, pairs, object);
		return fields_parse(pairs, type->fields, object + type->offset);
	}
	return 0;
}

int document_parse(const struct schema *schema, char *data, void *object)
{
	const char *header = skip_prefix(strsep(&data, "\n"), schema->kind);
	uint64_t version;

	if (schema->clear)
		schema->clear(object);
	if (!header || *header != ' ' || parse_u64(header + 1, &version) < 0 || version == 0)
		return -EBADMSG;
	if (version > schema->version)
		return -EPROTONOSUPPORT;
	for (char *pairs; (pairs = strsep(&data, "\n")) && data;) {
		const char *tag = strsep(&pairs, " ");
		int r;

		if (streq(tag, "end") && !*data)
			return schema->finish ? schema->finish(object) : 0;
		if (streq(tag, "end"))
			return -EBADMSG;
		r = pairs ? parse_line(schema, tag, pairs, object) : -EBADMSG;
		if (r < 0)
			return r == -ENOMEM ? r : -EBADMSG;
	}
	return -EBADMSG;
}

/* A kill reads a record, and must work when mmap() fails. This costs nothing until it is used. */
sparse_global char document_spare_buffer[DOCUMENT_SIZE_MAX];

static struct text buffer_new(const struct schema *schema)
{
	size_t size = schema->size_max ?: DOCUMENT_SIZE_MAX;
	char *data = pages_new(size);

	if (!data && size <= DOCUMENT_SIZE_MAX)
		data = document_spare_buffer;
	return (struct text){ data, size };
}

static void buffer_free(struct text *buffer)
{
	if (buffer->data != document_spare_buffer)
		pages_free(buffer->data, buffer->size);
}

#define cleanup_buffer __attribute__((cleanup(buffer_free)))

int document_load(const struct schema *schema, int dir, const char *name, void *object)
{
	cleanup_close int fd = file_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	cleanup_buffer struct text buffer = buffer_new(schema);
	int r = fd;

	if (fd >= 0)
		r = buffer.data ? file_reread(fd, buffer.data, buffer.size) : -ENOMEM;
	/* Something other than a file has the name. */
	if (r == -ELOOP || r == -EISDIR || r == -ESPIPE)
		return -EBADMSG;
	return r < 0 ? r : document_parse(schema, buffer.data, object);
}

int document_save(const struct schema *schema, int dir, const char *name, const void *object)
{
	cleanup_buffer struct text buffer = buffer_new(schema);
	int r = buffer.data ? document_print(schema, object, &buffer) : -ENOMEM;

	return r < 0 ? r : file_replace(dir, name, buffer.data, buffer.length, 0600, schema->replace_flags);
}
