/* SPDX-License-Identifier: Apache-2.0 */
/* Reading what the kernel says: cgroup membership, OOM reports and mounts. */
#include "unit.h"

#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "findings/crash_report.h"
#include "oom/kernel_report.h"
#include "stuck/survivors.h"
#include "sys/mounts.h"

#define SUMMARY "6,1,1,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,"
#define KILLED(pid)                                                                                          \
	"3,2,1,-;Memory cgroup out of memory: Killed process " #pid " (a) b) total-vm:1kB, anon-rss:1kB\n"

static const char *container = "/s/a.scope";

static struct oom_log parse_two(const char *first, const char *second)
{
	struct oom_log log = { .path = container, .path_is_whole = true, .init = 7 };
	char record[512];

	COPY(record, first);
	oom_log_parse(&log, record);
	COPY(record, second);
	oom_log_parse(&log, record);
	return log;
}

static void the_log_tells_whose_limit_it_was(void **state)
{
	static const struct {
		const char *constraint;
		enum oom_limit limit;
	} cases[] = {
		{ "oom_memcg=/s/a.scope", OOM_LIMIT_CONTAINER },
		{ "oom_memcg=/s/a.scope/container", OOM_LIMIT_CONTAINER },
		{ "oom_memcg=/s/a.scope/container/in", OOM_LIMIT_NESTED },
		{ "oom_memcg=/s", OOM_LIMIT_PARENT },
		{ "global_oom", OOM_LIMIT_HOST },
	};
	char record[512];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct oom_log log;

		FORMAT(record,
		       SUMMARY "%s,task_memcg=/s/a.scope/container/in,task=x,pid=1\\x0a,pid=9,uid=0\n",
		       cases[i].constraint);
		log = parse_two(record, KILLED(9));
		assert_int_equal(log.limit, cases[i].limit);
		assert_int_equal(log.kills + log.unplaced, 1);
		assert_int_equal(log.victim_pid, 9);
		assert_string_equal(log.victim, "x,pid=1\n");
	}
}

static void a_neighbour_or_a_forger_is_not_believed(void **state)
{
	struct oom_log log =
		parse_two(SUMMARY "oom_memcg=/s,task_memcg=/s/a.scope2,task=x,pid=9,uid=0\n", KILLED(9));

	assert_int_equal(log.kills + log.unplaced, 0);
	log = parse_two("14,1,1,-;oom-kill:,oom_memcg=/s/a.scope,task_memcg=/s/a.scope,task=x,pid=9,uid=0\n",
	                "");
	assert_int_equal(log.kills, 0);
	/* A neighbour's cgroup named "x,task_memcg=", with s/a.scope/y below it. */
	log = parse_two(SUMMARY
	                "oom_memcg=/n/x,task_memcg=/s/a.scope/y,task_memcg=/n/x,task_memcg=/s/a.scope/"
	                "y,task=x,pid=9,uid=0\n",
	                KILLED(9));
	assert_int_equal(log.kills, 0);
}

static void a_path_with_a_backslash_is_recognised(void **state)
{
	struct oom_log log;

	container = "/s/a\\x2db.scope";
	log = parse_two(SUMMARY
	                "oom_memcg=/s/a\\x5cx2db.scope,task_memcg=/s/a\\x5cx2db.scope,task=x,pid=9,uid=0\n",
	                KILLED(9));
	container = "/s/a.scope";
	assert_int_equal(log.kills, 1);
	assert_int_equal(log.limit, OOM_LIMIT_CONTAINER);
}

static void a_summary_is_no_kill_until_the_kernel_says_so(void **state)
{
	struct oom_log log =
		parse_two(SUMMARY "oom_memcg=/s/a.scope,task_memcg=/s/a.scope,task=x,pid=9,uid=0\n",
	                  "3,2,1,-;Out of memory: Killed process 8 (b) total-vm:1kB\n");

	assert_int_equal(log.kills + log.unplaced, 0);
}

static void a_kill_without_a_summary_is_placed_only_by_inits_pid(void **state)
{
	struct oom_log log = parse_two(KILLED(8), KILLED(7));

	assert_int_equal(log.unplaced, 1);
	assert_int_equal(log.kills, 1);
	assert_string_equal(log.victim, "a) b");
}

static void roles_fall_to_v2_where_v1_has_no_controller(void **state)
{
	cleanup_close int fd = file_with("3:cpu,cpuacct:/c\n2:memory:/m:x\n1:freezer:/../outside\n0::/u\n");
	static struct cgroup_id id;

	assert_int_equal(cgroup_id_parse(fd, &id), 0);
	assert_string_equal(cgroup_dir_path(&id, cgroup_id_role(&id, CGROUP_CPU)), "/c");
	assert_string_equal(cgroup_dir_path(&id, cgroup_id_role(&id, CGROUP_MEMBERS)), "/m:x");
	assert_string_equal(cgroup_dir_path(&id, cgroup_id_role(&id, CGROUP_FREEZER)), "/u");
}

