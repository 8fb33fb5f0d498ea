/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What the kernel logs about an OOM: the cgroup's figures and a table of its tasks, both rate-limited, and
 * a line for each kill, which is not. Only the summary line after the table tells whose they are.
 */

#include "oom/usage.h"
#include "run/record.h"

#define LOGGED_KILLS_MAX 4

struct logged_task {
	int32_t pid;        /* in the machine's first PID namespace; 0 for no task */
	uint32_t rss_pages; /* small, since every watcher parses every container's report */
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

/* What the log has said of one container since oom_log_forget(). It outlasts the cgroup. */
struct oom_log {
	int fd;
	const char *path;   /* of the container's memory cgroup */
	bool path_is_whole; /* false in a cgroup namespace, where the kernel's paths have more in front */
	pid_t init;         /* as the kernel's log would give it, or 0 in a PID namespace */

	unsigned kills;       /* proven to be the container's */
	unsigned unplaced;    /* at some limit, with no summary line; the kernel prints ten in five seconds */
	enum oom_limit limit; /* `nested` only if every proven kill was */
	pid_t victim_pid;
	char victim[COMM_SIZE];

	pid_t summarised;  /* the victim of the last summary line */
	bool kill_follows; /* that is the container's, and the line for its kill is still to come */

	bool sets_group;   /* quietus has set the container's memory.oom.group */
	bool group_killed; /* the kernel has acted on that, so further kills have no victim of their own */

	struct oom_report report; /* for an autopsy; it outlasts the rest */
};

/* Opens the log at its end, if it can. That needs CAP_SYSLOG; reading does not. */
void oom_log_open(struct oom_log *log, const char *path, pid_t init);
/* False also where /dev/kmsg is masked, as in some containers. */
bool oom_log_is_readable(const struct oom_log *log);
/* Parses all that is new. It does not block. */
void oom_log_read(struct oom_log *log);
/* Parses one record of /dev/kmsg, and changes it. */
void oom_log_parse(struct oom_log *log, char *record);
/* Drops what the report says of earlier kills, unless one is under way. */
void oom_log_forget_report(struct oom_log *log);
void oom_log_forget(struct oom_log *log, bool keep_unplaced);
