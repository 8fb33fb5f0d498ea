/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Reads TOML into the tree that JSON uses. Debian 12 has no TOML library for C.
 *
 * A value's `source` is its TOML spelling, so the tree is not for json_print(). A date is a JSON_NUMBER.
 */

#include "format/json.h"

#define TOML_BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* A header, or a key and its value, with the whole lines that it takes. */
struct toml_statement {
	struct json *node;
	const struct json *section; /* the table of the header above; a header's own */
	const char *start, *value_end, *end;
	struct toml_statement *previous;
};

struct toml {
	struct json *root;
	struct toml_statement *last;
};

/* `name` is the place that errors name. The text must outlive the result. */
int toml_parse(struct arena *arena, const char *text, const char *name, struct toml *ret,
               struct error *error);
