/* SPDX-License-Identifier: Apache-2.0 */
#include "cli.h"

#include "sys/log.h"

#define SLIP_EDITS_MAX 2

static const struct command *current;

void cli_begin(const struct command *command)
{
	current = command;
	opterr = 0;
}

int usage_error(const char *format, ...)
{
	char buffer[sizeof(struct error)];
	struct text message = TEXT(buffer);

	text_add_varargs(&message, format);
	log_line("%s (see `quietus %s%s--help`)", buffer, current ? current->name : "", current ? " " : "");
	return current && current->takes_command ? EXIT_NOT_RUN : EXIT_USAGE;
}

int report_error(const struct error *error)
{
	fflush(stdout);
	log_line("%s", error->text);
	return EXIT_FAILED;
}

int unknown_word(const char *kind, const char *word, const char *choices)
{
	unsigned fewest = SLIP_EDITS_MAX + 1;
	char choice[32], nearest[32] = "";

	while (next_word(&choices, "|", choice, sizeof(choice))) {
		unsigned edits = edit_distance(word, choice);

		if (edits < fewest) {
			fewest = edits;
			COPY(nearest, choice);
		}
	}
	if (nearest[0])
		return usage_error("unknown %s '%s'; did you mean '%s'?", kind, word, nearest);
	return usage_error("unknown %s '%s'", kind, word);
}

static int bad_option(const char *given, const struct option *options)
{
	char buffer[256], name[64];
	struct text names = TEXT(buffer);

	text_add(&names, "--help");
	for (; options->name; options++)
		text_addf(&names, "|--%s", options->name);
	next_word(&given, "=", name, sizeof(name));
	if (parse_choice(buffer, name) >= 0)
		return usage_error("%s takes no value", name);
	return unknown_word("option", name, buffer);
}

int next_option(int argc, char **argv, const struct option *options)
{
	int option = getopt_long(argc, argv, current->takes_command ? "+:" : ":", options, NULL);
	char letter[] = { '-', (char)optopt, '\0' };
	const char *given;

	if (option != '?' && option != ':')
		return option;
	given = optopt && !skip_prefix(argv[optind - 1], "--") ? letter : argv[optind - 1];
	if (option == ':')
		exit(usage_error("%s needs a value", given));
	if (streq(given, "--help") || streq(given, "-h"))
		exit(fputs(current->help, stdout) < 0);
	exit(bad_option(given, options));
}

int require_no_operands(int argc, char **argv)
{
	return optind < argc ? usage_error("unexpected argument '%s'", argv[optind]) : EXIT_OK;
}

int require_root(const struct host *host, const char *what)
{
	if (!host->store.rootless && !host->store.read_only)
		return EXIT_OK;
	log_line("%s needs root; try it with sudo", what);
	return EXIT_NOT_ROOT;
}

bool has_state(const struct host *host)
{
	const struct store *store = &host->store;

	return !store->rootless || access(store->run_path, F_OK) == 0 || access(store->lib_path, F_OK) == 0;
}

int require_state(const struct host *host)
{
	if (has_state(host))
		return EXIT_OK;
	log_line("you have no rootless containers under quietus, and the host's need root; try it with sudo");
	return EXIT_NOT_ROOT;
}

int print_json(const struct json *value)
{
	const char *text = json_print(value, "  ");

	fputs(text ?: "", stdout);
	return text ? EXIT_OK : report_failure(-ENOMEM, "cannot print JSON");
}
