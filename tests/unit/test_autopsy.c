/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's OOM report, the choice of a victim, the shape of a history, and the log's rate limit. */
#include "unit.h"

#include "memory/autopsy.h"
#include "memory/oom_log.h"
#include "memory/processes.h"
#include "report/container_log.h"
#include "sys/dir.h"

#define PAGES(count) ((uint64_t)(count) * (uint64_t)getpagesize())
#define FIGURES "memory: usage 32768kB, limit 32768kB, failcnt 9\nanon 4096\\x0afile 9000\\x0ashmem 8000\n"
#define TABLE                                                                                                \
	FIGURES "[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name\n"       \
		"[     7]     0     7      567      400    36864        0          -997 sh\n"                \
		"[     8]  1000     8     8720     8000   106496        0             0 9 lives\n"
#define SUMMARY(limit, task)                                                                                 \
	"oom-kill:cpuset=/,oom_memcg=" limit ",task_memcg=" task ",task=9 lives,pid=8,uid=0\n"
#define KILLED(pid, name)                                                                                    \
	"Memory cgroup out of memory: Killed process " #pid " (" name                                        \
	") total-vm:9kB, anon-rss:32000kB, file-rss:704kB, shmem-rss:64kB\n"

static struct autopsy reconstruct(const char *messages, struct largest_processes seen)
{
	struct oom_log log = { .path = "/pod/a", .path_is_whole = true, .init = 7 };
	struct autopsy autopsy = { .limit_bytes = 32 * MIB, .memory.shmem_bytes = MIB };
	char message[256], record[300];

	while (next_word(&messages, "\n", message, sizeof(message))) {
		FORMAT(record, "6,1,1,-;%s\n", message);
		oom_log_parse(&log, record);
	}
	autopsy_reconstruct(&autopsy,
	                    &(struct oom_evidence){ &log.report, .same_pids = true, .kills = 1, .seen = &seen,
	                                            .init = 7, .at_own_limit = true });
	return autopsy;
}

static const struct largest_processes none, worker = { 1, { { 2, 8, MIB, false, "9 lives", "cat --id=3" } } };

static void the_kernels_table_gives_sizes_and_our_own_look_the_rest(void **state)
{
	struct autopsy found = reconstruct(TABLE SUMMARY("/pod/a", "/pod/a") KILLED(8, "9 lives"), worker);
	const struct process_use *list = found.processes.list;

	assert_int_equal(found.processes.count, 2);
	assert_true(list[0].killed && !list[1].killed);
	assert_int_equal(list[0].rss_bytes, 32 * MIB);
	assert_int_equal(list[0].pid, 2);
	assert_string_equal(list[0].command, "cat --id=3");
	assert_string_equal(list[1].comm, "sh");
	assert_int_equal(list[1].rss_bytes, PAGES(400));
	assert_int_equal(found.memory.shmem_bytes, 8000);
	assert_int_equal(found.memory.file_bytes, 1000);
}

static void a_neighbours_processes_are_never_listed(void **state)
{
	assert_int_equal(reconstruct(TABLE SUMMARY("/b", "/b") KILLED(8, "9 lives"), none).processes.count,
	                 0);
	assert_int_equal(
		reconstruct(TABLE SUMMARY("/pod", "/pod/a") KILLED(8, "9 lives"), none).processes.count, 1);
}

static void a_kill_without_a_summary_is_taken_only_if_it_must_be_ours(void **state)
{
	struct autopsy found = reconstruct(KILLED(9, "only"), none);

	assert_string_equal(found.processes.list[0].comm, "only");
	assert_int_equal(found.memory.anon_bytes, 31 * MIB);
	assert_int_equal(reconstruct(KILLED(9, "one") KILLED(10, "other"), none).processes.count, 0);
	found = reconstruct(KILLED(8, "9 lives") KILLED(10, "other"), worker);
	assert_int_equal(found.processes.count, 1);
	assert_int_equal(found.processes.list[0].host_pid, 8);
}

