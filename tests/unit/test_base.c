/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <asm/termbits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/parse.h"
#include "sys/clock.h"
#include "sys/confine.h"
#include "sys/launcher.h"
#include "sys/procfs.h"

static void printable_text_keeps_letters_and_escapes_the_rest(void **state)
{
	char buffer[128];
	struct text text = TEXT(buffer);

	text_add_printable(&text, "é\n\033[2J\xff\xc2\x9b\xc0\xaf\xed\xa0\x80");
	assert_string_equal(buffer, "é\\x0a\\x1b[2J\\xff\\xc2\\x9b\\xc0\\xaf\\xed\\xa0\\x80");
}

static void text_that_does_not_fit_is_cut_and_says_so(void **state)
{
	char buffer[4];

	assert_true(COPY(buffer, "abc"));
	assert_false(FORMAT(buffer, "%d", 1234));
	assert_string_equal(buffer, "123");
}

static void durations_are_read_as_people_write_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} good[] = { { "0", 0 },
		     { "10", 10000 },
		     { "250ms", 250 },
		     { "1.5s", 1500 },
		     { "10 S", 10000 },
		     { "1h30m", 5400000 },
		     { "4320000001ms", 4320000001 } };
	static const char *const bad[] = { "",
		                           "s",
		                           "-1s",
		                           "1,5s",
		                           "1m30",
		                           "5x",
		                           "1.s",
		                           "99999999999999999999s",
		                           "9999999999999999s",
		                           "4294967295d1ms" };
	uint64_t ms;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(parse_duration(good[i].text, &ms), 0);
		assert_int_equal(ms, good[i].ms);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_duration(bad[i], &ms), -EINVAL);
}

static void an_id_cannot_leave_its_directory(void **state)
{
	assert_true(id_is_valid("k8s_web-1.2+x"));
	assert_false(id_is_valid("") || id_is_valid(".") || id_is_valid("..") || id_is_valid("a/b") ||
	             id_is_valid("a b"));
}

static void a_list_has_only_whole_words(void **state)
{
	assert_true(has_word("cpu,cpuacct", ",", "cpu"));
	assert_true(has_word(" io  memory\n", " \n", "memory"));
	assert_false(has_word("cpuacct,cpuset", ",", "cpu"));
	assert_false(has_word("cpu", ",", "cpuset"));
	assert_false(has_word("cpu,,io", ",", ""));
}

static void signals_have_every_spelling_that_runc_takes(void **state)
{
	assert_int_equal(parse_signal("9"), SIGKILL);
	assert_int_equal(parse_signal("kill"), SIGKILL);
	assert_int_equal(parse_signal("SIGKILL"), SIGKILL);
	assert_int_equal(parse_signal("SIGRTMIN+3"), SIGRTMIN + 3);
	assert_int_equal(parse_signal("KILLER"), -EINVAL);
}

static void min_and_max_evaluate_each_argument_once(void **state)
{
	const char *numbers = "7 2 9";

	assert_int_equal(MIN(next_number(&numbers, 10), 100), 7);
	assert_int_equal(MAX(1, next_number(&numbers, 10)), 2);
	assert_string_equal(numbers, " 9");
}

static void figures_change_their_unit_at_the_right_value(void **state)
{
	assert_string_equal(FORMAT_SIZE(1023), "1023 B");
	assert_string_equal(FORMAT_SIZE(1536 * MIB), "1.5 GiB");
	assert_string_equal(FORMAT_SIZE(UINT64_MAX), "16777215.9 TiB");
	assert_string_equal(FORMAT_DURATION(0), "0s");
	assert_string_equal(FORMAT_DURATION(1500), "1500ms");
	assert_string_equal(FORMAT_DURATION(90 * MINUTE_MS), "90m");
	assert_string_equal(FORMAT_DURATION(2 * DAY_MS), "48h");
	assert_string_equal(FORMAT_AGE(9999), "9.9s");
	assert_string_equal(FORMAT_AGE(2 * MINUTE_MS - 1), "119s");
	assert_string_equal(FORMAT_AGE(2 * HOUR_MS - 1), "119m");
	assert_string_equal(FORMAT_AGE(2 * DAY_MS - 1), "47h");
	assert_string_equal(FORMAT_AGE(2 * DAY_MS), "2d");
}

static void times_round_trip_and_heed_their_offset(void **state)
{
	uint64_t ms;

	assert_int_equal(parse_time("2024-02-29T02:00:01.25+02:00", &ms), 0);
	assert_string_equal(FORMAT_TIME(ms), "2024-02-29T00:00:01.250Z");
	assert_int_equal(parse_time("2024-02-29T02:00:01", &ms), -EINVAL);
}

static void an_overlong_line_is_cut_and_hides_no_other(void **state)
{
	static char overlong[10000];
	struct lines lines = { .fd = memfd_create("lines", 0) };

	memset(overlong, 'x', sizeof(overlong));
	write_all(lines.fd, "first\n", 6);
	write_all(lines.fd, overlong, sizeof(overlong));
	write_all(lines.fd, "\nlast", 5);
	lseek(lines.fd, 0, SEEK_SET);
	assert_string_equal(lines_next(&lines), "first");
	assert_int_equal(strlen(lines_next(&lines)), sizeof(lines.buffer) - 1);
	assert_string_equal(lines_next(&lines), "last");
	assert_null(lines_next(&lines));
	close(lines.fd);
}

