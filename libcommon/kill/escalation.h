/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The policy of a kill, with no clock, I/O or heap: the stages of the escalation, which docs/supervision.md
 * describes, and how an engine's signal is delivered. The caller observes and acts.
 */

#include "run/record.h"

#define FREEZE_LIMIT_MS 500
/* Time for a filter, as in `exec > >(gzip >log)`, to finish after its job's command. */
#define LEFTOVER_WAIT_MS 5000

enum escalation_phase {
	ESCALATION_IDLE,
	ESCALATION_LEFTOVERS, /* what a job's command left running may end by itself */
	ESCALATION_GRACE,     /* stage 1: the stop signal has been sent */
	ESCALATION_DUMPING,   /* a core dump is given time to finish */
	ESCALATION_KILLING,   /* stages 2 and 3, and stage 4 once `stuck` is set */
	ESCALATION_FREEZING,  /* the same, waiting for the freezer */
	ESCALATION_GONE,
};

/* What the caller sees of the container. */
struct observation {
	bool alive;            /* init has not ended, or the cgroup is populated */
	bool init_dying;       /* or dead */
	bool init_interrupted; /* somebody ended it by a signal, and so meant the whole job */
	bool frozen, dumping_core;
	unsigned processes;
	uint64_t pid_sum; /* changes when the set of processes does */
	uint64_t memory_bytes;
};

/* To be carried out in this order. */
enum escalation_action {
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
	NOTE_LEFTOVERS = 1 << 12, /* this step begins to stop them */
};

#define ESCALATION_ACTIONS (NOTE_CORE_DUMP - 1)

struct escalation {
	enum escalation_phase phase;
	bool stuck;
	uint64_t next_ms;    /* when to step again if nothing happens sooner */
	uint64_t kill_by_ms; /* no grace and no core dump lasts beyond this; the caller may set it */

	const struct run_settings *settings;
	bool signal_due, waits_for_dump, memory_released;
	unsigned rounds, churning_rounds;
	uint64_t deadline_ms, began_ms, progress_ms;
	struct observation last, best;
};

void escalation_init(struct escalation *escalation, const struct run_settings *settings);
/* A stop that quietus starts. With no grace it sends no stop signal, but still lets a core dump finish. */
void escalation_stop(struct escalation *escalation, uint64_t now_ms, uint64_t grace_ms);
/* Enters at stage 2, from wherever the escalation stands. */
void escalation_kill(struct escalation *escalation, uint64_t now_ms);
/* Whether the next step needs `dumping_core`, which costs a look at every process. */
bool escalation_needs_core_dumps(const struct escalation *escalation, uint64_t now_ms, bool init_dying);
/* Returns a set of enum escalation_action. Early or repeated steps are harmless. */
unsigned escalation_step(struct escalation *escalation, uint64_t now_ms,
                         const struct observation *observation);

/* A signal that an engine asks init's parent to send. */
struct signal_request {
	int signal;
	bool all;   /* it is for every process, not init alone */
	bool ended; /* only what init left behind can be meant */
	bool paused, own_pid_namespace;
	bool native_runtime; /* the processes are this kernel's, so kill(2) means what the runtime's kill does
	                      */
	const struct run_settings *settings; /* NULL without a watcher */
};

/* To be carried out in this order: the watcher must know whose kill it was before it sees init die. */
enum signal_action {
	SIGNAL_BY_WATCHER = 1 << 0,
	SIGNAL_INIT = 1 << 1,
	SIGNAL_CGROUP = 1 << 2,
	SIGNAL_BY_RUNTIME = 1 << 3,
};

unsigned signal_actions(const struct signal_request *request);
