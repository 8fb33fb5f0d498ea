/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which kind of memory grew, and in which process. It does no I/O. Every age is the container's. */

#include "model/autopsy.h"

/* `shmem` and `swap` are parts of `held`. */
struct memory_histories {
	struct usage_history held, shmem, swap, kernel;
};

struct process_history {
	struct process_use latest;
	uint64_t first_bytes, first_age_ms;
	struct usage_history anon;
};

/* The histories of the largest processes. It fits one page. */
struct process_histories {
	unsigned count;
	struct process_history list[LARGEST_MAX];
	uint64_t total;              /* how many processes the latest survey counted */
	struct usage_history totals; /* of that number, with each process as one KiB */
};

void memory_histories_add(struct memory_histories *histories, uint64_t age_ms, const struct memory_use *use);

/* Takes in a survey. A process that it lacks is dropped only to make room. */
void process_histories_update(struct process_histories *histories, uint64_t age_ms,
                              const struct largest_processes *survey);
/* Adds the latest reading of each process. */
void process_histories_add(struct process_histories *histories, uint64_t age_ms);

/* Adds the autopsy's figures to the histories, and fills in its history and growth. `processes` may be NULL.
 */
void autopsy_add_growth(struct autopsy *autopsy, uint64_t age_ms, struct memory_histories *memory,
                        struct process_histories *processes);
