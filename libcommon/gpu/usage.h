/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * GPU time by person, in one bounded file that outlasts a reboot. It has hours for two days and then days, so
 * a total that begins within a period takes a share of it. It is stored when a run ends and at each
 * `quietus recover`, and a crash of the host loses the time since.
 */

#include "run/record_format.h"

#define USAGE_FILE "gpu-usage"
#define USAGE_KEPT_MS (400 * DAY_MS)

/* The GPU time that one person used within a period of the wall clock. */
struct usage {
	struct person person; /* without a name for containers that have no owner */
	uint64_t from_ms, to_ms, gpu_ms;
	struct usage *next;
};

/*
 * Adds to the file what the live runs have used since the last time. It can block on the disk. Recovery calls
 * it every five minutes, so a crash of the host loses no more than that.
 */
int gpu_usage_store(const struct store *store);
/* One total for each person, largest first, as a list in the arena. It writes and locks nothing. */
int gpu_usage_read(const struct store *store, uint64_t since_ms, struct arena *arena, struct usage **ret,
                   struct error *error);
