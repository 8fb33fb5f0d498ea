/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * JSON as a tree in an arena. Only json_yajl.c uses yajl.
 *
 * A parsed value remembers its source, and one that nobody has changed is printed from it byte for byte.
 * Every function takes NULL for a missing value, so lookups and edits can be chained without checks.
 */

#include "base/error.h"
#include "base/memory.h"

#define JSON_SIZE_MAX (16 * MIB)
#define JSON_DEPTH_MAX 64
/* Enough for the largest input, its tree and its rewritten copy, unless it is millions of tiny values. */
#define JSON_ARENA ((struct arena){ .limit = 128 * MIB })

enum json_type {
	JSON_NULL,
	JSON_BOOL,
	JSON_NUMBER,
	JSON_STRING,
	JSON_ARRAY,
	JSON_OBJECT,
};

struct json {
	enum json_type type;
	uint32_t source_length;
	const char *source; /* NULL once the value, or anything in it, has changed */
	const char *key;    /* if the parent is an object */
	const char *text;   /* a string, or the spelling of another scalar; a NUL in it reads as 0x1a */
	struct arena *arena;
	struct json *parent, *next, *first, *last;
};

/* `name` is the place that errors name. The data must outlive the tree. */
int json_parse(struct arena *arena, const char *data, size_t length, const char *name, struct json **ret,
               struct error *error);
int json_read(struct arena *arena, int fd, const char *name, struct json **ret, struct error *error);
int json_load(struct arena *arena, const char *path, struct json **ret, struct error *error);

/*
 * Prints with a final newline, on one line if `indent` is NULL. Invalid UTF-8 in a new string becomes U+FFFD.
 * Gives NULL if that, or any earlier edit, ran out of memory.
 */
const char *json_print(const struct json *value, const char *indent);
int json_write(const struct json *value, const char *indent, int fd);
/* On one line, with file_replace(). */
int json_save(const struct json *value, int dir, const char *path, mode_t mode, unsigned flags);

#define json_foreach(child, parent)                                                                          \
	for (struct json * (child) = json_first(parent); (child); (child) = (child)->next)

static inline struct json *json_first(const struct json *parent)
{
	return parent ? parent->first : NULL;
}

static inline bool json_is(const struct json *value, enum json_type type)
{
	return value && value->type == type;
}

/* Of several members with one key, the last counts, as in Go. */
struct json *json_get(const struct json *object, const char *key);
/* json_get() along a path of the program's own, such as "linux.resources.devices". */
struct json *json_follow(const struct json *object, const char *path, const char *separator);
#define json_path(object, path) json_follow(object, path, ".")
/* NULL unless the value is a string. */
const char *json_string(const struct json *value);
const char *json_string_or(const struct json *value, const char *fallback);
/* The member with this key if it is a string; else "". */
#define json_get_string(object, key) json_string_or(json_get(object, key), "")
int json_integer(const struct json *value, int64_t *ret);
bool json_is_true(const struct json *value);
/* The first element that is this string, or an object that has it under this key; or NULL. */
struct json *json_find_string(const struct json *array, const char *string);
struct json *json_find(const struct json *array, const char *key, const char *string);

struct json *json_new(struct arena *arena, enum json_type type);
/* These append to an array, whose key is NULL, or set a member of an object in its old place. */
struct json *json_add(struct json *parent, const char *key, enum json_type type);
/* A NULL string adds null. */
struct json *json_add_string(struct json *parent, const char *key, const char *string);
struct json *json_add_integer(struct json *parent, const char *key, int64_t number);
struct json *json_add_bool(struct json *parent, const char *key, bool value);
/* These add null for "", and for a number that is not known. */
struct json *json_add_nonempty(struct json *parent, const char *key, const char *string);
struct json *json_add_integer_if(struct json *parent, const char *key, int64_t number, bool known);
/* The member if it has this type; else a new, empty one. */
struct json *json_ensure(struct json *object, const char *key, enum json_type type);
/* Safe inside json_foreach(). */
void json_remove(struct json *value);

/* For json_yajl.c: appends without looking at keys or sources. */
void json_link(struct json *parent, struct json *child);

/* Comparing and merging trees as Go programs mean them: a missing value is the same as "", 0, false or []. */

bool json_is_empty(const struct json *value);
/* The first value of either tree that the other lacks, or NULL. */
const struct json *json_difference(const struct json *a, const struct json *b);
/* Objects are merged key by key. Arrays are shared with `from`. */
void json_merge(struct json *to, const struct json *from);
