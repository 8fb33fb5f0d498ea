/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Config files that are edited together, in the order in which their program reads them. Edits stay in memory
 * until they are saved. The first failure stays in `status` and `error`, and nothing is saved after it, so
 * steps need no checks.
 */

#include "format/toml.h"

struct config_file {
	struct file_set *set;
	const char *path;
	const char *original, *text; /* NULL stands for no file */
	bool is_own;                 /* a drop-in that is named after quietus */
	struct toml toml;            /* once toml_load() has parsed it */
	struct config_file *next;
};

/* Start with FILE_SET. */
struct file_set {
	struct arena arena;
	struct error error;
	int status;
	struct config_file *first;
};

#define FILE_SET ((struct file_set){ .arena.limit = 1024 * MIB })
#define cleanup_file_set __attribute__((cleanup(file_set_done)))

#define file_set_fail(set, code, ...)                                                                        \
	((void)((set)->status = (set)->status ?: fail(&(set)->error, code, __VA_ARGS__)))
/* A lack of memory shows in file_set_save(). */
#define file_set_format(set, ...) (arena_format(&(set)->arena, __VA_ARGS__) ?: "")
#define file_set_foreach(file, set)                                                                          \
	for (struct config_file * (file) = (set)->first; (file); (file) = (file)->next)

/* Reads a file, unless it has been read. One that does not exist is listed too. Never NULL. */
struct config_file *file_set_add(struct file_set *set, const char *path);
/* Adds the files that match, by name. Those of the `own` names that match count even if they do not exist. */
void file_set_add_matches(struct file_set *set, const char *pattern, const char *const *own);
bool file_set_has_changes(const struct file_set *set);
/* Writes the files that have changed. With `roll_back`, writes what they held before. */
int file_set_save(struct file_set *set, bool roll_back);
void file_set_done(struct file_set *set);
/* A config that is a link stays one: the file behind it is what changes. */
const char *file_set_real_path(struct file_set *set, const char *path);

/* Edits that leave the rest of a TOML file as it is. Keys have dots, so a path joins them with "/". */

/* Configs in the field carry these comments, so their wording is a stored format. */
#define MADE_BY_SETUP "# This file was made by quietus setup.\n"
#define ADDED " # added by quietus setup"
#define REPLACED " # quietus setup replaced: "

/* Makes `text` the file's, and parses it. */
void toml_load(struct config_file *file, const char *text);
#define toml_get(table, path) json_follow(table, path, "/")
/* The value in the last file that has one, or NULL. `ret_file` may be NULL. */
struct json *toml_last(const struct file_set *set, const char *path, struct config_file **ret_file);
/* The same for a key of that table which may hold any character. */
struct json *toml_last_in(const struct file_set *set, const char *table, const char *key);

const char *toml_quote(struct file_set *set, const char *string);
const char *toml_spell(struct file_set *set, const struct json *value);

/*
 * `value` is TOML. With `marked`, the line gets a comment by which toml_revert() takes the edit back. It
 * fails for a table in braces or dotted keys, and for an old value of several lines.
 */
void toml_set(struct config_file *file, const char *table, const char *key, const char *value, bool marked);
void toml_revert(struct config_file *file);
/* Removes a key, or a table and all that is in it. */
void toml_remove(struct config_file *file, const char *path);
