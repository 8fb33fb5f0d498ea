/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Reads and edits the host's config file, quietus.conf. */

#include "config/settings.h"
#include "format/file_set.h"

#define CONFIG_MIB_MAX 1
#define CONFIG_SIZE_MAX (CONFIG_MIB_MAX * MIB)

/* Starts from the defaults. A missing file is fine. */
void settings_load(struct settings *settings, const char *path);
/* The same for the file's contents, which are changed in place. */
void settings_parse(struct settings *settings, char *data, size_t length, const char *path);

/* Sets a key, and keeps the file's comments and line endings. */
void settings_edit(struct config_file *file, const char *name, const char *value);
