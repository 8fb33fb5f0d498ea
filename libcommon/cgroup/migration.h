/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <sys/types.h>

/*
 * The first move between cgroups after a quiet spell waits out an RCU grace period, 5 to 20 ms; one that
 * follows soon after does not. So while a runtime starts, this keeps moving `peer` to where it already is,
 * and the wait is over by the time that the runtime moves its process.
 *
 * `peer` is a process of quietus in the caller's cgroup; a move of the caller itself may skip the wait. It
 * returns when a child ends, so SIGCHLD must be blocked, or after a short while. On v2 it does nothing: a
 * runtime can clone straight into a cgroup there, and would only be held up.
 */
void cgroup_prime_migration(pid_t peer);
