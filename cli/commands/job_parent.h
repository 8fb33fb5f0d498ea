/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The process of `quietus run` stays as the parent of the job's command, outside the job's cgroup. Before
 * Linux 6.15 an exit status is gone once it is reaped, so the parent leaves that until the watcher has read
 * it. Towards the shell it stands in for the command: it passes signals on, stops with it, and ends as it
 * does.
 */

#include <sys/types.h>

#include "base/util.h"

/* As fork(). The child has the caller's signal state, and unless `detached` it dies with the parent. */
pid_t job_parent_fork(bool detached);
/* `socket` is the connection to root's side. */
_Noreturn void job_parent_wait(pid_t command, int socket, bool detached);
