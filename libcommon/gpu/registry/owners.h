/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Whether the owner of each lease still lives, and whether a live run has lost its lease. */

#include "gpu/registry/lease.h"

/* Adds the leases that only a live record still knows, and asks the kernel about each owner. It can block. */
int leases_probe(const struct store *store, int dir, struct arena *arena, struct lease **list);
/* Under the lock: carries what leases_probe() found over to a fresh list, and restores missing files. */
void leases_merge(const struct store *store, int dir, struct lease *probed, struct lease **list);
