/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Finds the run's processes that die of a crash signal or of SIGSYS. The sources are init's status, the
 * status of another process that an earlier poll has listed, and the kernel's log for a task that one has
 * listed.
 */

#include "findings/crash_report.h"
#include "kill/watched_run.h"

enum death_evidence {
	DEATH_LOGGED,    /* by the kernel, so the whole report is known */
	DEATH_STATUS,    /* a wait status; `comm` is the name that the process was last seen with, or "" */
	DEATH_EXIT_CODE, /* init exited with 128 plus the signal, as a shell does for its child */
};

struct death {
	enum death_evidence evidence;
	bool ended_run; /* it is init's, or init failed right after it */
	struct crash_report report;
};

struct death_watch {
	struct watched_run *run;
	int log; /* the kernel's; negative where its pids are not ours */
	bool saw_init_end;
	uint64_t listed_ms, tasks_hash;
	char init_comm[TASK_NAME_SIZE];
	struct known_tasks *known; /* NULL while init is the only task, and none has just died */
};

typedef void (*death_fn)(const struct death *death, void *context);

/* `watch` starts as zeros. */
void death_watch_open(struct death_watch *watch, struct watched_run *run);
/* It asks for no polls of its own. A death is given again when more is known of it. */
void death_watch_poll(struct death_watch *watch, bool periodic, death_fn found, void *context);
void death_watch_close(struct death_watch *watch);

/* "'worker' (host pid 7)", or as much of that as is known. It begins a sentence. */
void death_add_process(struct text *text, const struct death *death, const struct record *record);
