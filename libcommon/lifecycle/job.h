/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Admits a job of `quietus run`, a process in no container: it gets GPUs, a cgroup, a record and a watcher.
 */

#include "config/host.h"
#include "gpu/registry/claim.h"
#include "gpu/registry/settings.h"
#include "run/record.h"
#include "watcher/process.h"

#define JOB_ID_SIZE (sizeof(JOB_ID_PREFIX) + JOB_ID_DIGITS)
#define JOB_VARIABLES_MAX 32
#define JOB_MEMORY_MIN (4 * MIB)

/* It comes from a member of user_group. access/protocol.c reads and checks it. */
struct job_request {
	char name[NAME_SIZE];
	char command[JOB_COMMAND_SIZE]; /* with its arguments, for people to read */
	char gpus[sizeof(((struct gpu_options *)0)->gpus)];
	uint64_t wait_ms;      /* NEVER for no end */
	uint64_t time_ms;      /* 0 for no limit */
	uint64_t memory_bytes; /* 0 for no limit */
	bool detached;
	unsigned variable_count;
	struct job_variable {
		char text[256]; /* QUIETUS_KEY=VALUE */
	} variables[JOB_VARIABLES_MAX];
};

struct job {
	const struct job_request *request;
	const char *id;
	pid_t pid; /* will become the command; its parent is the `quietus run` of the shell */
	const struct process *process; /* the same, to tell whether the pid still means it */
	uint64_t uid;
	int log; /* its standard error, as container_log_open() takes it; or negative */
	struct job_client client;
	gpu_wait_fn on_wait;
	void (*tell)(const char *line); /* prints it on the job's standard error, before the command starts */
	struct text *environment;       /* out: as gpu_add_job_environment() gives it, with the ticket */
};

static inline bool job_memory_is_valid(uint64_t bytes)
{
	return bytes >= JOB_MEMORY_MIN && bytes <= INT64_MAX;
}

void job_new_id(char id[static JOB_ID_SIZE]);

/* It blocks for as long as the job waits. */
int job_admit(struct host *host, const struct job *job, struct error *error);
