/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "format/file_set.h"

/* Sets a key in the host's config file, and keeps its comments and line endings. */
void settings_edit(struct config_file *file, const char *name, const char *value);
