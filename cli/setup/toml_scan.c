/* SPDX-License-Identifier: Apache-2.0 */
#include <regex.h>

#include "base/text.h"
#include "toml.h"

#define BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DEPTH_MAX 32
#define ENTRIES_MAX 10000
#define PATH_SIZE 1024
#define STRING_SIZE 4096

#define DIGITS "[0-9](_?[0-9])*"
#define DATE "[0-9]{4}-[0-9]{2}-[0-9]{2}"
#define TIME "[0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]+)?"
#define SCALAR                                                                                               \
	"^(true|false|0x[0-9a-fA-F](_?[0-9a-fA-F])*|0o[0-7](_?[0-7])*|0b[01](_?[01])*|"                      \
	"[+-]?(inf|nan|(0|[1-9](_?[0-9])*)(\\." DIGITS ")?([eE][+-]?" DIGITS ")?)|" TIME "|" DATE            \
	"([Tt ]" TIME "([Zz]|[+-][0-9]{2}:[0-9]{2})?)?)"

struct scanner {
	struct toml *toml;
	const char *at;
	const struct toml_entry *table;
	unsigned depth, entries;
	const char *counted; /* `line` is the line of this place */
	unsigned line;
	regex_t scalar;
};

static unsigned current_line(struct scanner *scanner)
{
	for (; scanner->counted < scanner->at; scanner->counted++)
		scanner->line += *scanner->counted == '\n';
	return scanner->line;
}

static int refuse(struct scanner *scanner, const char *cause)
{
	return fail(scanner->toml->error, -EINVAL, "%s, line %u: %s", scanner->toml->name,
	            current_line(scanner), cause);
}

static bool take(struct scanner *scanner, const char *token)
{
	const char *rest = skip_prefix(scanner->at, token);

	if (rest)
		scanner->at = rest;
	return rest;
}

static void skip_blanks(struct scanner *scanner)
{
	scanner->at += strspn(scanner->at, " \t");
}

static bool take_line_end(struct scanner *scanner)
{
	skip_blanks(scanner);
	if (*scanner->at == '#')
		scanner->at += strcspn(scanner->at, "\r\n");
	return take(scanner, "\n") || take(scanner, "\r\n");
}

static void skip_empty_lines(struct scanner *scanner)
{
	while (take_line_end(scanner))
		;
}

/* Only names and paths are ever compared, so a character beyond ASCII keeps its escaped spelling. */
static int scan_code_point(struct scanner *scanner, size_t length, struct text *string)
{
	char digits[9] = "";
	unsigned long code;

	if (strspn(scanner->at, "0123456789abcdefABCDEF") < length)
		return refuse(scanner, "a bad escape in a string");
	code = strtoul(memcpy(digits, scanner->at, length), NULL, 16);
	if (code > 0 && code < 0x80)
		text_addf(string, "%c", (int)code);
	else
		text_addf(string, "\\U%08lx", code);
	scanner->at += length;
	return 0;
}

static int scan_escape(struct scanner *scanner, bool multiline, struct text *string)
{
	static const char letters[] = "btnfr\"\\", meanings[] = "\b\t\n\f\r\"\\";
	const char *letter = *scanner->at ? strchr(letters, *scanner->at) : NULL;

	if (letter) {
		text_add_bytes(string, &meanings[letter - letters], 1);
		scanner->at++;
		return 0;
	}
	if (take(scanner, "u"))
		return scan_code_point(scanner, 4, string);
	if (take(scanner, "U"))
		return scan_code_point(scanner, 8, string);
	if (!multiline || scanner->at[strspn(scanner->at, " \t\r")] != '\n')
		return refuse(scanner, "a bad escape in a string");
	scanner->at += strspn(scanner->at, " \t\r\n");
	return 0;
}

static int scan_string(struct scanner *scanner, struct text *string)
{
	const char quote[] = { *scanner->at, '\0' };
	bool multiline = strspn(scanner->at, quote) >= 3;
	size_t closing = multiline ? 3 : 1;
	int r = 0;

	scanner->at += closing;
	if (multiline && !take(scanner, "\n"))
		take(scanner, "\r\n");
	while (r == 0) {
		size_t quotes = MIN(strspn(scanner->at, quote), multiline ? 5U : 1U);

		if (quotes >= closing) {
			text_add_bytes(string, scanner->at, quotes - closing);
			scanner->at += quotes;
			break;
		}
		if (!*scanner->at || (*scanner->at == '\n' && !multiline))
			r = refuse(scanner, "a string is not closed");
		else if (quote[0] == '"' && take(scanner, "\\"))
			r = scan_escape(scanner, multiline, string);
		else
			text_add_bytes(string, scanner->at++, 1);
	}
	return r;
}

