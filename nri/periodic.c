/* SPDX-License-Identifier: Apache-2.0 */
#include "periodic.h"

#include "config/user_group.h"
#include "loop/job.h"
#include "loop/loop.h"
#include "sys/installation.h"
#include "sys/log.h"
#include "worker.h"

struct periodic {
	const char *command, *output;
	uint64_t interval_ms, limit_ms;
	bool starts_watchers;
	struct timer timer;
	struct job job;
};

static int run(struct job *job, struct outcome *outcome)
{
	const struct periodic *periodic = container_of(job, struct periodic, job);
	const char *argv[] = { INSTALLED(COMMAND_PATH), periodic->command,
		               periodic->output ? "--output" : NULL, periodic->output, NULL };

	if (periodic->starts_watchers)
		worker_leave_cgroup();
	return worker_run(argv, -1, periodic->limit_ms) == 0 ? 0 : -EIO;
}

static void finish(struct periodic *periodic, int code)
{
	if (code < 0)
		log_line("`quietus %s` has failed, and will be run again", periodic->command);
	timer_set(&periodic->timer, now_ms() + periodic->interval_ms);
}

static void finished(struct job *job, struct outcome *outcome)
{
	finish(container_of(job, struct periodic, job), outcome->code);
}

static void due(struct timer *timer)
{
	struct periodic *periodic = container_of(timer, struct periodic, timer);
	int r;

	periodic->job = (struct job){ run, finished };
	r = job_start(&periodic->job, NULL, 0);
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
