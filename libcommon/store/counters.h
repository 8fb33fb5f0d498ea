/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Totals since boot, in one small file that every process maps, so that counting takes no lock. */

#include "store/store.h"

/* The numbers are places in the file: add at the end only. */
enum counter {
	COUNTER_OOM_KILLS,
	COUNTER_FAILED_DESTROYS,
	COUNTER_FAILED_ORPHANS,
	COUNTER_FREEZER_TIMEOUTS,
	COUNTER_CPU_QUOTA_LIFTS,
	COUNTER_OOM_WARNINGS,
	COUNTERS,
};

/* Adding 0 creates the file, which a full disk would not allow later, or starts a damaged one again. */
void counter_add(const struct store *store, enum counter counter, uint64_t amount);
/* All are 0 if nothing has been counted. */
int counters_read(const struct store *store, uint64_t values[static COUNTERS], struct error *error);
