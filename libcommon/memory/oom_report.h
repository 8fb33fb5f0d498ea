/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What the kernel logs about an OOM: the cgroup's figures and a table of its tasks, both rate-limited, and
 * a line for each kill, which is not. Only the summary line after the table tells whose they are.
 */

#include "memory/stat.h"

#define LOGGED_KILLS_MAX 4

struct logged_task {
	int32_t pid;        /* in the machine's first PID namespace; 0 for no task */
	uint32_t rss_pages; /* small, since every watcher takes in every container's report */
	char name[16];
};

struct oom_report {
	enum {
		REPORT_NONE,
		REPORT_FIGURES,
		REPORT_TABLE,
		REPORT_OURS, /* complete, and about the container's own limit */
	} stage;
	struct memory_stat stat;
	unsigned columns; /* the numbers between a row's pid and its name */
	unsigned task_count;
	struct logged_task tasks[LARGEST_MAX]; /* the largest, in no order */

	struct logged_task victim; /* proven to be the container's */
	unsigned unplaced_count;   /* kills that may be anybody's; the latest are listed */
	struct logged_task unplaced[LOGGED_KILLS_MAX];
};

/* Takes in any message of the kernel's. A report that is ours stays until it is cleared. */
void oom_report_parse(struct oom_report *report, const char *message);
/* For the summary line. */
void oom_report_end(struct oom_report *report, bool ours);
/* `sizes` is the end of a kill's line: "...kB, anon-rss:32320kB, file-rss:4kB, shmem-rss:700kB...". */
void oom_report_add_kill(struct oom_report *report, pid_t pid, const char *name, const char *sizes,
                         bool ours);
