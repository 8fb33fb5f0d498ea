/* SPDX-License-Identifier: Apache-2.0 */
#include "format/toml.h"

#include "base/text.h"

#define DEPTH_MAX 32
#define VALUES_MAX 10000

struct parser {
	struct arena *arena;
	struct error *error;
	const char *name, *text, *at;
	char *strings; /* where the next decoded byte goes */
	unsigned values;
};

static int refuse(const struct parser *parser, const char *cause)
{
	/* An editor shows neither. */
	if (parser->at[0] == '\r' && parser->at[1] != '\n')
		cause = "a line ends in a carriage return alone";
	else if (skip_prefix(parser->at, "\xc2\xa0"))
		cause = "a no-break space";
	return fail(parser->error, -EINVAL, "%s, line %u: %s", parser->name,
	            line_number(parser->text, parser->at), cause);
}

static int refuse_twice(const struct parser *parser, const struct json *earlier)
{
	return fail(parser->error, -EINVAL, "%s, line %u: %s is already defined on line %u", parser->name,
	            line_number(parser->text, parser->at), earlier->key,
	            line_number(parser->text, earlier->source));
}

static bool take(struct parser *parser, const char *token)
{
	const char *rest = skip_prefix(parser->at, token);

	parser->at = rest ?: parser->at;
	return rest;
}

static void skip(struct parser *parser, const char *characters)
{
	parser->at += strspn(parser->at, characters);
}

static bool take_line_end(struct parser *parser)
{
	skip(parser, " \t");
	if (*parser->at == '#')
		parser->at += strcspn(parser->at, "\r\n");
	return take(parser, "\n") || take(parser, "\r\n");
}

static void skip_empty_lines(struct parser *parser)
{
	while (take_line_end(parser))
		;
}

static bool read_code_point(struct parser *parser, size_t length)
{
	static const unsigned char first_bits[] = { 0, 0xc0, 0xe0, 0xf0 };
	char digits[9] = "";
	unsigned long code;
	unsigned more;

	if (strspn(parser->at, "0123456789abcdefABCDEF") < length)
		return false;
	code = strtoul(memcpy(digits, parser->at, length), NULL, 16);
	more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	*parser->strings++ = (char)(first_bits[more] | code >> 6 * more);
	while (more--)
		*parser->strings++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	parser->at += length;
	return code > 0 && code <= 0x10ffff;
}

static bool read_escape(struct parser *parser, bool multiline)
{
	static const char letters[] = "btnfr\"\\", meanings[] = "\b\t\n\f\r\"\\";
	const char *letter = *parser->at ? strchr(letters, *parser->at) : NULL;

	if (take(parser, "u") || take(parser, "U"))
		return read_code_point(parser, parser->at[-1] == 'u' ? 4 : 8);
	if (letter) {
		*parser->strings++ = meanings[letter - letters];
		parser->at++;
		return true;
	}
	if (!multiline || parser->at[strspn(parser->at, " \t\r")] != '\n')
		return false;
	skip(parser, " \t\r\n");
	return true;
}

/* A string in any of the four kinds of quotes, or else a run of the `bare` characters. */
static int read_string(struct parser *parser, const char *bare, const char **ret)
{
	const char quote[] = { *parser->at, '\0' };
	bool quoted = quote[0] == '"' || quote[0] == '\'';
	size_t marks = strspn(parser->at, quote) >= 3 ? 3 : 1;

	*ret = parser->strings;
	while (!quoted && *parser->at && strchr(bare, *parser->at))
		*parser->strings++ = *parser->at++;
	parser->at += quoted ? marks : 0;
	if (quoted && marks == 3 && !take(parser, "\n"))
		take(parser, "\r\n");
	/* Up to two quotes before the closing three belong to the string. */
	while (quoted && (marks == 1 ? *parser->at != quote[0] : strspn(parser->at, quote) != 3)) {
		if (!*parser->at || (*parser->at == '\n' && marks == 1))
			return refuse(parser, "a string is not closed");
		if (quote[0] == '\'' || !take(parser, "\\"))
			*parser->strings++ = *parser->at++;
		else if (!read_escape(parser, marks == 3))
			return refuse(parser, "a bad escape in a string");
	}
	parser->at += quoted ? marks : 0;
	*parser->strings++ = '\0';
	return 0;
}

static int add_node(struct parser *parser, struct json *parent, const char *key, struct json **ret)
{
	unsigned depth = 0;

	for (const struct json *above = parent; above; above = above->parent)
		depth++;
	if (depth > DEPTH_MAX)
		return refuse(parser, "values are nested too deeply");
	if (++parser->values > VALUES_MAX)
		return refuse(parser, "more than 10000 values");
	*ret = json_new(parser->arena, JSON_OBJECT);
	if (!*ret)
		return fail(parser->error, -ENOMEM, "%s: out of memory", parser->name);
	(*ret)->key = key;
	json_link(parent, *ret);
	return 0;
}

