/* SPDX-License-Identifier: Apache-2.0 */
/* quietus: the operator's command. */
#include <signal.h>

#include "access/server.h"
#include "cli.h"
#include "sys/child.h"
#include "sys/confine.h"
#include "sys/log.h"
#include "terminal.h"

static const struct command *const commands[] = {
	&ps_command,      &why_command, &events_command, &kill_command,   &unstick_command, &recover_command,
	&metrics_command, &run_command, &gpu_command,    &doctor_command, &setup_command,
};

static struct host host;

static int print_help(FILE *out)
{
	fputs("Usage: quietus COMMAND [OPTION...]\n\nMakes the end of a container dependable.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nOptions:\n"
	      "  --help     show this, or after a command, that command's help\n"
	      "  --version  show the version\n"
	      "\nExit status: 0 done, 1 failed, 2 bad usage, 3 a container is stuck, 4 needs root.\n",
	      out);
	return out == stdout ? EXIT_OK : EXIT_USAGE;
}

static int run(const struct command *command, int argc, char **argv)
{
	cli_begin(command);
	host_open(&host);
	if (!command->unconfined && !(command->for_members && host.store.rootless)) {
		/* Nobody waits for the helpers that finish stale runs, and there can be thousands. */
		signal(SIGCHLD, SIG_IGN);
		host_confine(&host, command->needs);
	}
	return command->run(&host, argc, argv);
}

static int dispatch(int argc, char **argv)
{
	static char help[] = "--help";
	char buffer[128];
	struct text names = TEXT(buffer);

	if (argc == 0)
		return print_help(stderr);
	if (streq(argv[0], "--version") || streq(argv[0], "version"))
		return puts("quietus " VERSION) < 0;
	if (streq(argv[0], "help") && argc == 2)
		return dispatch(2, (char *[]){ argv[1], help, NULL });
	if (streq(argv[0], "--help") || streq(argv[0], "-h") || streq(argv[0], "help"))
		return print_help(stdout);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (streq(argv[0], commands[i]->name))
			return run(commands[i], argc, argv);
		text_separate(&names, "|");
		text_add(&names, commands[i]->name);
	}
	if (argv[0][0] == '-')
		return unknown_word("option", argv[0], "--help|--version");
	return unknown_word("command", argv[0], buffer);
}

/* On root's side of the members' socket. access/protocol.c says which commands come here. */
static int run_for_member(struct host *served, const struct member_command *wanted)
{
	const struct command *command = NULL;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (streq(wanted->argv[0], commands[i]->name))
			command = commands[i];
	if (!command || wanted->right == MEMBER_MAY_NOT) {
		log_line("that needs root; try it with sudo");
		return EXIT_NOT_ROOT;
	}
	cli_begin(command);
	terminal_assume(wanted->colour, wanted->progress);
	signal(SIGCHLD, SIG_IGN);
	if (wanted->right == MEMBER_MAY_CANCEL) {
		/* Not `restricted`, since a watcher that this starts must store whole records. */
		served->store.viewer = (struct viewer){ .only_own = true, .uid = served->store.viewer.uid };
		host_confine(served, command->needs);
		return command->run(served, wanted->argc, wanted->argv);
	}
	store_locate_read_only(&served->store, served->store.viewer);
	host_open_launchers(served, command->needs & HOST_NEEDS_NVML);
	served->confined = true;
	r = confine(CONFINE_READING);
	if (r < 0)
		return report_failure(r, "cannot give up root's rights");
	return command->run(served, wanted->argc, wanted->argv);
}

int main(int argc, char **argv)
{
	int status;

	ensure_stdio();
	if (access_is_serving())
		access_serve(&host, run_for_member);
	status = dispatch(argc - 1, argv + 1);
	if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_OK)
		return status;
	return report_failure(last_error(), "cannot write to standard output");
}
