/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which runtime created a container. Every later command must reach it, whatever the settings say. */

#include "store/store.h"

#define RUNTIME_SIZE 256

struct runtime {
	char path[RUNTIME_SIZE];
	char root[RUNTIME_SIZE]; /* or "" for its default */
	bool systemd_cgroup;
};

/* For an integration that is always told the bundle. It does not depend on the state directory. */
int runtime_save(const struct runtime *runtime, const char *bundle);
int runtime_load(struct runtime *runtime, const char *bundle);
void runtime_unsave(const char *bundle);
bool runtime_is_saved(const char *bundle);

/* The same for one that is told only the runtime's --root, or "", and the id. */
void runtime_pin_set(const struct store *store, const char *root, const char *id,
                     const struct runtime *runtime, const char *bundle);
int runtime_pin_get(const struct store *store, const char *root, const char *id, struct runtime *ret);
void runtime_pin_remove(const struct store *store, const char *root, const char *id);
/* Removes the pins whose bundle is gone. */
void runtime_pin_tidy(const struct store *store);
