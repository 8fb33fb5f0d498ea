/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Reconciles everything on the host, one record at a time, so that memory use does not grow with their
 * number. */

#include "config/host.h"
#include "run/record.h"

#define RECOVERY_NAMES "watched|rearmed|finished|orphans_finished|orphans_left|damaged|newer|failed"
enum recovery {
	RECOVERY_WATCHED,
	RECOVERY_REARMED,
	RECOVERY_FINISHED,
	RECOVERY_ORPHAN_FINISHED,
	RECOVERY_ORPHAN_LEFT,
	RECOVERY_DAMAGED,
	RECOVERY_NEWER,
	RECOVERY_FAILED,
	RECOVERY_KINDS,
};

struct recovery_report {
	/* Told of each run as it is dealt with. `name` may be "". `code` is the error of one that failed. */
	void (*notify)(const struct run *run, const char *name, enum recovery outcome, int code);
	uint64_t counts[RECOVERY_KINDS];
	uint64_t leases_dropped;
};

/* Fails only if the state directory cannot be read at all. */
int recover(struct host *host, struct recovery_report *report, struct error *error);
