/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * An engine's config files, in the order in which it reads them. Edits stay in memory until config_save().
 * The first failure stays in `status` and `error`, and nothing is saved after it, so steps need no checks.
 */

#include "config/host.h"
#include "format/toml.h"

struct config_file {
	const char *path;
	const char *original, *text; /* NULL stands for no file */
	const char *backup;          /* what --undo needs, with `keeps_backup` */
	bool keeps_backup, is_own;   /* own: a drop-in that is named after quietus */
	struct toml toml;
	struct config_file *next;
};

struct config {
	const struct engine *engine;
	const struct host *host;
	const char *name;    /* of the engine */
	const char *option;  /* the value of --config, or NULL */
	const char *program; /* the engine's; NULL if it is not installed */
	const char *version; /* "" if it does not say */
	bool can_ask;        /* it is installed, and these are the files that it reads */
	uint64_t patience_ms;
	const char *link;   /* a link to the wrapper that the edits rely on, or NULL */
	const char *reload; /* the command that makes the engine read the edits, or NULL */
	struct config_file *files, *main;
	struct arena arena;
	struct error error;
	int status;
};

#define config_fail(config, code, ...)                                                                       \
	((void)((config)->status = (config)->status ?: fail(&(config)->error, code, __VA_ARGS__)))
/* A lack of memory shows in config_save(). */
#define config_format(config, ...) (arena_format(&(config)->arena, __VA_ARGS__) ?: "")
#define config_foreach(file, config)                                                                         \
	for (struct config_file * (file) = (config)->files; (file); (file) = (file)->next)

/* Reads a file, unless it has been read. One that does not exist is listed too. Never NULL. */
struct config_file *config_add(struct config *config, const char *path);
/* Adds the files that match, by name. Those of the `own` names that match count even if they do not exist. */
void config_add_matches(struct config *config, const char *pattern, const char *const *own);
/* Writes the files that have changed. With `roll_back`, writes what they held before. */
int config_save(struct config *config, bool roll_back);
/* An object with "before" and "after", or NULL if there is none that this release can read. */
const struct json *backup_load(struct config *config, const struct config_file *file);
/* Keeps the backups that were asked for, or with `forget` deletes them all. */
int backups_save(struct config *config, bool forget);