static bool at_string(const struct scanner *scanner)
{
	return *scanner->at == '"' || *scanner->at == '\'';
}

static int scan_key_part(struct scanner *scanner, struct text *path)
{
	size_t bare = strspn(scanner->at, BARE_KEY);
	char buffer[PATH_SIZE];
	struct text part = TEXT(buffer);
	const char *spelling = buffer;
	int r = 0;

	if (bare == 0)
		r = at_string(scanner) ? scan_string(scanner, &part) : refuse(scanner, "expected a key");
	if (r < 0)
		return r;
	text_add_bytes(&part, scanner->at, bare);
	scanner->at += bare;
	if (!buffer[0] || buffer[strspn(buffer, BARE_KEY)])
		spelling = toml_quote(scanner->toml->arena, buffer);
	if (!spelling)
		return refuse(scanner, "out of memory");
	text_separate(path, ".");
	text_add(path, spelling);
	return part.truncated || path->truncated ? refuse(scanner, "a key is too long") : 0;
}

/* Makes an entry for the dotted key that comes next. */
static int scan_key(struct scanner *scanner, const char *parent, struct toml_entry **ret)
{
	struct toml_entry *entry = arena_alloc(scanner->toml->arena, sizeof(*entry));
	char buffer[PATH_SIZE];
	struct text path = TEXT(buffer);

	text_add(&path, parent);
	do {
		int r;

		skip_blanks(scanner);
		r = scan_key_part(scanner, &path);
		if (r < 0)
			return r;
		skip_blanks(scanner);
	} while (take(scanner, "."));
	if (!entry || !(entry->path = arena_copy(scanner->toml->arena, buffer, path.length)))
		return refuse(scanner, "out of memory");
	entry->line = current_line(scanner);
	*ret = entry;
	return 0;
}

static bool conflicts(const struct toml_entry *entry, const struct toml_entry *earlier)
{
	if (streq(entry->path, earlier->path))
		return true;
	if (earlier->kind == TOML_PAIR && !entry->is_inline && toml_within(entry->path, earlier->path))
		return true;
	if (!toml_within(earlier->path, entry->path))
		return false;
	/* A table may follow its subtables, but not dotted keys that made it in passing. */
	return entry->kind != TOML_TABLE ||
	       (earlier->kind == TOML_PAIR &&
	        !(earlier->table && toml_within(earlier->table->path, entry->path)));
}

static int add_entry(struct scanner *scanner, struct toml_entry *entry)
{
	struct toml *toml = scanner->toml;

	if (++scanner->entries > ENTRIES_MAX)
		return refuse(scanner, "too many keys");
	for (const struct toml_entry *earlier = toml->last; earlier; earlier = earlier->previous) {
		/* Each element of an array of tables starts afresh. */
		if (earlier->kind == TOML_TABLE_ARRAY && toml_within(entry->path, earlier->path) &&
		    (entry->kind == TOML_TABLE_ARRAY || !streq(entry->path, earlier->path)))
			break;
		if (entry->kind == TOML_TABLE_ARRAY && !streq(entry->path, earlier->path))
			continue;
		if (conflicts(entry, earlier))
			return fail(toml->error, -EINVAL, "%s, line %u: %s is already defined on line %u",
			            toml->name, entry->line, entry->path, earlier->line);
	}
	entry->previous = toml->last;
	*(toml->last ? &toml->last->next : &toml->first) = entry;
	toml->last = entry;
	return 0;
}

static int scan_value(struct scanner *scanner, const char *path, const char **ret_string);

/* What lies in an array has no path, and is checked but not listed. */
static int scan_pair(struct scanner *scanner, const char *parent, struct toml_entry **ret)
{
	struct toml_entry *entry = NULL;
	int r = scan_key(scanner, parent ?: "", &entry);

	if (r < 0)
		return r;
	if (!take(scanner, "="))
		return refuse(scanner, "expected = after the key");
	skip_blanks(scanner);
	entry->table = scanner->table;
	entry->is_inline = scanner->depth > 0;
	entry->value = scanner->at;
	if (parent)
		r = add_entry(scanner, entry);
	if (r == 0)
		r = scan_value(scanner, parent ? entry->path : NULL, &entry->string);
	entry->value_end = scanner->at;
	*ret = entry;
	return r;
}

