/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* For engines that merge a main TOML file and its drop-ins key by key. */

#include "setup/engine.h"

/* Adds MAIN and the matching files in MAIN.d. For one of those drop-ins, it does the same for its MAIN. */
void drop_ins_add(struct config *config, const char *main, const char *pattern, const char *const *own);
/* Parses the files. `main` becomes the one of --config, or else the first own drop-in. */
void drop_ins_load(struct config *config);
/* Names quietus in the first own drop-in that would win, or else in the file that wins. */
void drop_ins_set_default(struct config *config, const char *table, const char *key);
/* Takes quietus out of every file that may be edited. */
void drop_ins_remove(struct config *config, const char *table, const char *key);
/* Drops a file that setup made, if no setting is left in it. */
void drop_if_empty(struct config *config, struct config_file *file);