/* Follows a dotted key from *node, and makes what is missing. Only a value has a `source_length`. */
static int read_key(struct parser *parser, bool in_header, struct json **node)
{
	for (;;) {
		struct json *table = *node;
		const char *key;
		int r;

		skip(parser, " \t");
		if (!*parser->at || !strchr(TOML_BARE_KEY "\"'", *parser->at))
			return refuse(parser, "expected a key");
		r = read_string(parser, TOML_BARE_KEY, &key);
		if (r == 0 && !(*node = json_get(table, key)))
			r = add_node(parser, table, key, node);
		skip(parser, " \t");
		if (r < 0 || !take(parser, "."))
			return r;
		if ((*node)->source_length)
			return refuse_twice(parser, *node);
		if (!in_header && !(*node)->source)
			(*node)->source = parser->at;
		if ((*node)->type == JSON_ARRAY)
			*node = (*node)->last;
	}
}

static int read_value(struct parser *parser, struct json *node);

static int read_pair(struct parser *parser, struct json **node)
{
	int r = read_key(parser, false, node);

	if (r < 0)
		return r;
	if ((*node)->source || (*node)->first)
		return (*node)->source ? refuse_twice(parser, *node) : refuse(parser, "that key is a table");
	if (!take(parser, "="))
		return refuse(parser, "expected = after the key");
	skip(parser, " \t");
	return read_value(parser, *node);
}

static int read_members(struct parser *parser, struct json *parent, enum json_type type)
{
	const char *closing = type == JSON_ARRAY ? "]" : "}";

	parent->type = type;
	for (skip_empty_lines(parser); !take(parser, closing); skip_empty_lines(parser)) {
		struct json *member = parent;
		int r = type == JSON_ARRAY ? add_node(parser, parent, NULL, &member)
		                           : read_pair(parser, &member);

		if (r == 0 && type == JSON_ARRAY)
			r = read_value(parser, member);
		if (r < 0)
			return r;
		skip_empty_lines(parser);
		if (!take(parser, ",") && *parser->at != *closing)
			return refuse(parser, type == JSON_ARRAY ? "expected , or ] in an array"
			                                         : "expected , or } in an inline table");
	}
	return 0;
}

/* Numbers and dates are only distinguished from bare words. The caller validates them. */
static int read_scalar(struct parser *parser, struct json *node)
{
	int r = read_string(parser, TOML_BARE_KEY "+.:", &node->text);
	const char *text = node->text;

	node->type = strchr("\"'", *node->source) ? JSON_STRING : JSON_NUMBER;
	if (r < 0 || (*node->source && node->type == JSON_STRING))
		return r;
	if (streq(text, "true") || streq(text, "false"))
		node->type = JSON_BOOL;
	else if (!strspn(text, "0123456789+-") && !streq(text, "inf") && !streq(text, "nan"))
		return refuse(parser, "expected a value; a string needs quotes");
	if (strlen(text) == strlen("1979-05-27") && text[4] == '-' && take(parser, " "))
		skip(parser, "0123456789:.+-Zz");
	return 0;
}

static int read_value(struct parser *parser, struct json *node)
{
	int r;

	node->source = parser->at;
	if (take(parser, "["))
		r = read_members(parser, node, JSON_ARRAY);
	else if (take(parser, "{"))
		r = read_members(parser, node, JSON_OBJECT);
	else
		r = read_scalar(parser, node);
	node->source_length = (uint32_t)(parser->at - node->source);
	return r;
}

static int read_header(struct parser *parser, struct json **node)
{
	bool is_array = take(parser, "[");
	int r = read_key(parser, true, node);
	struct json *table = *node;

	if (r < 0)
		return r;
	if (table->source && (!is_array || table->type != JSON_ARRAY || table->source_length))
		return refuse_twice(parser, table);
	if (is_array && table->first && !table->source)
		return refuse(parser, "that key is a table");
	if (!take(parser, is_array ? "]]" : "]"))
		return refuse(parser, "expected ] after the table's name");
	table->source = parser->at;
	table->type = is_array ? JSON_ARRAY : JSON_OBJECT;
	return is_array ? add_node(parser, table, NULL, node) : 0;
}

static int read_statement(struct parser *parser, const char *start, struct toml *toml, struct json **section)
{
	struct toml_statement *statement = arena_alloc(parser->arena, sizeof(*statement));
	bool is_header = take(parser, "[");
	struct json *node = is_header ? toml->root : *section;
	int r = is_header ? read_header(parser, &node) : read_pair(parser, &node);
	const char *value_end = parser->at;

	if (r < 0 || !statement)
		return r ?: refuse(parser, "out of memory");
	if (!take_line_end(parser) && *parser->at)
		return refuse(parser, "expected the end of the line");
	*section = is_header ? node : *section;
	*statement = (struct toml_statement){ node, *section, start, value_end, parser->at, toml->last };
	toml->last = statement;
	return 0;
}

int toml_parse(struct arena *arena, const char *text, const char *name, struct toml *ret, struct error *error)
{
	/* No string is longer than its spelling, and the byte after each leaves room for its NUL. */
	struct parser parser = { arena, error, name, text, text, arena_alloc(arena, strlen(text) + 2) };
	struct toml toml = { json_new(arena, JSON_OBJECT) };
	struct json *section = toml.root;

	if (!toml.root || !parser.strings)
		return fail(error, -ENOMEM, "%s: out of memory", name);
	take(&parser, "\xef\xbb\xbf");
	while (*parser.at) {
		const char *start = parser.at;
		int r = take_line_end(&parser) || !*parser.at
		                ? 0
		                : read_statement(&parser, start, &toml, &section);

		if (r < 0)
			return r;
	}
	*ret = toml;
	return 0;
}
