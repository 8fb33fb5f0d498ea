/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's OOM report, the choice of a victim, the shape of a history, and the log's rate limit. */
#include "unit.h"

#include "oom/autopsy.h"
#include "oom/kernel_report.h"
#include "oom/messages.h"
#include "oom/usage.h"
#include "report/container_log.h"
#include "sys/file.h"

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

static void a_steady_rise_is_told_from_a_spike(void **state)
{
	assert_int_equal(trend_of(0, 24, 1000), TREND_STEADY);
	assert_int_equal(trend_of(23, 24, 1000), TREND_SPIKE);
	assert_int_equal(trend_of(0, 1, 2000), TREND_SPIKE);
	assert_int_equal(trend_of(0, 1, 1000), TREND_PLATEAU);
	assert_int_equal(trend_of(13, 14, 1000), TREND_UNEVEN);
}

#define LAST_SECOND 32

typedef void (*workload_fn)(struct autopsy *now, uint64_t second);

static void add_process(struct autopsy *now, const char *comm, uint64_t anon_mib, uint64_t mapped_mib)
{
	int32_t pid = (int32_t)++now->processes.total;
	struct process_use process = { pid, 1000 + pid, (anon_mib + mapped_mib) * MIB,
		                       .shared_bytes = mapped_mib * MIB };

	COPY(process.comm, comm);
	largest_add(&now->processes, &process);
	now->memory.anon_bytes += anon_mib * MIB;
}

/* The growth and the advice, a line each. */
static const char *words_for(const struct autopsy *autopsy)
{
	static char buffer[1024];
	struct text text = TEXT(buffer);

	report_growth(&text, autopsy);
	text_add(&text, "\n");
	report_memory_advice(&text, autopsy, "the container's memory limit");
	return buffer;
}

/* Samples a workload ten times a second, until its OOM. */
static const char *report_on(workload_fn workload)
{
	struct process_histories processes = {};
	struct memory_histories memory = {};
	struct autopsy now;

	for (uint64_t age_ms = 0; age_ms <= LAST_SECOND * SECOND_MS; age_ms += 100) {
		now = (struct autopsy){};
		workload(&now, age_ms / SECOND_MS);
		memory_histories_add(&memory, age_ms, &now.memory);
		process_histories_update(&processes, age_ms, &now.processes);
	}
	autopsy_add_growth(&now, LAST_SECOND * SECOND_MS, &memory, &processes);
	return words_for(&now);
}

#define RAISE "Raise the container's memory limit"
#define RAISE_OR_USE_LESS RAISE ", or have the workload use less."
#define RAISE_IF(process)                                                                                    \
	RAISE " if " process                                                                                 \
	      " needs that much. If it never stops growing, a larger limit only puts the next OOM off."

static void small_one_grows(struct autopsy *now, uint64_t second)
{
	add_process(now, "model", MIN(second * 50, 200), 0);
	add_process(now, "logger", 2 * second, 0);
}

static void the_process_that_grew_is_named_and_not_the_largest(void **state)
{
	assert_string_equal(report_on(small_one_grows),
	                    "rose steadily by 48 MiB in the last 24s (processes +48 MiB); 'logger' (pid 2) "
	                    "grew by 48 MiB in 24s\n" RAISE_IF("'logger' (pid 2)"));
}

static void large_one_maps_a_file(struct autopsy *now, uint64_t second)
{
	add_process(now, "reader", 10, 20 * second);
	add_process(now, "logger", 2 * second, 0);
}

static void reading_a_mapped_file_is_not_growth(void **state)
{
	assert_string_equal(strchr(report_on(large_one_maps_a_file), '\n') + 1, RAISE_IF("'logger' (pid 2)"));
}

static void a_survey_of_an_exiting_victim_does_not_add_to_its_growth(void **state)
{
	struct process_histories processes = {};
	struct memory_histories memory = {};
	struct autopsy now = {};

	add_process(&now, "python", 10, 5);
	process_histories_update(&processes, 0, &now.processes);
	now.processes.list[0].rss_bytes = now.processes.list[0].shared_bytes = 0;
	process_histories_update(&processes, 100, &now.processes);
	now.processes.list[0].rss_bytes = 35 * MIB;
	autopsy_add_growth(&now, 100, &memory, &processes);
	assert_int_equal(now.processes.list[0].grown_bytes, 20 * MIB);
}

static void parallel_build(struct autopsy *now, uint64_t second)
{
	for (uint64_t i = 0; i <= second / 2; i++)
		add_process(now, "cc1", 10, 0);
}

static void a_parallel_build_is_told_by_its_number_of_processes(void **state)
{
	assert_string_equal(report_on(parallel_build),
	                    "rose steadily by 120 MiB in the last 24s (processes +120 MiB); the number of "
	                    "processes went from 5 to 17\n" RAISE ", or run fewer processes at a time.");
}

static void pool_grows(struct autopsy *now, uint64_t second)
{
	add_process(now, "worker", 50, 0);
	for (int i = 0; i < 4; i++)
		add_process(now, "worker", second, 0);
}