static void a_victims_memory_is_not_counted_past_a_parents_limit(void **state)
{
	struct oom_report report = { .victim = { 8, (uint32_t)(24 * MIB / PAGES(1)), "hog" } };
	struct autopsy found = { .memory.anon_bytes = 23 * MIB };

	autopsy_reconstruct(&found, &(struct oom_evidence){ &report, .kills = 1, .seen = &none,
	                                                    .parent_limit_bytes = 24 * MIB });
	assert_int_equal(found.memory.anon_bytes, 24 * MIB);
}

static void a_process_that_has_memory_is_read_without_its_status(void **state)
{
	char path[] = "/tmp/quietus-proc.XXXXXX";
	cleanup_close int dir = subdir_open(AT_FDCWD, mkdtemp(path));
	struct process_use process;
	int r;

	assert_int_equal(symlinkat("/proc/self/statm", dir, "statm"), 0);
	assert_int_equal(symlinkat("/proc/self/comm", dir, "comm"), 0);
	r = process_use_read(dir, getpid(), &process);
	unlinkat(dir, "statm", 0);
	unlinkat(dir, "comm", 0);
	rmdir(path);
	assert_int_equal(r, 0);
	assert_int_equal(process.pid, getpid());
	assert_string_equal(process.comm, "test_autopsy");
	assert_in_range(process.rss_bytes, PAGES(1), 256 * MIB);
}

static void the_victim_stays_in_a_full_list(void **state)
{
	struct largest_processes largest = {};

	largest_add(&largest, &(struct process_use){ .rss_bytes = 1, .killed = true });
	for (uint64_t size = 2; size < 30; size++)
		largest_add(&largest, &(struct process_use){ .rss_bytes = size });
	assert_int_equal(largest.list[0].rss_bytes, 29);
	assert_ptr_equal(largest_victim(&largest), &largest.list[LARGEST_MAX - 1]);
}

/* A day, sampled each minute, that rises evenly from one hour to another and ends at `last_mib`. */
static enum trend trend_of(uint64_t from_hour, uint64_t to_hour, uint64_t last_mib)
{
	struct usage_history history = {};

	for (uint64_t minute = 0; minute < 1440; minute++)
		usage_history_add(&history, minute * MINUTE_MS,
		                  100 * MIB + 900 * MIB *
		                                      (MIN(MAX(minute, from_hour * 60), to_hour * 60) -
		                                       from_hour * 60) /
		                                      ((to_hour - from_hour) * 60));
	usage_history_add(&history, 24 * HOUR_MS, last_mib * MIB);
	assert_in_range(history.count, HISTORY_MAX / 2, HISTORY_MAX);
	return usage_history_growth(&history).trend;
}

static void a_leak_is_told_from_a_spike(void **state)
{
	assert_int_equal(trend_of(0, 24, 1000), TREND_LEAK);
	assert_int_equal(trend_of(23, 24, 1000), TREND_SPIKE);
	assert_int_equal(trend_of(0, 1, 2000), TREND_SPIKE);
	assert_int_equal(trend_of(0, 1, 1000), TREND_PLATEAU);
	assert_int_equal(trend_of(13, 14, 1000), TREND_UNEVEN);
}

static void no_minute_has_more_than_twenty_lines(void **state)
{
	struct container_log log = {};
	unsigned in_second[600] = {}, total = 0;

	for (unsigned second = 0; second < ARRAY_SIZE(in_second); second++) {
		unsigned lately = 0;

		in_second[second] = container_log_admit(&log, "a\nb\n", 0, second * SECOND_MS) ? 3 : 0;
		for (unsigned back = 0; back <= MIN(second, 60); back++)
			lately += in_second[second - back];
		assert_in_range(lately, 0, LOG_LINES_PER_MINUTE);
		total += in_second[second];
	}
	assert_int_equal(total, 180);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernels_table_gives_sizes_and_our_own_look_the_rest),
		cmocka_unit_test(a_neighbours_processes_are_never_listed),
		cmocka_unit_test(a_kill_without_a_summary_is_taken_only_if_it_must_be_ours),
		cmocka_unit_test(a_victims_memory_is_not_counted_past_a_parents_limit),
		cmocka_unit_test(a_process_that_has_memory_is_read_without_its_status),
		cmocka_unit_test(the_victim_stays_in_a_full_list),
		cmocka_unit_test(a_leak_is_told_from_a_spike),
		cmocka_unit_test(no_minute_has_more_than_twenty_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
