/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * On v2 a job's cgroup lies beside its caller's, since a cgroup that has processes cannot give a child its
 * own memory accounting. So each cgroup of the caller's that has limits gets a copy, which holds all of that
 * caller's jobs.
 */

#include "base/text.h"
#include "cgroup/cgroup.h"

#define LIMIT_LEVELS_MAX 6

/* The cgroups to copy, outermost first. */
struct limit_levels {
	unsigned count;
	struct limit_level {
		int dir;
		char copy_name[32]; /* the same for every job of this caller */
	} list[LIMIT_LEVELS_MAX];
};

/* Looks at the cgroups on the caller's v2 path that lie below its first `base_length` bytes. */
int limit_levels_open(struct limit_levels *levels, const char *path, size_t base_length, struct error *error);
void limit_levels_close(struct limit_levels *levels);
#define cleanup_levels __attribute__((cleanup(limit_levels_close)))

/* Whether the directory `copy` has every limit of the directory `original`. */
bool limits_are_copied(int original, int copy);
int limits_copy(int original, int copy);
/* The same limits as arguments of `systemctl set-property`, one on each line. */
void limits_add_properties(struct text *text, int original);