static void workers_that_grow_alike_are_named_together(void **state)
{
	assert_non_null(strstr(report_on(pool_grows), "; 4 'worker' processes grew by 96 MiB together\n" RAISE
	                                              " if each 'worker' needs"));
}

/* A forked child shares its parent's pages until either writes to them. */
static void background_save(struct autopsy *now, uint64_t second)
{
	add_process(now, "redis-server", 100, 0);
	if (second < 12)
		return;
	add_process(now, "redis-server", 100, 0);
	now->memory.anon_bytes = (100 + 2 * (second - 12)) * MIB;
}

static void copy_on_write_is_blamed_on_no_process(void **state)
{
	assert_string_equal(report_on(background_save),
	                    "rose steadily by 40 MiB in the last 24s (processes +40 MiB); the number of "
	                    "processes went from 1 to 2\n" RAISE_OR_USE_LESS);
}

static void empty_files(struct autopsy *now, uint64_t second)
{
	add_process(now, "touch", 5, 0);
	now->memory.kernel_bytes = second * MIB;
}

static void growth_in_kernel_memory_is_reported(void **state)
{
	assert_non_null(skip_prefix(
		report_on(empty_files),
		"rose steadily by 24 MiB in the last 24s (kernel +24 MiB)\nKernel memory counts"));
}

static void dentries_give_way(struct autopsy *now, uint64_t second)
{
	add_process(now, "indexer", 2 * second, 0);
	now->memory.kernel_bytes = 2 * (LAST_SECOND - second) * MIB;
}

static void reclaimed_dentries_hide_no_growth(void **state)
{
	assert_non_null(skip_prefix(report_on(dentries_give_way),
	                            "rose steadily by 48 MiB in the last 24s (processes +48 MiB);"));
}

static void spills_into_swap(struct autopsy *now, uint64_t second)
{
	add_process(now, "python", MIN(4 * second, 80), 0);
	now->memory.swap_bytes = 4 * second * MIB - now->memory.anon_bytes;
}

static void growth_in_swap_is_reported(void **state)
{
	assert_string_equal(report_on(spills_into_swap),
	                    "rose steadily by 96 MiB in the last 24s (processes +48 MiB, swap +48 MiB); "
	                    "'python' (pid 1) grew by 48 MiB in 24s\n" RAISE_IF("'python' (pid 1)"));
}

/* The first release stored only the total. */
static void a_released_autopsy_blames_nothing(void **state)
{
	struct autopsy stored = { .memory.anon_bytes = 40 * MIB, .processes = worker };

	for (uint64_t second = 0; second <= LAST_SECOND; second++)
		usage_history_add(&stored.history, second * SECOND_MS, second * MIB);
	assert_string_equal(words_for(&stored),
	                    "rose steadily by 24 MiB in the last 24s\n" RAISE_OR_USE_LESS);
}

static void swap_is_taken_from_the_kernels_report(void **state)
{
	static const char *const reports[] = {
		FIGURES "swap: usage 2048kB, limit 2048kB, failcnt 1\nswapcached 1048576\n" SUMMARY("/pod/a",
		                                                                                    "/pod/a"),
		FIGURES "memory+swap: usage 33792kB, limit 33792kB, failcnt 1\ntotal_swap 1048576\n" SUMMARY(
			"/pod/a", "/pod/a"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		assert_int_equal(reconstruct(reports[i], none).memory.swap_bytes, MIB);
}

static void a_victims_kernel_memory_is_not_put_down_to_processes(void **state)
{
	struct oom_report report = { .victim = { 8, (uint32_t)(2 * MIB / PAGES(1)), "pipes" } };
	struct autopsy found = { .limit_bytes = 32 * MIB };

	autopsy_reconstruct(&found,
	                    &(struct oom_evidence){ &report, .kills = 1, .seen = &none,
	                                            .sampled.kernel_bytes = 29 * MIB, .at_own_limit = true });
	assert_int_equal(found.memory.kernel_bytes, 29 * MIB);
	assert_int_equal(found.memory.anon_bytes, 3 * MIB);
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
		cmocka_unit_test(a_steady_rise_is_told_from_a_spike),
		cmocka_unit_test(the_process_that_grew_is_named_and_not_the_largest),
		cmocka_unit_test(reading_a_mapped_file_is_not_growth),
		cmocka_unit_test(a_survey_of_an_exiting_victim_does_not_add_to_its_growth),
		cmocka_unit_test(a_parallel_build_is_told_by_its_number_of_processes),
		cmocka_unit_test(workers_that_grow_alike_are_named_together),
		cmocka_unit_test(copy_on_write_is_blamed_on_no_process),
		cmocka_unit_test(growth_in_kernel_memory_is_reported),
		cmocka_unit_test(reclaimed_dentries_hide_no_growth),
		cmocka_unit_test(growth_in_swap_is_reported),
		cmocka_unit_test(a_released_autopsy_blames_nothing),
		cmocka_unit_test(swap_is_taken_from_the_kernels_report),
		cmocka_unit_test(a_victims_kernel_memory_is_not_put_down_to_processes),
		cmocka_unit_test(no_minute_has_more_than_twenty_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
