/* SPDX-License-Identifier: Apache-2.0 */
/*
 * quietus-access: the one setuid program. For a member of user_group, it runs a command of `quietus` that
 * only reads, or the admission of their job. So the state stays root's alone, and a member can open nothing
 * in it, not even to lock it.
 */
#include <grp.h>
#include <stdio.h>
#include <sys/resource.h>

#include "config/config_file.h"
#include "config/host.h"
#include "sys/child.h"
#include "sys/log.h"

#define EXIT_NOT_ROOT 4

static const char usage[] =
	"Usage: quietus-access [COMMAND [ARGUMENT...]]\n"
	"\n"
	"Runs `quietus ps`, `why`, `events`, `metrics`, `gpu list` or `gpu usage` for a member of\n"
	"user_group, or with `run` admits the job of their `quietus run`.\n"
	"Without a command, its exit status says whether the caller is one. quietus runs it by itself.\n";

static bool only_reads(int count, char **words)
{
	if (streq(words[0], "gpu"))
		return count >= 2 && (streq(words[1], "list") || streq(words[1], "usage"));
	if (streq(words[0], "metrics"))
		return count == 1;
	return streq(words[0], "ps") || streq(words[0], "why") || streq(words[0], "events");
}

/* By the groups that the kernel has for the caller, and never by the caller's name. */
static bool is_member(const char *name)
{
	const struct group *group;
	uint64_t gid;

	if (parse_u64(name, &gid) < 0)
		gid = (group = getgrnam(name)) ? group->gr_gid : UINT64_MAX;
	return gid < (gid_t)-1 && (getgid() == gid || group_member((gid_t)gid));
}

static int check_caller(struct error *error)
{
	static struct settings settings;

	if (geteuid() != 0)
		return fail(error, -EPERM,
		            ACCESS_HELPER_PATH " is not setuid root, or that has no effect here");
	if (getuid() == 0)
		return 0;
	settings_load(&settings, CONFIG_PATH);
	/* The bad line, which is not theirs to see, may be the one meant to keep this caller out. */
	if (settings.broken)
		return fail(error, -EPERM, "user_group does not count while " CONFIG_PATH " has an error");
	if (!settings.user_group[0])
		return fail(error, -EPERM, "user_group is none");
	if (!is_member(settings.user_group))
		return fail(error, -EPERM, "this login is not in the group '%s'", settings.user_group);
	return 0;
}

/* Of the caller's environment, only the wish for no colour is passed on. */
static int run_command(char **argv, bool admits)
{
	static char name[] = "quietus", reader[] = READER_VARIABLE "=1", admitter[] = ADMITTER_VARIABLE "=1",
		    no_colour[] = "NO_COLOR=1";
	bool plain = (getenv("NO_COLOR") ?: "")[0] || streq(getenv("TERM") ?: "", "dumb");
	char *environment[] = { admits ? admitter : reader, plain ? no_colour : NULL, NULL };

	close_other_fds(NULL, 0);
	reset_signals();
	if (chdir("/") < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){}) < 0)
		return last_error();
	argv[0] = name;
	return or_errno(execve(COMMAND_PATH, argv, environment));
}

int main(int argc, char **argv)
{
	bool admits = argc == 2 && streq(argv[1], "run");
	struct error error;

	if (argc == 2 && (streq(argv[1], "--help") || streq(argv[1], "--version")))
		return fputs(streq(argv[1], "--help") ? usage : "quietus-access " VERSION "\n", stdout) < 0;
	if (argc > 1 && !admits && !only_reads(argc - 1, argv + 1)) {
		log_line("that needs root; try it with sudo");
		return EXIT_NOT_ROOT;
	}
	if (check_caller(&error) < 0) {
		log_line("cannot %s: %s; try it with sudo",
		         admits ? "run a job" : "read the host's containers", error.text);
		return EXIT_NOT_ROOT;
	}
	if (argc <= 1)
		return EXIT_SUCCESS;
	log_line("cannot run " COMMAND_PATH ": %s", strerror(-run_command(argv, admits)));
	return EXIT_FAILURE;
}
