/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Puts a job in a cgroup of its own, within all the limits of its caller.
 *
 * On v1 that is a child of the caller's cgroup in each hierarchy. On v2 it lies beside the caller's, as
 * cgroup/caller_limits.h says. Under systemd it is also a scope, so that a logout does not end it.
 */

#include "cgroup/cgroup.h"

#define JOB_CGROUP_PREFIX "quietus-"

struct job_cgroup {
	const struct process *process;
	const char *id;
	bool nested; /* its caller is a job, whose cgroup it must stay in */

	/* Results. */
	struct cgroup_id own, callers;
	bool is_scope;
	struct error scope_error; /* why systemd could not be asked for one, or "" */
};

/* These two run programs and call bpf(), so the caller must not be confined. */
int job_cgroup_create(struct job_cgroup *cgroup, struct error *error);
int job_cgroup_limit_memory(const struct job_cgroup *cgroup, uint64_t bytes, struct error *error);
/* Moves the process back, and removes what was made. */
void job_cgroup_undo(struct job_cgroup *cgroup);
