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
