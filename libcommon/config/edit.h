/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "format/file_set.h"

/* Gives a key of the host's file this value, unless that is NULL. Returns whether the key is there. */
bool settings_edit(struct config_file *file, const char *name, const char *value);
