/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The decisions of a teardown, with no clock, no I/O and no heap: the caller looks, the ladder decides, the
 * caller acts. docs/supervision.md describes the rungs.
 */

#include "store/record.h"

#define FREEZE_LIMIT_MS 500

enum ladder_phase {
	LADDER_IDLE,
	LADDER_GRACE,    /* rung 1: the stop signal has been sent */
	LADDER_DUMPING,  /* a core dump is given time to finish */
	LADDER_KILLING,  /* rungs 2 and 3, and rung 4 once `stuck` is set */
	LADDER_FREEZING, /* the same, waiting for the freezer */
	LADDER_GONE,
};

/* What the caller sees of the container. */
struct sight {
	bool alive;      /* init has not ended, or the cgroup is populated */
	bool init_dying; /* or dead */
	bool frozen, dumping_core;
	unsigned processes;
	uint64_t pid_sum; /* changes when the set of processes does */
	uint64_t memory_bytes;
};

/* To be carried out in this order. */
enum ladder_action {
	DO_SIGNAL = 1 << 0,    /* the stop signal, then SIGCONT */
	DO_KILL_INIT = 1 << 1, /* always first, so that whoever takes over finds the kill begun */
	DO_FREEZE = 1 << 2,
	DO_KILL_CGROUP = 1 << 3, /* cgroup.kill, else a sweep */
	DO_SWEEP = 1 << 4,
	DO_THAW = 1 << 5,
	DO_CLEAR_OBSTACLES = 1 << 6, /* the CPU quota and a disabled OOM killer */
	DO_RELEASE_MEMORY = 1 << 7,
	NOTE_CORE_DUMP = 1 << 8,
	NOTE_FREEZER_TIMEOUT = 1 << 9,
	NOTE_STUCK = 1 << 10,
	NOTE_GONE = 1 << 11,
};

#define LADDER_DEEDS (NOTE_CORE_DUMP - 1)

struct ladder {
	enum ladder_phase phase;
	bool stuck;
	uint64_t next_ms; /* when to step again if nothing happens sooner */

	const struct terms *terms;
	bool signal_due, waits_for_dump, memory_released;
	unsigned rounds, churning_rounds;
	uint64_t deadline_ms, began_ms, progress_ms;
	struct sight last, best;
};

void ladder_init(struct ladder *ladder, const struct terms *terms);
/* A stop that quietus starts. With no grace it sends no stop signal, but still lets a core dump finish. */
void ladder_stop(struct ladder *ladder, uint64_t now_ms, uint64_t grace_ms);
/* Enters at rung 2, from wherever the ladder stands. */
void ladder_kill(struct ladder *ladder, uint64_t now_ms);
/* Whether the next step needs `dumping_core`, which costs a look at every process. */
bool ladder_asks_about_dumps(const struct ladder *ladder);
/* Returns a set of enum ladder_action. Early or repeated steps are harmless. */
unsigned ladder_step(struct ladder *ladder, uint64_t now_ms, const struct sight *sight);
