/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/worker.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "sys/child.h"

static struct rlimit inherited_files;

void job_raise_own_limits(void)
{
	if (getrlimit(RLIMIT_NOFILE, &inherited_files) == 0)
		setrlimit(RLIMIT_NOFILE,
		          &(struct rlimit){ inherited_files.rlim_max, inherited_files.rlim_max });
}

static void worker_exited(struct child *worker, int wait_status)
{
	struct job *job = container_of(worker, struct job, worker);
	struct outcome *outcome = job->outcome;

	job->outcome = NULL;
	if (wait_status != 0)
		outcome->code = fail(&outcome->error, -ECANCELED, "the operation was interrupted");
	job->done(job, outcome);
	pages_free(outcome, sizeof(*outcome));
	reaper_drop_untracked();
}

static _Noreturn void run_worker(struct job *job, pid_t parent, const int *keep, size_t keep_count)
{
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	close_other_fds(keep, keep_count);
	if (inherited_files.rlim_max)
		setrlimit(RLIMIT_NOFILE, &inherited_files);
	job->outcome->code = job->work(job, job->outcome);
	_exit(EXIT_SUCCESS);
}

int job_start(struct job *job, const int *keep, size_t keep_count)
{
	pid_t parent = getpid(), worker;
	int r = reaper_keep_untracked();

	if (r < 0)
		return r;
	job->outcome = pages_new_shared(sizeof(*job->outcome));
	worker = job->outcome ? or_errno(fork()) : -ENOMEM;
	if (worker == 0)
		run_worker(job, parent, keep, keep_count);
	if (worker < 0) {
		pages_free(job->outcome, sizeof(*job->outcome));
		job->outcome = NULL;
		reaper_drop_untracked();
		return worker;
	}
	job->worker.exited = worker_exited;
	child_track(&job->worker, worker);
	return 0;
}

void job_cancel(struct job *job)
{
	/* The worker first, in case it has not made its process group yet. */
	if (child_signal(&job->worker, SIGKILL) == 0)
		kill(-job->worker.pid, SIGKILL);
}