static void a_mount_is_read_with_its_blanks_and_backslashes(void **state)
{
	char line[] = "2 1 0:9 / /data\\040set rw shared:1 - nfs4 filer:/a\\134b rw";
	struct mount_entry mount;

	assert_int_equal(mount_entry_parse(line, &mount), 0);
	assert_string_equal(mount.device, "0:9");
	assert_string_equal(mount.point, "/data set");
	assert_string_equal(mount.type, "nfs4");
	assert_string_equal(mount.source, "filer:/a\\b");
}

static void tasks_are_grouped_by_a_field_and_not_by_wording(void **state)
{
	static struct survivors tasks = {
		.count = 2,
		.list = { { .pid = 7, .state = "D", .comm = "cat", .reason = "hung, while using /a" },
		          { .pid = 8, .state = "D", .comm = "cat", .reason = "hung, while using /b" } },
	};
	char line[256];
	struct text text = TEXT(line);

	/* As a release stored them. */
	assert_true(report_task_group(&text, &tasks, 1));
	assert_string_equal(line, "host pid 8 'cat', state D: hung, while using /b");

	tasks.list[0].file_at = tasks.list[1].file_at = strlen("hung");
	text = TEXT(line);
	assert_false(report_task_group(&text, &tasks, 1));
	assert_true(report_task_group(&text, &tasks, 0));
	assert_string_equal(line, "host pids 7, 8 'cat', state D: hung, while using /a and other files");
}

#define SEGFAULT "]: segfault at 8 ip 00007f3c1a2b3c4d sp 00007ffd5e6f7a80 error 4"
#define AUDIT "audit: type=1326 audit(1.2:3): auid=0 uid=0 gid=0 ses=1 subj=unconfined pid=45 "

static void a_crash_line_gives_the_task_the_signal_and_the_place(void **state)
{
	static const struct {
		const char *line, *report;
		int signal;
	} cases[] = {
		{ "a b[7" SEGFAULT
		  " in libc.so.6[16a8d9,7f3c1a200000+165000] likely on CPU 1 (core 1, socket 0)",
		  "7|a b|libc.so.6|0", SIGSEGV },
		{ "jit[8" SEGFAULT, "8|jit||0", SIGSEGV },
		{ "traps: avx[9] trap invalid opcode ip:401126 sp:7ffc9c0 error:0 in a[b].so[401000+1000]",
		  "9|avx|a[b].so|0", SIGILL },
		{ "traps: node[10] general protection fault ip:7f1c2d sp:7ffe10 error:0", "10|node||0",
		  SIGSEGV },
		{ AUDIT "comm=\"uname\" exe=\"/u\" sig=31 arch=c000003e syscall=63 compat=0", "45|uname||63",
		  SIGSYS },
		{ AUDIT "comm=6120622022 exe=\"/u\" sig=31 arch=c000003e syscall=1 compat=0", "45|a b \"||1",
		  SIGSYS },
		/* A name cannot put the crash on another pid. */
		{ "x[1]: segfault [11" SEGFAULT, "11|x[1]: segfault ||0", SIGSEGV },
		{ "x[12" SEGFAULT " in y[1]: segfault at 0 ip [1+2]", "12|x|y[1]: segfault at 0 ip |0",
		  SIGSEGV },
	};
	struct crash_report report;
	char text[256];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(crash_report_parse(cases[i].line, &report));
		FORMAT(text, "%d|%s|%s|%u", report.pid, report.comm, report.file, report.call);
		assert_string_equal(text, cases[i].report);
		assert_int_equal(report.signal, cases[i].signal);
	}
	assert_false(crash_report_parse(AUDIT "comm=\"logged\" sig=0 arch=c000003e syscall=1", &report));
	assert_false(crash_report_parse("process '/x[1" SEGFAULT "' started with executable stack", &report));
	assert_false(crash_report_parse("a driver quotes x[1" SEGFAULT, &report));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_log_tells_whose_limit_it_was),
		cmocka_unit_test(a_neighbour_or_a_forger_is_not_believed),
		cmocka_unit_test(a_path_with_a_backslash_is_recognised),
		cmocka_unit_test(a_summary_is_no_kill_until_the_kernel_says_so),
		cmocka_unit_test(a_kill_without_a_summary_is_placed_only_by_inits_pid),
		cmocka_unit_test(a_crash_line_gives_the_task_the_signal_and_the_place),
		cmocka_unit_test(roles_fall_to_v2_where_v1_has_no_controller),
		cmocka_unit_test(a_mount_is_read_with_its_blanks_and_backslashes),
		cmocka_unit_test(tasks_are_grouped_by_a_field_and_not_by_wording),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
