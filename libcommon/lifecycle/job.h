/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Admits a process that is in no container: GPUs, a cgroup, a record and a watcher. */

#include "config/host.h"
#include "gpu/registry/claim.h"
#include "lifecycle/job_request.h"

struct job {
	const struct job_request *request;
	/* The process that will become the command. Its pid must not be able to pass to another. */
	pid_t pid;
	uint64_t uid;
	int log; /* its standard error, as container_log_open() takes it; or negative */
	gpu_wait_fn on_wait;
	struct text *environment; /* out: as gpu_claim_for_job() gives it, with the ticket */
};

/* It blocks for as long as the job waits. */
int job_admit(struct host *host, const struct job *job, struct error *error);
