/* SPDX-License-Identifier: Apache-2.0 */
/* containerd-shim-quietus-v2: the command line. docs/shim.md describes the whole. */

#include <getopt.h>

#include "commands/commands.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/log.h"

#define PROGRAM "containerd-shim-quietus-v2"
#define EXIT_USAGE 2

static const char usage[] = "Usage: " PROGRAM " -namespace NAME -id ID [-address SOCKET] start\n"
			    "       " PROGRAM " -namespace NAME -id ID [-bundle DIRECTORY] delete\n"
			    "       " PROGRAM " -info | -v\n"
			    "containerd runs this program for the runtime io.containerd.quietus.v2.\n";
static const char version[] = PROGRAM " " PACKAGE_VERSION "\n";

static const struct option known_flags[] = {
	/* In the order of `strings` in main(). */
	{ "namespace", required_argument, NULL, 's' },
	{ "id", required_argument, NULL, 's' },
	{ "address", required_argument, NULL, 's' },
	{ "bundle", required_argument, NULL, 's' },
	{ "info", no_argument, NULL, 'I' },
	{ "v", no_argument, NULL, 'v' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	/* The stock shim's, which have no use here. */
	{ "publish-binary", required_argument, NULL, 0 },
	{ "socket", required_argument, NULL, 0 },
	{ "debug-socket", required_argument, NULL, 0 },
	{ "debug", optional_argument, NULL, 0 },
	{ 0 },
};

static int print(int fd, const char *text, int status)
{
	return write_all(fd, text, strlen(text)) < 0 ? EXIT_FAILURE : status;
}

static int conclude(int r, const struct error *error)
{
	if (r < 0)
		log_line("%s", error->text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct flags flags = { .namespace_name = "", .id = "", .address = "", .bundle = "" };
	const char **strings[] = { &flags.namespace_name, &flags.id, &flags.address, &flags.bundle };
	struct error error;

	ensure_stdio();
	for (int flag, index = 0; (flag = getopt_long_only(argc, argv, "+", known_flags, &index)) != -1;) {
		switch (flag) {
		case 's':
			*strings[index] = optarg;
			break;
		case 'I':
			return conclude(command_info(&error), &error);
		case 'v':
			return print(STDOUT_FILENO, version, EXIT_SUCCESS);
		case 'h':
			return print(STDOUT_FILENO, usage, EXIT_SUCCESS);
		case 0:
			break;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind == argc - 1 && streq(argv[optind], "start"))
		return conclude(command_start(&flags, &error), &error);
	if (optind == argc - 1 && streq(argv[optind], "delete"))
		return conclude(command_delete(&flags, &error), &error);
	return print(STDERR_FILENO, usage, EXIT_USAGE);
}
