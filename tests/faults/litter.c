/* SPDX-License-Identifier: Apache-2.0 */
/* Fills the state directories as a long life or a crash would, and measures what that costs a command. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "run/history.h"
#include "run/live.h"
#include "sys/clock.h"

#define LINKS_PER_FILE 1000

static struct store store;
static struct record record;

static void describe(const char *kind, uint64_t number)
{
	char id[ID_SIZE];

	FORMAT(id, "%s-%" PRIu64, kind, number);
	record_clear(&record);
	run_init(&record.run, id);
	boot_id_read(record.boot_id);
	record.settings = (struct run_settings){ .stuck_timeout_ms = 5 * SECOND_MS,
		                                 .check_interval_ms = 2 * SECOND_MS };
	record_add_step(&record, STEP_START);
}

/* Most are hard links, which saves gigabytes and looks the same in a listing. */
static void add_finished(uint64_t count)
{
	cleanup_close int dir = store_ensure(&store, STORE_LIB, "history");
	char name[64], original[64] = "";

	for (uint64_t i = 0, first = (wall_ms() - count) * 1000; i < count; i++) {
		FORMAT(name, "%016" PRIx64 "-finished-%" PRIu64, first + i * 1000, i);
		if (i % LINKS_PER_FILE != 0 && linkat(dir, original, dir, name, 0) == 0)
			continue;
		describe("finished", i);
		record.state = STATE_EXITED;
		record.cause = CAUSE_EXIT;
		if (record_save(dir, name, &record) < 0)
			err(1, "%s", name);
		COPY(original, name);
	}
}

/* Each says that it is running, with an init and a cgroup that are gone. */
static void add_stale(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		struct run_lock lock;

		describe("stale", i);
		record.init = (struct process_id){ .pid = getpid(), .start_ticks = 1 };
		cgroup_id_add(&record.cgroup, "", "/gone", UINT32_MAX + i);
		cgroup_id_add(&record.cgroup, "memory", "/gone", UINT32_MAX + i);
		if (run_lock_create(&lock, &store, &record.run) < 0 || run_lock_save(&lock, &record) < 0)
			err(1, "%s", record.run.id);
		run_lock_release(&lock);
	}
}

static uint64_t now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

static int measure(char **command)
{
	uint64_t began = now_us();
	struct rusage usage;
	pid_t child = fork();
	int status;

	if (child == 0) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(command[0], command);
		err(127, "%s", command[0]);
	}
	if (wait4(child, &status, 0, &usage) < 0)
		err(1, "%s", command[0]);
	printf("%" PRIu64 " %ld\n", now_us() - began, usage.ru_maxrss);
	return exit_code_of(status);
}

int main(int argc, char **argv)
{
	uint64_t count = 0;
	const char *verb = argc == 3 && parse_u64(argv[2], &count) == 0 ? argv[1] : "";

	if (argc > 2 && streq(argv[1], "measure"))
		return measure(argv + 2);
	store_locate(&store);
	if (streq(verb, "finished"))
		add_finished(count);
	else if (streq(verb, "stale"))
		add_stale(count);
	else if (streq(verb, "trim"))
		history_trim(&store, count);
	else
		errx(2,
		     "usage: finished|stale|trim COUNT, or measure COMMAND... for microseconds and peak KiB");
	return 0;
}
