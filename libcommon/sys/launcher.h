/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Runs fixed programs for a confined process. A child would inherit the confinement, so one launcher process
 * is forked before it. Each program has a socket of its own, and a client can run only those whose sockets it
 * holds. The launcher reads nothing but descriptors, and exits when the last socket is closed.
 */

#include <sys/types.h>

#include "base/util.h"

#define LAUNCHER_PROGRAMS_MAX 5

/* A client's handle for one program. */
struct launcher {
	int fd;
	pid_t pid;
};

#define LAUNCHER_NONE ((struct launcher){ .fd = -1 })

struct launcher_program {
	struct launcher *handle;
	const char *const *argv; /* argv[0] is looked up in PATH */
	uint64_t limit_ms;       /* a run that takes longer is killed, with its process group */
};

/* Forks one process for all of the programs, if there are any, and opens their handles. */
int launcher_open(const struct launcher_program *programs, size_t count);
/* Starts the program on these descriptors and does not wait. `output` may be -1. */
int launcher_run(const struct launcher *launcher, int input, int output);
/* 0 once the launcher has exited, since its pid may be reused. Call it just before each use. */
pid_t launcher_pid(const struct launcher *launcher);
void launcher_close(struct launcher *launcher);
