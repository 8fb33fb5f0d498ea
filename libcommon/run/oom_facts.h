/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What held a container's memory at one moment, and how that had grown. */

#include "sys/procfs.h"

#define LARGEST_MAX 8
#define COMMAND_SIZE 160
#define HISTORY_MAX 48

struct memory_use {
	uint64_t anon_bytes;
	uint64_t shmem_bytes; /* files in /dev/shm and other tmpfs, and shared mappings */
	uint64_t file_bytes;  /* the rest of the page cache */
	uint64_t kernel_bytes;
	uint64_t swap_bytes; /* does not count towards the memory limit */
};

struct process_use {
	int32_t pid, host_pid; /* the first is the container's own number; each is 0 if unknown */
	uint64_t rss_bytes;
	bool killed;
	char comm[COMM_SIZE];
	char command[COMMAND_SIZE];     /* "" if unknown */
	uint64_t shared_bytes;          /* the files and shared memory in `rss_bytes`; not stored */
	uint64_t grown_bytes, grown_ms; /* how much anonymous memory it was seen to gain, and in what time */
};

/* Largest first. */
struct largest_processes {
	unsigned count;
	struct process_use list[LARGEST_MAX];
	uint64_t total; /* how many processes were counted */
};

/* The most that was in use in each step of the container's life. Steps grow, so that any life fits. */
struct usage_history {
	uint64_t step_ms;
	unsigned count;
	int32_t kib[HISTORY_MAX];
};

struct autopsy {
	uint64_t at_ms; /* wall clock; 0 if none has been taken */
	uint64_t limit_bytes;
	struct memory_use memory;
	struct usage_history history;
	struct largest_processes processes;
	/* These cover the time that usage_history_growth() gives. */
	struct memory_use grown;
	uint64_t total_before; /* the number of processes at its start; 0 if unknown */
};

/* Adds a reading taken at this age. A step without one repeats the reading before. */
void usage_history_add(struct usage_history *history, uint64_t age_ms, uint64_t bytes);

/* Only shapes: a job that loads its data also rises steadily. "leak" is the released word for that. */
#define TREND_NAMES "none|leak|spike|plateau|uneven"
enum trend {
	TREND_NONE,
	TREND_STEADY,
	TREND_SPIKE,
	TREND_PLATEAU,
	TREND_UNEVEN
};

/* The shape of a history, and the rise at its end that shows it. */
struct growth {
	enum trend trend;
	uint64_t bytes, ms;
	int from_step; /* -1 if it counts from the container's start */
};

struct growth usage_history_growth(const struct usage_history *history);

/* Keeps the list in order. A process that was killed stays, however small. */
void largest_add(struct largest_processes *largest, const struct process_use *process);
void largest_remove(struct largest_processes *largest, const struct process_use *entry);
/* Each gives NULL if there is none. */
const struct process_use *largest_find(const struct largest_processes *largest, pid_t host_pid);
const struct process_use *largest_victim(const struct largest_processes *largest);

/* An exec keeps the pid, and usually changes the name. */
static inline bool is_same_program(const struct process_use *a, const struct process_use *b)
{
	return a->host_pid == b->host_pid && a->pid == b->pid && streq(a->comm, b->comm);
}

/* What counts towards the memory limit. */
static inline uint64_t memory_use_total(const struct memory_use *use)
{
	return use->anon_bytes + use->shmem_bytes + use->file_bytes + use->kernel_bytes;
}

/* What the workload itself holds, in memory or in swap. */
static inline uint64_t memory_use_held(const struct memory_use *use)
{
	return use->anon_bytes + use->shmem_bytes + use->swap_bytes;
}
