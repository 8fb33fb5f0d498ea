/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Samples a container's memory while it runs, and takes the autopsy when memory runs out. A process that
 * grows to the limit between two samples has no command line, and without the kernel's log may have no name.
 */

#include "kill/watched_run.h"
#include "oom/autopsy.h"
#include "oom/detect.h"

/* It starts as zeros, with `run` and `watch` set. */
struct memory_sampler {
	struct watched_run *run;
	struct oom_watch *watch;
	struct memory_histories histories;
	struct memory_use use; /* at the latest sample */
	uint64_t began_ms, sampled_ms, next_ms, charged_bytes;

	/* A survey is a helper's listing of the largest processes. */
	struct helper helper;
	struct largest_processes *seen;        /* the latest survey, or NULL */
	struct largest_processes *survey;      /* the running one, shared with the helper */
	struct process_histories *processes;   /* NULL before the first survey */
	uint64_t surveyed_bytes, reread_bytes; /* the container's use when processes were last read */
	bool skipped_commands;                 /* in the latest survey */
	bool has_last_peak;                    /* read since init's death */
};

/* Takes a sample if one is due. */
void sampler_poll(struct memory_sampler *sampler, bool periodic);
/* Brings the record's peak up to date. That alone is not worth saving the record. */
void sampler_read_peak(struct memory_sampler *sampler);
void sampler_close(struct memory_sampler *sampler);

/* Puts the present use of memory into the record. */
void sampler_take_autopsy(struct memory_sampler *sampler);
/* The same for the moment before kills that have just been counted. It waits up to 50 ms for the victim. */
void sampler_take_oom_autopsy(struct memory_sampler *sampler, uint64_t kills);
