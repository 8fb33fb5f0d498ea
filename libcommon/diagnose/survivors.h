/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Who is left of a killed container, and why. It can block, so it runs in a helper. */

#include "store/store.h"

/* Lists every survivor before it explains any, so a partial result is of use. Then releases their memory. */
void diagnose(const struct store *store, const struct record *record, struct survivors *survivors);