static void a_task_is_dying_by_any_of_three_signs(void **state)
{
	static const struct {
		const char *text;
		bool dying;
	} cases[] = {
		{ "State:\tS\nVmSize:\t1 kB\nThreads:\t1\nSigPnd:\t0000\nShdPnd:\t4000\n", false },
		{ "State:\tD\nVmSize:\t1 kB\nThreads:\t1\nSigPnd:\t0000\nShdPnd:\t0100\n", true },
		{ "State:\tR\nThreads:\t1\nShdPnd:\t0\n", true },
		{ "State:\tZ\nThreads:\t2\nShdPnd:\t0\n", true },
		{ "State:\tS\nGroups:\t1 2 3", false },
	};
	struct task_status status;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cleanup_close int fd = file_with(cases[i].text);

		assert_int_equal(task_status_parse(fd, &status) == 0 && task_is_dying(&status),
		                 cases[i].dying);
	}
}

static void the_most_groups_that_a_task_can_have_hide_no_sigkill(void **state)
{
	static char buffer[MIB];
	struct text text = TEXT(buffer);
	cleanup_close int fd = -1;
	struct task_status status;

	text_add(&text, "State:\tD\nGroups:\t");
	for (unsigned i = 0; i < NGROUPS_MAX; i++)
		text_addf(&text, "%u ", 4000000000U + i);
	text_add(&text, "\nVmSize:\t1 kB\nThreads:\t3\nSigPnd:\t0000\nShdPnd:\t0100\n");
	fd = file_with(buffer);
	assert_int_equal(task_status_parse(fd, &status), 0);
	assert_true(status.has_memory && status.process_killed);
	assert_int_equal(status.threads, 3);
}

static void assert_launches(const struct launcher *launcher, const char *expected)
{
	cleanup_close int input = memory_file("abc", 3);
	char output[8] = "";
	int ends[2];

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	assert_int_equal(launcher_run(launcher, input, ends[1]), 0);
	close(ends[1]);
	assert_int_equal(read(ends[0], output, sizeof(output) - 1), 3);
	assert_string_equal(output, expected);
	close(ends[0]);
}

static void one_launcher_serves_each_program_until_its_last_handle_closes(void **state)
{
	struct launcher copy = LAUNCHER_NONE, upper = LAUNCHER_NONE;
	const struct launcher_program programs[] = {
		{ &copy, (const char *[]){ "cat", NULL }, MINUTE_MS },
		{ &upper, (const char *[]){ "tr", "a-z", "A-Z", NULL }, MINUTE_MS },
	};
	pid_t pid;

	assert_int_equal(launcher_open(programs, ARRAY_SIZE(programs)), 0);
	pid = launcher_pid(&copy);
	assert_true(pid > 0);
	assert_int_equal(launcher_pid(&upper), pid);
	assert_launches(&copy, "abc");
	launcher_close(&copy);
	assert_launches(&upper, "ABC");
	launcher_close(&upper);
	assert_int_equal(waitpid(pid, NULL, 0), pid);
}

static void text_that_is_cut_says_so_and_keeps_its_cause(void **state)
{
	static char path[PATH_MAX];
	struct error error;
	char name[8];

	ABBREVIATE(name, "%s", "abc\xc3\xa9\xc3\xa9\xc3\xa9");
	assert_string_equal(name, "abc...");
	error_set(&error, -ENOENT, "cannot open %s", (char *)memset(path, 'x', sizeof(path) - 1));
	assert_true(has_suffix(error.text, "xx...: No such file or directory"));
}

/* glibc's isatty() uses TCGETS, and from 2.42 TCGETS2. */
static void a_confined_process_may_ask_about_a_terminal(void **state)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		bool allowed =
			confine(CONFINE_WATCHING) == 0 && ioctl(-1, TCGETS, NULL) < 0 && errno == EBADF;

#ifdef TCGETS2
		allowed = allowed && ioctl(-1, TCGETS2, NULL) < 0 && errno == EBADF;
#endif
		/* Before _exit(), ASan makes a call that the filter denies. */
		syscall(SYS_exit_group, allowed && ioctl(-1, TIOCSTI, NULL) < 0 && errno == EPERM ? 0 : 1);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(printable_text_keeps_letters_and_escapes_the_rest),
		cmocka_unit_test(text_that_does_not_fit_is_cut_and_says_so),
		cmocka_unit_test(durations_are_read_as_people_write_them),
		cmocka_unit_test(an_id_cannot_leave_its_directory),
		cmocka_unit_test(a_confined_process_may_ask_about_a_terminal),
		cmocka_unit_test(a_list_has_only_whole_words),
		cmocka_unit_test(signals_have_every_spelling_that_runc_takes),
		cmocka_unit_test(min_and_max_evaluate_each_argument_once),
		cmocka_unit_test(figures_change_their_unit_at_the_right_value),
		cmocka_unit_test(times_round_trip_and_heed_their_offset),
		cmocka_unit_test(an_overlong_line_is_cut_and_hides_no_other),
		cmocka_unit_test(a_task_is_dying_by_any_of_three_signs),
		cmocka_unit_test(the_most_groups_that_a_task_can_have_hide_no_sigkill),
		cmocka_unit_test(one_launcher_serves_each_program_until_its_last_handle_closes),
		cmocka_unit_test(text_that_is_cut_says_so_and_keeps_its_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
