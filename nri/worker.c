/* SPDX-License-Identifier: Apache-2.0 */
#include "worker.h"

#include "sys/program.h"
#include "watcher/cgroup.h"

void worker_leave_cgroup(void)
{
	/* To the top by way of the watchers' cgroup, which is to be removed when no watcher needs it. */
	watcher_cgroup_enter(getpid());
	watcher_cgroup_leave(0);
	watcher_cgroup_tidy();
}

int worker_run(const char *const *argv, int input, uint64_t limit_ms)
{
	pid_t pid = or_errno(fork());

	if (pid == 0) {
		setpgid(0, 0);
		program_exec(argv, (int[]){ input, -1, dup(STDERR_FILENO) });
	}
	return pid < 0 ? pid : program_wait(pid, limit_ms);
}
