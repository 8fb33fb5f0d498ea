/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Enough TOML to change an engine's config without disturbing it: a scanner that finds where each statement
 * lies, and edits that leave a comment by which they can be taken back. Debian 12 has no TOML library for C.
 *
 * A path is a full dotted key in one spelling: a part is in double quotes only if it cannot be bare.
 */

#include "base/error.h"
#include "base/memory.h"

enum toml_kind {
	TOML_PAIR,
	TOML_TABLE,
	TOML_TABLE_ARRAY,
};

struct toml_entry {
	enum toml_kind kind;
	const char *path;
	const struct toml_entry *table; /* the header above a pair; NULL at the top */
	bool is_inline;                 /* inside braces; it has no line of its own */
	unsigned line;
	const char *start, *end;       /* whole lines */
	const char *value, *value_end; /* for a header, only the end */
	const char *string;            /* decoded: a string value, or an array's first string */
	struct toml_entry *next, *previous;
};

struct toml {
	struct arena *arena;
	struct error *error;
	const char *name; /* the place that errors name */
	const char *text;
	struct toml_entry *first, *last;
};

#define toml_foreach(entry, toml)                                                                            \
	for (const struct toml_entry *(entry) = (toml)->first; (entry); (entry) = (entry)->next)

/* Replaces the entries with those of `text`, which must outlive them. Older entries stay readable. */
int toml_scan(struct toml *toml, const char *text);

/* What follows "ANCESTOR." in a path, "" for the ancestor itself, or NULL. */
const char *toml_within(const char *path, const char *ancestor);
const struct toml_entry *toml_find(const struct toml *toml, const char *table, const char *key);
/* NULL if there is no such string. */
const char *toml_string(const struct toml *toml, const char *table, const char *key);
const char *toml_quote(struct arena *arena, const char *string);
/* The value as it is written. */
const char *toml_value(const struct toml *toml, const struct toml_entry *entry);

/* `value` is TOML, and the top table is "". A NULL argument is taken for a failed allocation. */
int toml_set(struct toml *toml, const char *table, const char *key, const char *value);
/* Takes back all that toml_set() did, in this process or an earlier one. */
int toml_revert(struct toml *toml);
/* Removes a pair, or a table and all that is in it. */
int toml_remove(struct toml *toml, const char *path);
