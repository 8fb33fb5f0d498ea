/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finding runs: the one that a user's name means, a container's earlier runs, and the last failure. */

#include "run/record_format.h"

/*
 * By id, name, POD/NAME, [PROJECT/]SERVICE or a unique prefix of the id, and then optionally "@" and its
 * namespace, runtime root, bundle or pid. A live run comes before the newest finished one. With -ENOTUNIQ,
 * `ret` is one of those that fit best.
 */
int find_container(const struct store *store, const char *wanted, struct record *ret, struct error *error);
/* The same among the runs that have not exited. It never reads the history. */
int find_running(const struct store *store, const char *wanted, struct record *ret, struct error *error);
/* For ending a run. A container that has exited does not stand in for a running job of its name. */
int find_to_stop(const struct store *store, const char *wanted, struct record *ret, struct error *error);

/* How well a name fits a run, from worst to best. */
enum match {
	MATCH_NONE,
	MATCH_SHORT_PREFIX, /* so little of an id that it may be meant as a name */
	MATCH_JOB_NAME,     /* any member can choose it, so a container's name takes precedence */
	MATCH_POD,
	MATCH_PREFIX,
	MATCH_SERVICE,
	MATCH_NAME,
	MATCH_ID
};

enum match match_record(const struct record *record, const char *wanted);
/* The error for a name that a job has, and that the id of a container which has not exited begins with. */
int fail_job_or_container(const char *wanted, const char *job_id, const char *container_id,
                          struct error *error);

/* An engine's long hexadecimal id is cut to its usual twelve digits. */
const char *short_id(const char *id, char buffer[static ID_SIZE]);
#define SHORT_ID(id) short_id(id, (char[ID_SIZE]){ 0 })
#define CONTAINER_LABEL_SIZE 1024
/* The short id, and then in brackets the name if it has one. */
const char *container_label(const struct record *record, char buffer[static CONTAINER_LABEL_SIZE]);
#define CONTAINER_LABEL(record) container_label(record, (char[CONTAINER_LABEL_SIZE]){ 0 })
/* POD/NAME, the name, or "". */
void add_container_name(struct text *text, const struct record *record);

#define EARLIER_RUNS_MAX 20

struct earlier_runs {
	uint64_t total; /* may exceed the list */
	unsigned count;
	struct record *list[EARLIER_RUNS_MAX]; /* newest first */
};

/* The former runs of a container, as far as the history has them. */
void earlier_runs_load(struct earlier_runs *earlier, const struct store *store, const struct record *record);
void earlier_runs_free(struct earlier_runs *earlier);
#define cleanup_earlier_runs __attribute__((cleanup(earlier_runs_free)))

struct good_runs {
	unsigned count;
	uint64_t peak_bytes; /* the highest of theirs */
	bool peak_is_lower_bound;
};

/* For a run that had an OOM: the latest runs before it, of its container or its name, that ended well. */
struct good_runs good_runs_before_oom(const struct store *store, const struct record *record);

/* The run that last ended badly or became stuck; for a member, not another person's. Gives -ENOENT if there
 * is none. */
int find_latest_bad_end(const struct store *store, struct record *ret, struct error *error);
