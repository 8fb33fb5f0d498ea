/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/worker.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "sys/child.h"

static struct rlimit inherited_files;

void worker_raise_own_limits(void)
{
	if (getrlimit(RLIMIT_NOFILE, &inherited_files) == 0)
		setrlimit(RLIMIT_NOFILE,
		          &(struct rlimit){ inherited_files.rlim_max, inherited_files.rlim_max });
}

static void worker_exited(struct child *process, int wait_status)
{
	struct worker *worker = container_of(process, struct worker, process);
	struct outcome *outcome = worker->outcome;

	worker->outcome = NULL;
	if (wait_status != 0)
		outcome->code = fail(&outcome->error, -ECANCELED, "the operation was interrupted");
	worker->done(worker, outcome);
	pages_free(outcome, sizeof(*outcome));
	reaper_drop_untracked();
}

static _Noreturn void run_worker(struct worker *worker, const int *keep, size_t keep_count)
{
	close_other_fds(keep, keep_count);
	if (inherited_files.rlim_max)
		setrlimit(RLIMIT_NOFILE, &inherited_files);
	worker->outcome->code = worker->work(worker, worker->outcome);
	_exit(EXIT_SUCCESS);
}

int worker_start(struct worker *worker, const int *keep, size_t keep_count)
{
	int r = reaper_keep_untracked();
	pid_t pid;

	if (r < 0)
		return r;
	worker->outcome = pages_new_shared(sizeof(*worker->outcome));
	pid = worker->outcome ? child_fork(CHILD_OWN_GROUP | CHILD_DIES_WITH_PARENT) : -ENOMEM;
	if (pid == 0)
		run_worker(worker, keep, keep_count);
	if (pid < 0) {
		pages_free(worker->outcome, sizeof(*worker->outcome));
		worker->outcome = NULL;
		reaper_drop_untracked();
		return pid;
	}
	worker->process.exited = worker_exited;
	child_track(&worker->process, pid);
	return 0;
}

void worker_cancel(struct worker *worker)
{
	/* The worker first, in case it has not made its process group yet. */
	if (child_signal(&worker->process, SIGKILL) == 0)
		kill(-worker->process.pid, SIGKILL);
}
