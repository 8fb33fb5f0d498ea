/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Admission: from a bundle to a record that a watcher can take. Both halves can block, on the GPU queue or
 * on an earlier run, so the shim calls them in a child.
 */

#include "config/host.h"
#include "model/record.h"

#define RUNTIME_SIZE 256
/* Set for the runtime by a door that supervises, so that a wrapper further down only passes through. */
#define SUPERVISED_VARIABLE "_QUIETUS_SUPERVISED"

struct admission {
	/* The door fills these in. */
	enum integration_kind integration;
	const char *id, *bundle;
	const char *namespace_name; /* the containerd namespace or the runtime's root, or "" */
	const char *runtime;        /* the runtime that the engine named, or NULL */
	pid_t creator;   /* leases hold while this process lives, until admit_attach() binds them */
	pid_t caller;    /* a wait for GPUs also ends with this process; 0 for none */
	pid_t init;      /* if it exists already, as in a hook; else 0 */
	bool edits_spec; /* false once the runtime has read it, as in a hook */

	/* admit_prepare() fills these in, unless the container is refused. */
	char runtime_path[RUNTIME_SIZE]; /* what must run the container, from now until its deletion */
	struct gpu_options gpu;
	bool holds_gpus;
	uid_t root_uid; /* the container's root as the host sees it */
	gid_t root_gid;
};

enum admitted {
	ADMITTED_WATCHED,   /* go on to the next step */
	ADMITTED_UNWATCHED, /* start the container without a watcher; that has been counted and logged */
	ADMITTED_ALREADY,   /* another door supervises it */
};

/*
 * Before the runtime's `create`: reads the spec and the settings, and claims GPUs. With `edits_spec` it also
 * rewrites config.json, for the GPUs that it picked and so that quietus's hooks run once (wrapper) or not
 * at all (shim). Returns 0, ADMITTED_ALREADY if `init` is set, or a refusal that leaves nothing behind.
 */
int admit_prepare(struct host *host, struct admission *admission, struct record *record, struct error *error);

/*
 * Once init is in its cgroup and before it runs the workload: claims the GPUs that the runtime has added
 * to the spec, proves the cgroup and binds the leases.
 * Returns an enum admitted, or a refusal that leaves nothing behind.
 */
int admit_attach(struct host *host, struct admission *admission, struct record *record, pid_t init,
                 struct error *error);

/*
 * Decides by `on_error` when quietus itself has failed, for the reason in `error`. Returns
 * ADMITTED_UNWATCHED, or `code` as a refusal that leaves nothing behind.
 */
int admit_unwatched(struct host *host, const struct admission *admission, const struct record *record,
                    int code, struct error *error);

/* Gives back what admission took, when the container will not start after all. It does not block. */
void admit_cancel(struct host *host, const struct record *record);

/* The runtime for a container that quietus knows nothing about: the engine's choice, else the host's. */
int runtime_resolve(const struct host *host, const char *named, char path[static RUNTIME_SIZE],
                    struct error *error);
