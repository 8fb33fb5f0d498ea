/* SPDX-License-Identifier: Apache-2.0 */
#include "member.h"

#include <limits.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli.h"
#include "config/host.h"
#include "sys/child.h"
#include "sys/confine.h"
#include "sys/log.h"

#define READER_LIMIT_MS MINUTE_MS

bool is_reader(void)
{
	return getenv(READER_VARIABLE) && geteuid() == 0;
}

/* The member who started this process. The real ids are theirs. */
static struct viewer calling_member(void)
{
	static gid_t groups[1 + NGROUPS_MAX];
	int others = getgroups(NGROUPS_MAX, groups + 1);

	groups[0] = getgid();
	return viewer_for(getuid(), groups, 1 + (size_t)MAX(others, 0));
}

/*
 * Files are opened as root, but signals are sent and received as the member. So the kernel lets it signal
 * nothing that the member could not, and lets the member end it.
 */
int become_reader(struct host *host, unsigned needs, struct error *error)
{
	uid_t member = getuid();
	int r;

	store_locate_read_only(&host->store, calling_member());
	/* Wholly root's, so that the member cannot stop the NVML helper while it has the GPUs open. */
	if (setresuid(0, 0, 0) == 0)
		host_open_launchers(host, needs & HOST_NEEDS_NVML);
	host->confined = true;
	r = or_errno(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0))
	            ?: or_errno(setresuid(member, member, member));
	if (r == 0) {
		setfsuid(0);
		r = or_errno(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)) ?: confine(CONFINE_READING);
	}
	return r < 0 ? fail_because(error, r, "cannot give up root's rights") : 0;
}

/* NULL without memory. */
static const char **helper_arguments(struct arena *arena, char **argv)
{
	size_t count = 0;
	const char **arguments;

	while (argv[count])
		count++;
	arguments = arena_alloc(arena, (count + 2) * sizeof(*arguments));
	if (!arguments)
		return NULL;
	arguments[0] = ACCESS_HELPER_PATH;
	for (size_t i = 0; i < count; i++)
		arguments[i + 1] = argv[i];
	return arguments;
}

void reader_exec(char **argv)
{
	struct arena arena = JSON_ARENA;
	const char **arguments = helper_arguments(&arena, argv);

	fflush(stdout);
	if (arguments)
		execv(arguments[0], (char **)arguments);
	log_line("cannot run " ACCESS_HELPER_PATH ": %s; try it with sudo", strerror(errno));
	_exit(EXIT_NOT_ROOT);
}

int reader_run(char **argv)
{
	int status = 0;
	pid_t pid;

	fflush(stdout);
	pid = fork();
	if (pid == 0)
		reader_exec(argv);
	if (pid > 0 && waitpid(pid, &status, 0) == pid)
		return exit_code_of(status);
	log_line("cannot run " ACCESS_HELPER_PATH ": %s", strerror(errno));
	return EXIT_FAILED;
}

int reader_output(struct arena *arena, char **argv, char **ret, struct error *error)
{
	const char **arguments = helper_arguments(arena, argv);

	return arguments ? program_output(arena, arguments, READER_LIMIT_MS, ret, error)
	                 : fail_because(error, -ENOMEM, "cannot run " ACCESS_HELPER_PATH);
}

int reader_json(struct arena *arena, char **argv, struct json **ret, struct error *error)
{
	char *text = NULL;
	int r = reader_output(arena, argv, &text, error);

	return r < 0 ? r : json_parse(arena, text, strlen(text), "the host's state", ret, error);
}

bool is_member(void)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char *unused;

	return reader_output(&arena, (char *[]){ NULL }, &unused, NULL) == 0;
}

bool choose_state(const struct host *host, char **argv)
{
	if (!has_state(host))
		reader_exec(argv);
	return host->store.rootless && is_member();
}
