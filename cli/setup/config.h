/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* One engine as it is installed and configured on this host. */

#include "config/host.h"
#include "format/toml_edit.h"

struct config {
	const struct engine *engine;
	const struct host *host;
	struct file_set *files;
	struct config_file *main;
	const char *name;    /* of the engine */
	const char *option;  /* the value of --config, or NULL */
	const char *program; /* the engine's; NULL if it is not installed */
	const char *version; /* "" if it does not say */
	const char *title;   /* with the version */
	const char *client;  /* the command that stops and removes its containers once quietus is gone */
	const char *unasked; /* why it cannot be asked about these files, or NULL */
	uint64_t patience_ms;

	/* The edits fill these in. */
	const char *link;   /* a link to the wrapper that they rely on */
	const char *reload; /* the command that makes the engine read them */
	const struct config_file *backed_up;
	const char *backup; /* what --undo needs of that file */
};

#define NOT_ITS_FILE "the engine that is installed does not read that file"
#define config_fail(config, ...) file_set_fail((config)->files, __VA_ARGS__)
#define config_format(config, ...) file_set_format((config)->files, __VA_ARGS__)

/* An object with "before" and "after", or NULL if there is none that this release can read. */
const struct json *backup_load(struct config *config, const struct config_file *file);
void backup_save(struct config *config);
void backups_forget(struct config *config);

/* Whether the last --undo left containers that were made with quietus, which the next must look for. */
bool leftovers_exist(struct config *config);
void leftovers_note(struct config *config, bool exist);
