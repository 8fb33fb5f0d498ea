/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Aborts the dead mounts that a killed container waits on, and describes them and their remedies. */

#include "stuck/dead_mounts.h"

/* "FUSE connection 52, mounted at /mnt on the host and served by process 7 (sshfs)" */
void report_dead_mount(struct text *text, const struct dead_mount *mount);
/* The shell command that aborts it without quietus. */
void report_abort_command(struct text *text, const struct dead_mount *mount);

enum abort_scope {
	ABORT_NONE,
	ABORT_OWN,    /* those that nothing outside the container uses */
	ABORT_SHARED, /* also those that others use */
};

struct unsticking {
	enum abort_scope scope;
	bool lists_users;
	uint64_t deadline_ms; /* for the search for other users */

	unsigned count;
	struct dead_mount mounts[DEAD_MOUNTS_MAX];
};

/*
 * `survivors` come fresh from diagnose(). Each one that provably waits on a mount gets its remedy. It can
 * block, so call it in a child.
 */
void unstick(const struct store *store, const struct record *record, struct survivors *survivors,
             struct unsticking *unsticking);
bool unstick_has_aborted(const struct unsticking *unsticking);
