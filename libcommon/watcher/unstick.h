/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Aborts the dead mounts that a killed container waits on. It can block, so it runs in a helper. */

#include "diagnose/dead_mounts.h"

enum abort_scope {
	ABORT_NONE,
	ABORT_OWN,    /* those that nothing outside the container has */
	ABORT_SHARED, /* those too that others have */
};

struct unsticking {
	enum abort_scope scope;
	bool lists_users;
	uint64_t deadline_ms; /* for the search for other users */

	unsigned count;
	struct dead_mount mounts[DEAD_MOUNTS_MAX];
};

/* `survivors` come fresh from diagnose(). Each one that provably waits on a mount gets its remedy. */
void unstick(const struct store *store, const struct record *record, struct survivors *survivors,
             struct unsticking *unsticking);
bool unstick_has_aborted(const struct unsticking *unsticking);
