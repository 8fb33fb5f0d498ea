/* SPDX-License-Identifier: Apache-2.0 */
#include "worker.h"

#include "config/host.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/log.h"
#include "sys/loop.h"
#include "sys/worker.h"
#include "watcher/process.h"

void worker_leave_cgroup(void)
{
	/* To the top by way of the watchers' cgroup, which is to be removed when no watcher needs it. */
	watcher_cgroup_enter(getpid());
	watcher_cgroup_leave(0);
	watcher_cgroup_tidy();
}

struct periodic {
	const char *command, *output;
	uint64_t interval_ms, limit_ms;
	bool starts_watchers;
	struct timer timer;
	struct worker worker;
};

static int run(struct worker *worker, struct outcome *outcome)
{
	const struct periodic *periodic = container_of(worker, struct periodic, worker);
	const char *argv[] = { INSTALLED(COMMAND_PATH), periodic->command,
		               periodic->output ? "--output" : NULL, periodic->output, NULL };
	const struct program program = { argv, (int[]){ -1, -1, STDERR_FILENO }, CHILD_OWN_GROUP,
		                         periodic->limit_ms };

	if (periodic->starts_watchers)
		worker_leave_cgroup();
	return program_run(&program) == 0 ? 0 : -EIO;
}

static void finish(struct periodic *periodic, int code)
{
	if (code < 0)
		log_line("`quietus %s` has failed, and will be run again", periodic->command);
	timer_set(&periodic->timer, now_ms() + periodic->interval_ms);
}

static void finished(struct worker *worker, struct outcome *outcome)
{
	finish(container_of(worker, struct periodic, worker), outcome->code);
}

static void due(struct timer *timer)
{
	struct periodic *periodic = container_of(timer, struct periodic, timer);
	int r;

	periodic->worker = (struct worker){ run, finished };
	r = worker_start(&periodic->worker, NULL, 0);
	if (r < 0)
		finish(periodic, r);
}

static struct periodic recovery = { "recover", NULL, 5 * MINUTE_MS, 30 * MINUTE_MS, true, { due } };
static struct periodic metrics = { "metrics", NULL, 30 * SECOND_MS, MINUTE_MS, false, { due } };

void periodic_start(const char *metrics_file)
{
	metrics.output = metrics_file;
	timer_set(&recovery.timer, 0);
	timer_set(&metrics.timer, metrics_file ? 0 : NEVER);
}

void periodic_stop(void)
{
	if (metrics.output)
		unlink(metrics.output);
}
