/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * By the time that anybody hears of an OOM kill, its victim has given back its memory. This works out the
 * moment before, from whichever sources there are, and which memory had grown. It does no I/O.
 */

#include "oom/kernel_report.h"
#include "run/oom_facts.h"

struct oom_evidence {
	const struct oom_report *report;
	bool same_pids;                       /* the kernel's log numbers processes as we do */
	uint64_t kills;                       /* how many are new */
	const struct largest_processes *seen; /* some time before */
	struct memory_use sampled;            /* at the latest sample */
	pid_t init;
	bool init_ending, init_killed; /* the second: by a SIGKILL that nobody asked quietus for */
	bool at_own_limit;
	uint64_t parent_limit_bytes; /* 0 unless a parent's limit was hit */
};

/* Whether the victim is certain without a look at who has SIGKILL pending. */
bool autopsy_knows_victim(const struct autopsy *autopsy, const struct oom_evidence *evidence);
/* `autopsy` comes as a reading taken after the kill. */
void autopsy_reconstruct(struct autopsy *autopsy, const struct oom_evidence *evidence);
/* Takes over the command lines that an earlier list has. */
void largest_recall_commands(struct largest_processes *largest, const struct largest_processes *seen);

/* Histories of memory use. Every age counts from the container's start. */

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

/* Adds a survey. A process that it lacks is dropped only to make room. */
void process_histories_update(struct process_histories *histories, uint64_t age_ms,
                              const struct largest_processes *survey);
/* Adds the latest reading of each process. */
void process_histories_add(struct process_histories *histories, uint64_t age_ms);

/* Adds the autopsy's figures to the histories, and fills in its growth. `processes` may be NULL. */
void autopsy_add_growth(struct autopsy *autopsy, uint64_t age_ms, struct memory_histories *memory,
                        struct process_histories *processes);
