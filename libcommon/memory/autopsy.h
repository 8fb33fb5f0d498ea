/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * By the time that anybody hears of an OOM kill, its victim has given back its memory. This works out the
 * moment before, from whichever sources there are. It does no I/O.
 */

#include "memory/oom_report.h"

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
