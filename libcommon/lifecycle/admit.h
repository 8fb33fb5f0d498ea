/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Admission, the same for every integration: from what a container asks for to a record with a watcher. */

#include "config/host.h"
#include "run/record.h"
#include "watcher/process.h"

/* A supervising integration sets it for the runtime, so that a wrapper further down only passes through. */
#define SUPERVISED_VARIABLE "_QUIETUS_SUPERVISED"

struct admission {
	const struct integration *integration;
	const char *id;
	const char *bundle;              /* "" for a job that has no spec */
	const char *namespace_name;      /* the containerd namespace or the runtime's root, or "" */
	const char *runtime_name;        /* the runtime that the engine named, or NULL */
	pid_t creator;                   /* leases hold while this process lives, until init exists */
	pid_t caller;                    /* a wait for GPUs also ends with this process; 0 for none */
	pid_t init;                      /* if it exists already, as in a hook; else 0 */
	bool started;                    /* that init may have run the workload's code already */
	bool adopted;                    /* it is running already, and cannot be refused */
	const struct json *annotations;  /* to count as the spec's own, or NULL */
	const struct json *variables;    /* a job's, as a spec that has nothing else; or NULL */
	const struct job_client *client; /* a job's, for its watcher; or NULL */
	/* Otherwise this puts init in its cgroup, held before the workload, and returns its pid. */
	int (*create)(struct admission *admission, struct json *spec, struct error *error);

	/* Results. */
	const struct container_settings *settings; /* what it gets; only for `create` */
	struct runtime runtime; /* what must run the container, from now until its deletion */
	bool must_be_watched;   /* it has GPUs, or `on_error` says so */
	int log; /* the standard error of an init that existed, for admit_watch() to close; or -1 */
};

enum admitted {
	ADMITTED,           /* go on to admit_watch(), or leave that to the hooks */
	ADMITTED_UNWATCHED, /* start the container without a watcher; that has been counted and logged */
	ADMITTED_ALREADY,   /* another integration supervises it */
};

/*
 * Reads the settings, waits for earlier runs, claims GPUs, rewrites the spec, has init created, and checks
 * that its cgroup is its own. It can block for long. Returns an enum admitted, or an error after
 * admit_cancel().
 */
int admit(struct host *host, struct admission *admission, struct record *record, struct error *error);

/*
 * Stores the record and arms its watcher, without blocking. An integration that hosts the watcher gets it in
 * `ret`. It returns as admit() does, and uses none of the admission's strings.
 */
int admit_watch(struct host *host, const struct admission *admission, struct record *record,
                struct watcher **ret, struct error *error);

/* Releases the GPUs and the cgroup, when the container will not start after all. It does not block. */
void admit_cancel(struct host *host, const struct record *record);
