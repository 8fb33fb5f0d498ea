/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Which runtime created a container under the wrapper. Every later command must reach the same one, whatever
 * has since happened to the settings.
 */

#include "store/store.h"

/* `root` is the runtime's --root, or "". */
void runtime_pin_set(const struct store *store, const char *root, const char *id, const char *runtime,
                     const char *bundle);
int runtime_pin_get(const struct store *store, const char *root, const char *id, char *runtime, size_t size);
void runtime_pin_remove(const struct store *store, const char *root, const char *id);
/* Removes the pins whose bundle is gone. */
void runtime_pin_tidy(const struct store *store);
