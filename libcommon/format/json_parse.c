/* SPDX-License-Identifier: Apache-2.0 */
#include <yajl/yajl_parse.h>

#include "base/text.h"
#include "format/json.h"
#include "format/json_alloc.h"
#include "sys/file.h"

#define SUBSTITUTE '\x1a'

struct parser {
	struct json_allocator allocator;
	yajl_handle yajl;
	const char *data;
	size_t length, token_start, token_end;
	struct json *root, *open;
	const char *key;
	unsigned depth;
};

/* yajl tells where the current token ends. It starts after the previous one and any punctuation. */
static void locate_token(struct parser *parser)
{
	size_t end = yajl_get_bytes_consumed(parser->yajl), start = parser->token_end;

	/* A number that ends the input is reported later, from a buffer of yajl's own. */
	if (end <= start)
		end = parser->length;
	while (start < end && strchr(" \t\r\n\v\f,:", parser->data[start]))
		start++;
	parser->token_start = start;
	parser->token_end = end;
}

static char *copy_text(struct parser *parser, const void *bytes, size_t length)
{
	char *text = arena_copy(parser->allocator.arena, bytes, length);

	/* Cut off at a NUL, "kill\0x" would pass for "kill". */
	for (char *nul = text; nul && (nul = memchr(nul, '\0', length - (size_t)(nul - text)));)
		*nul = SUBSTITUTE;
	return text;
}

static struct json *add_value(struct parser *parser, enum json_type type, const char *text)
{
	struct json *value = text ? json_new(parser->allocator.arena, type) : NULL;

	if (!value)
		return NULL;
	locate_token(parser);
	value->text = text;
	value->source = parser->data + parser->token_start;
	value->source_length = (uint32_t)(parser->token_end - parser->token_start);
	if (json_is(parser->open, JSON_OBJECT))
		value->key = parser->key;
	if (parser->open)
		json_link(parser->open, value);
	else
		parser->root = value;
	return value;
}

static int on_null(void *parser)
{
	return add_value(parser, JSON_NULL, "null") != NULL;
}

static int on_bool(void *parser, int value)
{
	return add_value(parser, JSON_BOOL, value ? "true" : "false") != NULL;
}

static int on_number(void *parser, const char *digits, size_t length)
{
	struct json *value = add_value(parser, JSON_NUMBER, copy_text(parser, digits, length));

	if (value)
		value->source = NULL; /* its text is its source */
	return value != NULL;
}

static int on_string(void *parser, const unsigned char *bytes, size_t length)
{
	return add_value(parser, JSON_STRING, copy_text(parser, bytes, length)) != NULL;
}

static int on_key(void *context, const unsigned char *bytes, size_t length)
{
	struct parser *parser = context;

	locate_token(parser);
	parser->key = copy_text(parser, bytes, length);
	return parser->key != NULL;
}

static int open_container(struct parser *parser, enum json_type type)
{
	if (++parser->depth > JSON_DEPTH_MAX)
		return false;
	parser->open = add_value(parser, type, "");
	return parser->open != NULL;
}

static int on_object(void *parser)
{
	return open_container(parser, JSON_OBJECT);
}

static int on_array(void *parser)
{
	return open_container(parser, JSON_ARRAY);
}

static int on_end(void *context)
{
	struct parser *parser = context;

	locate_token(parser);
	parser->open->source_length = (uint32_t)(parser->data + parser->token_end - parser->open->source);
	parser->open = parser->open->parent;
	parser->depth--;
	return true;
}

static int explain(struct parser *parser, size_t offset, const char *name, struct error *error)
{
	unsigned line = line_number(parser->data, parser->data + MIN(offset, parser->length));

	if (parser->depth > JSON_DEPTH_MAX)
		return fail(error, -EBADMSG, "%s, line %u: JSON nested more than %d deep", name, line,
		            JSON_DEPTH_MAX);
	return fail(error, -EBADMSG, "%s, line %u: invalid JSON: %s", name, line,
	            string_trim((char *)yajl_get_error(parser->yajl, 0, NULL, 0)));
}

static int run(struct parser *parser, const char *name, struct error *error)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_bool,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_end,
		.yajl_start_array = on_array,
		.yajl_end_array = on_end,
	};

	if (setjmp(parser->allocator.exhausted))
		return -ENOMEM;
	parser->yajl = yajl_alloc(&callbacks, &parser->allocator.functions, parser);
	/* The runtimes accept any bytes in a string, so a spec that holds them must pass. */
	yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
	if (yajl_parse(parser->yajl, (const unsigned char *)parser->data, parser->length) != yajl_status_ok)
		return explain(parser, yajl_get_bytes_consumed(parser->yajl), name, error);
	if (yajl_complete_parse(parser->yajl) != yajl_status_ok)
		return explain(parser, parser->length, name, error);
	return 0;
}

static int too_large(const char *name, struct error *error)
{
	return fail(error, -EFBIG, "%s: larger than the limit of %zu MiB", name, JSON_SIZE_MAX / MIB);
}

int json_parse(struct arena *arena, const char *data, size_t length, const char *name, struct json **ret,
               struct error *error)
{
	struct parser parser = { .data = data, .length = length };
	int r;

	if (length > JSON_SIZE_MAX)
		return too_large(name, error);
	json_allocator_init(&parser.allocator, arena);
	r = run(&parser, name, error);
	if (arena->exhausted)
		return fail(error, -ENOMEM, "%s: not enough memory for its JSON values", name);
	if (r == 0)
		*ret = parser.root;
	return r;
}

int json_read(struct arena *arena, int fd, const char *name, struct json **ret, struct error *error)
{
	size_t length = 0;
	char *data = NULL;
	int r = file_load(arena, fd, JSON_SIZE_MAX, &data, &length);

	if (r == -EFBIG)
		return too_large(name, error);
	if (r < 0)
		return fail_because(error, r, "cannot read %s", name);
	return json_parse(arena, data, length, name, ret, error);
}

int json_load(struct arena *arena, const char *path, struct json **ret, struct error *error)
{
	cleanup_close int fd = file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);

	if (fd < 0)
		return fail_because(error, fd, "cannot open %s", path);
	return json_read(arena, fd, path, ret, error);
}
