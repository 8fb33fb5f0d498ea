/* SPDX-License-Identifier: Apache-2.0 */
#include "doctor/checkup.h"

#include "cli.h"
#include "run/lookup.h"
#include "terminal.h"

static void print_finding(const struct json *finding)
{
	static const enum colour colours[] = { COLOUR_GREEN, COLOUR_NONE, COLOUR_YELLOW, COLOUR_RED };
	const char *status = json_get_string(finding, "status");
	int severity = parse_choice(SEVERITY_NAMES, status);

	print_text(colours[MAX(severity, 0)], status);
	printf("%*s%-12s", 9 - (int)strlen(status), "", json_get_string(finding, "check"));
	print_text(COLOUR_NONE, json_get_string(finding, "message"));
	if (json_get_string(finding, "fix")[0]) {
		printf("\n%21sFix: ", "");
		print_text(COLOUR_BOLD, json_get_string(finding, "fix"));
	}
	putchar('\n');
}

static int print_dependents(const struct json *dependents)
{
	struct table table;

	if (!json_first(dependents))
		return 0;
	printf("\nThese containers depend on quietus. Recreate them without it before you remove it:\n");
	table_init(&table, "ID|NAME|INTEGRATION|STATE");
	json_foreach(container, dependents) {
		table_add(&table, COLOUR_NONE, SHORT_ID(json_get_string(container, "id")));
		table_add(&table, COLOUR_NONE, json_get_string(container, "name"));
		table_add(&table, COLOUR_NONE, json_get_string(container, "door"));
		table_add(&table, COLOUR_NONE, json_get_string(container, "state"));
	}
	return table_finish(&table);
}

static int print_report(const struct checkup *checkup)
{
	unsigned problems = checkup->counts[SEVERITY_PROBLEM], warnings = checkup->counts[SEVERITY_WARNING];

	json_foreach(finding, checkup->findings)
		print_finding(finding);
	if (print_dependents(checkup->dependents) < 0 || !checkup->findings ||
	    checkup->findings->arena->exhausted)
		return report_failure(-ENOMEM, "the report is incomplete");
	printf("\n%u problem%s, %u warning%s.\n", problems, plural(problems), warnings, plural(warnings));
	return EXIT_OK;
}

static void run_check(struct checkup *checkup, const char *name, void (*check)(struct checkup *))
{
	checkup->check = name;
	check(checkup);
}

static void examine(struct checkup *checkup)
{
	run_check(checkup, "kernel", check_kernel);
	run_check(checkup, "cgroups", check_cgroups);
	run_check(checkup, "config", check_config);
	run_check(checkup, "engines", check_engines);
	run_check(checkup, "containers", check_processes);
	host_confine(checkup->host, HOST_NEEDS_NVML);
	run_check(checkup, "state", check_state);
	run_check(checkup, "gpus", check_gpus);
	run_check(checkup, "containers", check_containers);
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option known[] = { { "json", no_argument, NULL, 'j' }, {} };
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *report = json_new(&arena, JSON_OBJECT);
	struct checkup checkup = { .host = host };
	bool as_json = false;
	int status;

	while (next_option(argc, argv, known) >= 0)
		as_json = true;
	if (optind < argc)
		return usage_error("doctor takes no arguments");
	checkup.findings = json_add(report, "findings", JSON_ARRAY);
	checkup.dependents = json_add(report, "dependents", JSON_ARRAY);
	examine(&checkup);
	json_add_bool(report, "healthy", checkup.counts[SEVERITY_PROBLEM] == 0);
	status = as_json ? print_json(report) : print_report(&checkup);
	return checkup.counts[SEVERITY_PROBLEM] > 0 ? EXIT_FAILED : status;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check this host, and say how to fix what is wrong",
	.help = "Usage: quietus doctor [--json]\n"
		"\n"
		"Checks the kernel, the cgroups, the config, the engines, the GPUs and the containers,\n"
		"and lists the containers that depend on quietus.\n"
		"It exits 1 if it finds a problem. Warnings and notes leave the exit status 0.\n"
		"\n"
		"  --json  print the findings as JSON\n",
	.run = run,
	.unconfined = true,
};
