/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Edits that leave the rest of a TOML file as it is. Keys have dots, so a path joins them with "/". */

#include "format/file_set.h"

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

/* `value` is TOML. With `marked`, the line gets a comment by which toml_revert() takes the edit back. */
void toml_set(struct config_file *file, const char *table, const char *key, const char *value, bool marked);
void toml_revert(struct config_file *file);
/* Removes a key, or a table and all that is in it. */
void toml_remove(struct config_file *file, const char *path);
