/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Runs one fixed program on behalf of a confined process. A child would inherit the confinement, so the
 * launcher is forked before it. The launcher reads nothing but descriptors, and ends with its last client.
 */

#include <sys/types.h>

#include "base/util.h"

struct launcher {
	int fd;
	pid_t pid;
};

#define LAUNCHER_NONE ((struct launcher){ .fd = -1 })

/* A run that takes longer than `limit_ms` is killed, with its process group. */
int launcher_open(struct launcher *launcher, const char *const *argv, uint64_t limit_ms);
/* Starts the program on these descriptors and does not wait. `output` may be -1. */
int launcher_run(const struct launcher *launcher, int input, int output);
/* 0 once it has ended, since the pid may then be anybody's. Ask just before each use. */
pid_t launcher_pid(const struct launcher *launcher);
void launcher_close(struct launcher *launcher);
