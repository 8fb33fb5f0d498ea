/* SPDX-License-Identifier: Apache-2.0 */
/* yajl crashes if its allocator returns NULL, so this one jumps out of yajl instead. */

#include <setjmp.h>
#include <yajl/yajl_common.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

#include "base/memory.h"
#include "base/text.h"
#include "format/json.h"
#include "sys/file.h"

struct json_allocator {
	yajl_alloc_funcs functions;
	struct arena *arena;
	jmp_buf exhausted;
};

/* Precedes each block, since realloc() is not told the old size. */
union block {
	size_t size;
	max_align_t alignment;
};

static void *allocate(void *context, size_t size)
{
	struct json_allocator *allocator = context;
	union block *block = arena_alloc(allocator->arena, sizeof(*block) + size);

	if (!block)
		longjmp(allocator->exhausted, 1);
	block->size = size;
	return block + 1;
}

static void *reallocate(void *context, void *old, size_t size)
{
	void *larger = allocate(context, size);

	if (old)
		memcpy(larger, old, MIN(size, ((union block *)old - 1)->size));
	return larger;
}

static void release(void *context, void *block)
{
	/* The arena frees everything at once. */
}

/* Call setjmp(allocator->exhausted) before yajl runs. All that yajl holds is in the arena, so none leaks. */
static void json_allocator_init(struct json_allocator *allocator, struct arena *arena)
{
	allocator->functions = (yajl_alloc_funcs){ allocate, reallocate, release, allocator };
	allocator->arena = arena;
}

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

static int run_parser(struct parser *parser, const char *name, struct error *error)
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
	r = run_parser(&parser, name, error);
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

static const char *run_printer(struct printer *printer, const struct json *value, const char *indent)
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
	return run_printer(&printer, value, indent);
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
