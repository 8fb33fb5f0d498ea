/* SPDX-License-Identifier: Apache-2.0 */
#include "worker.h"

#include "config/host.h"
#include "format/json.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/log.h"
#include "sys/loop.h"
#include "sys/worker.h"
#include "watcher/process.h"

#define COLLECTED_MAX (32 * MIB)
#define HOOK_LIMIT_MS MINUTE_MS
#define RETRY_MS (5 * SECOND_MS)

/* A watcher that started in the cgroup of the plugin's pod would stay charged to it, and be killed with it.
 */
static void leave_pod_cgroup(void)
{
	/* Moves to the root cgroup through the watchers' cgroup, and removes that if it is then empty. */
	watcher_cgroup_enter(getpid());
	watcher_cgroup_leave(0);
	watcher_cgroup_tidy();
}

static struct {
	const struct service *service;
	int collected; /* packed lists, which read as one; -1 if there are none */
	bool wanted;
	struct worker worker;
	struct timer retry;
} adoption = { .collected = -1 };

static int collect(const Nri__SynchronizeRequest *running)
{
	off_t length;

	if (adoption.collected < 0 && (adoption.collected = memory_file("", 0)) < 0)
		return adoption.collected;
	length = lseek(adoption.collected, 0, SEEK_END);
	if (length < 0 || (size_t)length + protobuf_c_message_get_packed_size(&running->base) > COLLECTED_MAX)
		return -EFBIG;
	return message_write(adoption.collected, running);
}

void adoption_add(const Nri__SynchronizeRequest *running)
{
	int r = collect(running);

	if (r == -EFBIG)
		log_line("cannot adopt %zu containers: the engine's list exceeds the limit of %zu MiB",
		         running->n_containers, COLLECTED_MAX / MIB);
	else if (r < 0)
		log_line("cannot adopt %zu containers: %s", running->n_containers, strerror(-r));
}

void adoption_forget(void)
{
	adoption.wanted = false;
	close_fd(&adoption.collected);
}

static void adopt_one(const Nri__SynchronizeRequest *running, const Nri__Container *container)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const struct json *state = service_describe(adoption.service, &arena, running, container);
	const char *text = state ? json_print(state, NULL) : NULL;
	cleanup_close int input = text ? memory_file(text, strlen(text)) : -1;
	const struct program hook = { (const char *[]){ adoption.service->hook, "adopt", NULL },
		                      (int[]){ input, -1, STDERR_FILENO }, CHILD_OWN_GROUP, HOOK_LIMIT_MS };

	if (state && (input < 0 || program_run(&hook) != 0))
		log_line("container %.64s has not been adopted", container->id);
}

static int adopt_all(struct worker *worker, struct outcome *outcome)
{
	cleanup_scratch struct scratch scratch = { .arena.limit = 16 * COLLECTED_MAX };
	const Nri__SynchronizeRequest *running = NULL;
	size_t length = 0;
	char *bytes = NULL;

	leave_pod_cgroup();
	lseek(adoption.collected, 0, SEEK_SET);
	if (file_load(&scratch.arena, adoption.collected, COLLECTED_MAX, &bytes, &length) == 0)
		running = message_unpack(&scratch, &nri__synchronize_request__descriptor,
		                         (ProtobufCBinaryData){ length, (uint8_t *)bytes });
	for (size_t i = 0; running && i < running->n_containers; i++)
		adopt_one(running, running->containers[i]);
	return running ? 0 : fail(&outcome->error, -ENOMEM, "no memory for their list");
}

static void start_if_wanted(struct timer *timer)
{
	int r;

	if (!adoption.wanted || adoption.collected < 0 || worker_is_running(&adoption.worker))
		return;
	r = worker_start(&adoption.worker, &adoption.collected, 1);
	if (r < 0) {
		log_line("cannot adopt containers yet: %s", strerror(-r));
		timer_set(&adoption.retry, now_ms() + RETRY_MS);
		return;
	}
	adoption_forget();
}

static void adoption_finished(struct worker *worker, struct outcome *outcome)
{
	if (outcome->code < 0)
		log_line("cannot adopt containers: %s", outcome->error.text);
	start_if_wanted(NULL);
}

void adoption_start(const struct service *service)
{
	adoption.service = service;
	adoption.wanted = true;
	adoption.worker.work = adopt_all;
	adoption.worker.done = adoption_finished;
	adoption.retry.fire = start_if_wanted;
	start_if_wanted(NULL);
}

struct periodic {
	const char *command, *output;
	uint64_t interval_ms, limit_ms;
	bool starts_watchers;
	struct timer timer;
	struct worker worker;
};

static int periodic_run(struct worker *worker, struct outcome *outcome)
{
	const struct periodic *periodic = container_of(worker, struct periodic, worker);
	const char *argv[] = { INSTALLED(COMMAND_PATH), periodic->command,
		               periodic->output ? "--output" : NULL, periodic->output, NULL };
	const struct program program = { argv, (int[]){ -1, -1, STDERR_FILENO }, CHILD_OWN_GROUP,
		                         periodic->limit_ms };

	if (periodic->starts_watchers)
		leave_pod_cgroup();
	return program_run(&program) == 0 ? 0 : -EIO;
}

static void periodic_schedule(struct periodic *periodic, int code)
{
	if (code < 0)
		log_line("`quietus %s` has failed, and will be run again", periodic->command);
	timer_set(&periodic->timer, now_ms() + periodic->interval_ms);
}

static void periodic_finished(struct worker *worker, struct outcome *outcome)
{
	periodic_schedule(container_of(worker, struct periodic, worker), outcome->code);
}

static void periodic_due(struct timer *timer)
{
	struct periodic *periodic = container_of(timer, struct periodic, timer);
	int r;

	periodic->worker = (struct worker){ periodic_run, periodic_finished };
	r = worker_start(&periodic->worker, NULL, 0);
	if (r < 0)
		periodic_schedule(periodic, r);
}

static struct periodic recovery = { "recover", NULL, 5 * MINUTE_MS, 30 * MINUTE_MS, true, { periodic_due } };
static struct periodic metrics = { "metrics", NULL, 30 * SECOND_MS, MINUTE_MS, false, { periodic_due } };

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