static int scan_array(struct scanner *scanner, const char **ret_first)
{
	for (skip_empty_lines(scanner); !take(scanner, "]"); skip_empty_lines(scanner)) {
		int r = scan_value(scanner, NULL, ret_first);

		if (r < 0)
			return r;
		skip_empty_lines(scanner);
		if (!take(scanner, ",") && *scanner->at != ']')
			return refuse(scanner, "expected , or ] in an array");
	}
	return 0;
}

static int scan_inline_table(struct scanner *scanner, const char *path)
{
	skip_blanks(scanner);
	if (take(scanner, "}"))
		return 0;
	do {
		struct toml_entry *member;
		int r = scan_pair(scanner, path, &member);

		if (r < 0)
			return r;
		skip_blanks(scanner);
	} while (take(scanner, ","));
	return take(scanner, "}") ? 0 : refuse(scanner, "expected , or } in an inline table");
}

static int scan_string_value(struct scanner *scanner, const char **ret_first)
{
	char buffer[STRING_SIZE];
	struct text string = TEXT(buffer);
	int r = scan_string(scanner, &string);

	if (r == 0 && !*ret_first && !(*ret_first = arena_copy(scanner->toml->arena, buffer, string.length)))
		return refuse(scanner, "out of memory");
	return r;
}

static int scan_scalar(struct scanner *scanner)
{
	regmatch_t match;
	char ahead[128];

	COPY(ahead, scanner->at);
	if (regexec(&scanner->scalar, ahead, 1, &match, 0) != 0)
		return refuse(scanner, "expected a value; a string needs quotes");
	scanner->at += match.rm_eo;
	return 0;
}

static int scan_value(struct scanner *scanner, const char *path, const char **ret_string)
{
	int r;

	if (++scanner->depth > DEPTH_MAX)
		r = refuse(scanner, "values are nested too deeply");
	else if (at_string(scanner))
		r = scan_string_value(scanner, ret_string);
	else if (take(scanner, "["))
		r = scan_array(scanner, ret_string);
	else if (take(scanner, "{"))
		r = scan_inline_table(scanner, path);
	else
		r = scan_scalar(scanner);
	scanner->depth--;
	return r;
}

static int scan_header(struct scanner *scanner, struct toml_entry **ret)
{
	bool array = take(scanner, "[");
	struct toml_entry *entry = NULL;
	int r = scan_key(scanner, "", &entry);

	if (r < 0)
		return r;
	if (!take(scanner, array ? "]]" : "]"))
		return refuse(scanner, "expected ] after the table's name");
	entry->kind = array ? TOML_TABLE_ARRAY : TOML_TABLE;
	entry->value_end = scanner->at;
	scanner->table = *ret = entry;
	return add_entry(scanner, entry);
}

static int scan_line(struct scanner *scanner)
{
	const char *start = scanner->at;
	struct toml_entry *entry = NULL;
	int r;

	if (take_line_end(scanner) || !*scanner->at)
		return 0;
	if (take(scanner, "["))
		r = scan_header(scanner, &entry);
	else
		r = scan_pair(scanner, scanner->table ? scanner->table->path : "", &entry);
	if (r < 0)
		return r;
	if (!take_line_end(scanner) && *scanner->at)
		return refuse(scanner, "expected the end of the line");
	entry->start = start;
	entry->end = scanner->at;
	return 0;
}

int toml_scan(struct toml *toml, const char *text)
{
	struct scanner scanner = { .toml = toml, .at = text, .counted = text, .line = 1 };
	int r = 0;

	if (!text || regcomp(&scanner.scalar, SCALAR, REG_EXTENDED) != 0)
		return fail(toml->error, -ENOMEM, "%s: out of memory", toml->name);
	toml->text = text;
	toml->first = toml->last = NULL;
	take(&scanner, BYTE_ORDER_MARK);
	while (r == 0 && *scanner.at)
		r = scan_line(&scanner);
	regfree(&scanner.scalar);
	return r;
}
