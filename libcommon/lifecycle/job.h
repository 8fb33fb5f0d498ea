/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Admits a job of `quietus run`, a process in no container: it gets GPUs, a cgroup, a record and a watcher.
 * The request to root's admitter, and each reply, is one packet.
 */

#include "config/host.h"
#include "gpu/registry/claim.h"
#include "gpu/registry/settings.h"
#include "run/record.h"

#define JOB_REQUEST_SIZE (8 * KIB)
#define JOB_REPLY_SIZE (128 * KIB)

/* It comes from a member of user_group, and is all that root reads of theirs. */
struct job_request {
	char name[NAME_SIZE];
	char gpus[sizeof(((struct gpu_options *)0)->gpus)];
	uint64_t wait_ms; /* NEVER for no end */
	uint64_t time_ms; /* 0 for no limit */
};

int job_request_print(const struct job_request *request, struct text *text);
/* Parses in place, and checks every value. */
int job_request_parse(char *data, struct job_request *ret, struct error *error);

/* The first byte of a reply. Text follows. */
enum job_reply {
	JOB_WAITING = 'W',
	JOB_REFUSED = 'R',
	JOB_ADMITTED = 'A', /* with the changes to its environment */
};

struct job {
	const struct job_request *request;
	/* The process that will become the command. The caller ensures that its pid is not reused. */
	pid_t pid;
	uint64_t uid;
	int log; /* its standard error, as container_log_open() takes it; or negative */
	gpu_wait_fn on_wait;
	struct text *environment; /* out: as gpu_add_job_environment() gives it, with the ticket */
};

/* It blocks for as long as the job waits. */
int job_admit(struct host *host, const struct job *job, struct error *error);
