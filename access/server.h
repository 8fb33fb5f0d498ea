/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Root's side of a connection: it reads the request, and runs a command for a member or admits their job.
 * The state stays closed to members, because whoever can open a file can hold a lock on it. This process has
 * none of their session, cgroup or limits and never waits to write to them, so they cannot stop it while it
 * holds one.
 */

#include "protocol.h"

struct member_command {
	int argc;
	char **argv;
	enum member_right right;
	bool colour, progress;
};

/* Runs a command of `quietus`, and returns its exit status. The host is open, and its viewer is the member.
 */
typedef int (*member_command_fn)(struct host *host, const struct member_command *command);

/* Whether quietus-access has started this process for a member. */
bool access_is_serving(void);
_Noreturn void access_serve(struct host *host, member_command_fn run);

/* Root needs no socket: this forks root's side for the job `pid`, which has the other end of `socket`. */
int access_serve_root(struct host *host, int socket, pid_t pid);
