/* SPDX-License-Identifier: Apache-2.0 */
#include "toml.h"

#include "base/text.h"

/* Configs in the field carry these comments, so their wording is a stored format. */
#define ADDED " # added by quietus setup"
#define REPLACED " # quietus setup replaced: "

const char *toml_within(const char *path, const char *ancestor)
{
	const char *rest = skip_prefix(path, ancestor);

	if (!rest || !*rest || !*ancestor)
		return rest;
	return skip_prefix(rest, ".");
}

const struct toml_entry *toml_find(const struct toml *toml, const char *table, const char *key)
{
	toml_foreach(entry, toml) {
		const char *rest = toml_within(entry->path, table);

		if (rest && streq(rest, key))
			return entry;
	}
	return NULL;
}

const char *toml_string(const struct toml *toml, const char *table, const char *key)
{
	const struct toml_entry *entry = toml_find(toml, table, key);

	return entry ? entry->string : NULL;
}

const char *toml_quote(struct arena *arena, const char *string)
{
	size_t size = strlen(string) * strlen("\\u0000") + sizeof("\"\"");
	char *buffer = arena_alloc(arena, size);
	struct text quoted;

	if (!buffer)
		return NULL;
	quoted = text_over(buffer, size);
	text_add(&quoted, "\"");
	for (; *string; string++)
		if ((unsigned char)*string < ' ' || strchr("\"\\", *string))
			text_addf(&quoted, "\\u%04x", (unsigned)*string);
		else
			text_add_bytes(&quoted, string, 1);
	text_add(&quoted, "\"");
	return buffer;
}

const char *toml_value(const struct toml *toml, const struct toml_entry *entry)
{
	return arena_copy(toml->arena, entry->value, (size_t)(entry->value_end - entry->value));
}

/* Scans the result, so that no edit can leave a file that does not parse. */
static int splice_text(struct toml *toml, const char *from, const char *to, const char *insert)
{
	int before = (int)(from - toml->text);

	return toml_scan(toml, insert ? arena_format(toml->arena, "%.*s%s%s", before, toml->text, insert, to)
	                              : NULL);
}

/* A file that lacked its last newline goes on lacking it, so that the edit can be taken back exactly. */
static int insert_line(struct toml *toml, const char *at, const char *statement)
{
	bool mid_line = at > toml->text && at[-1] != '\n' && !*at;

	if (!statement)
		return toml_scan(toml, NULL);
	return splice_text(toml, at, at,
	                   arena_format(toml->arena, mid_line ? "\n%s" ADDED : "%s" ADDED "\n", statement));
}

static int remove_lines(struct toml *toml, const struct toml_entry *entry)
{
	bool unterminated = entry->end[-1] != '\n' && entry->start > toml->text && entry->start[-1] == '\n';

	return splice_text(toml, entry->start - unterminated, entry->end, "");
}

static int refuse_style(const struct toml *toml, const struct toml_entry *entry)
{
	return fail(toml->error, -EINVAL,
	            "%s, line %u: cannot edit %s in the way that it is written; edit it by hand", toml->name,
	            entry->line, entry->path);
}

static int replace_value(struct toml *toml, const struct toml_entry *entry, const char *value)
{
	if (entry->kind != TOML_PAIR || entry->is_inline ||
	    memchr(entry->value, '\n', (size_t)(entry->value_end - entry->value)))
		return refuse_style(toml, entry);
	return splice_text(toml, entry->value, entry->value, arena_format(toml->arena, "%s" REPLACED, value));
}

/* A pair that makes the table, or holds it, without a header. No header can be added then. */
static const struct toml_entry *headless_definition(const struct toml *toml, const char *table)
{
	toml_foreach(entry, toml) {
		if (entry->kind != TOML_PAIR)
			continue;
		if (toml_within(table, entry->path) ||
		    (toml_within(entry->path, table) &&
		     !(entry->table && toml_within(entry->table->path, table))))
			return entry;
	}
	return NULL;
}

static const char *end_of_section(const struct toml *toml, const struct toml_entry *header)
{
	const char *end = header ? header->end : toml->text;

	toml_foreach(entry, toml)
		if (entry->kind == TOML_PAIR && entry->table == header && !entry->is_inline)
			end = entry->end;
	return end;
}

int toml_set(struct toml *toml, const char *table, const char *key, const char *value)
{
	const struct toml_entry *entry;

	if (!table || !key || !value)
		return toml_scan(toml, NULL);
	entry = toml_find(toml, table, key);
	if (entry)
		return replace_value(toml, entry, value);
	entry = toml_find(toml, table, "");
	if (*table && (!entry || entry->kind != TOML_TABLE)) {
		int r;

		entry = entry ?: headless_definition(toml, table);
		if (entry)
			return refuse_style(toml, entry);
		r = insert_line(toml, strchr(toml->text, '\0'), arena_format(toml->arena, "[%s]", table));
		if (r < 0)
			return r;
		entry = toml->last;
	}
	return insert_line(toml, end_of_section(toml, entry),
	                   arena_format(toml->arena, "%s = %s", key, value));
}

/* From the last entry to the first, so that a header's turn comes once its pairs are gone. */
static int edit_backwards(struct toml *toml,
                          int (*edit)(struct toml *, const struct toml_entry *, const char *),
                          const char *argument)
{
	for (const struct toml_entry *entry = toml->last; entry;) {
		const char *text = toml->text;
		int r = edit(toml, entry, argument);

		if (r < 0)
			return r;
		entry = toml->text == text ? entry->previous : toml->last;
	}
	return 0;
}

static int revert_entry(struct toml *toml, const struct toml_entry *entry, const char *unused)
{
	const char *former = skip_prefix(entry->value_end, REPLACED);
	/* Pairs that someone has put under an added header would fall into the table above. */
	bool in_use = entry->kind != TOML_PAIR && entry->next && entry->next->kind == TOML_PAIR;

	if (entry->is_inline)
		return 0;
	if (former && entry->kind == TOML_PAIR)
		return splice_text(toml, entry->value, former, "");
	return skip_prefix(entry->value_end, ADDED) && !in_use ? remove_lines(toml, entry) : 0;
}

int toml_revert(struct toml *toml)
{
	return edit_backwards(toml, revert_entry, NULL);
}

static int remove_entry(struct toml *toml, const struct toml_entry *entry, const char *path)
{
	return toml_within(entry->path, path) && !entry->is_inline ? remove_lines(toml, entry) : 0;
}

int toml_remove(struct toml *toml, const char *path)
{
	int r;

	if (!path)
		return toml_scan(toml, NULL); /* which reports the lack of memory */
	r = edit_backwards(toml, remove_entry, path);
	if (r < 0)
		return r;
	toml_foreach(entry, toml)
		if (toml_within(entry->path, path))
			return refuse_style(toml, entry);
	return 0;
}
