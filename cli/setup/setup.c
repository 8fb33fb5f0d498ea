/* SPDX-License-Identifier: Apache-2.0 */
#include "cli.h"
#include "lifecycle/admit.h"
#include "setup/engine.h"
#include "terminal.h"

struct options {
	const struct engine *engine;
	const char *path;
	bool dry_run, undo, make_default;
};

static void printf_like(2, 3) say(enum colour colour, const char *format, ...)
{
	char buffer[2 * PATH_MAX];
	struct text line = TEXT(buffer);
	va_list arguments;

	va_start(arguments, format);
	text_addv(&line, format, arguments);
	va_end(arguments);
	print_text(colour, buffer);
	putchar('\n');
}

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static bool same_line(const char *a, const char *b)
{
	size_t length = strcspn(a, "\n");

	return *a && *b && length == strcspn(b, "\n") && memcmp(a, b, length) == 0;
}

static bool comes_later(const char *line, const char *text)
{
	while (*text && !same_line(line, text))
		text = next_line(text);
	return *text;
}

static const char *show_line(char sign, const char *line)
{
	size_t indent = strspn(line, " \t");

	printf("%c %.*s", sign, (int)indent, line);
	say(sign == '+' ? COLOUR_GREEN : COLOUR_RED, "%.*s", (int)strcspn(line + indent, "\r\n"),
	    line + indent);
	return next_line(line);
}

/* Not the shortest difference in general, but a true one, and these edits are a few lines. */
static void show_change(const char *old, const char *new)
{
	while (*old || *new)
		if (same_line(old, new)) {
			old = next_line(old);
			new = next_line(new);
		} else if (*old && !(comes_later(old, new) && strlen(new) > strlen(old))) {
			old = show_line('-', old);
		} else {
			new = show_line('+', new);
		}
}

static void advise_on_use(const struct host *host, const struct engine_config *config,
                          const struct wiring *wiring)
{
	const struct engine *engine = config->engine;
	char runtime[RUNTIME_SIZE];
	struct error error;

	if (wiring->is_default)
		say(COLOUR_NONE, "It is the default runtime for new containers.");
	else
		say(COLOUR_NONE, "Use it with: %s", engine->usage);
	if (wiring->fault)
		say(COLOUR_YELLOW, "Warning: %s. Run this with --undo, and then again.", wiring->fault);
	if (wiring->remark)
		say(COLOUR_NONE, "Note: %s.", wiring->remark);
	if (!config->installed)
		say(COLOUR_YELLOW, "Warning: %s is not installed.", engine->program);
	if (runtime_resolve(host, NULL, runtime, &error) < 0)
		say(COLOUR_YELLOW, "Warning: %s.", error.text);
}

static void report(const struct options *options, const struct engine_config *config, const char *before,
                   const struct wiring *wiring)
{
	const char *door = is_shim(wiring->program) ? "shim" : "wrapper";
	const struct engine *engine = config->engine;

	if (config->text == before) {
		say(COLOUR_NONE, "Nothing to do: %s %s runtime named " RUNTIME_NAME ".", config->path,
		    options->undo ? "has no" : "already has the");
		return;
	}
	if (options->undo)
		say(COLOUR_BOLD,
		    "%s the runtime " RUNTIME_NAME " from %s:", options->dry_run ? "Would remove" : "Removed",
		    config->path);
	else
		say(COLOUR_BOLD, "%s the %s for %s%s%s in %s:", options->dry_run ? "Would set up" : "Set up",
		    door, engine->title, config->version[0] ? " " : "", config->version, config->path);
	show_change(before ?: "", config->text ?: "");
	if (options->undo)
		say(COLOUR_NONE,
		    "Containers that were created with it must be recreated; `quietus doctor` lists "
		    "those that run.");
	if (engine->reload)
		say(COLOUR_NONE, "To reload %s: %s", engine->title, engine->reload);
	else
		say(COLOUR_NONE, "%s needs no reload: it reads the file for each command.", engine->title);
}

static int edit(const struct options *options, struct engine_config *config, struct wiring *wiring)
{
	const struct engine *engine = config->engine;
	int r = engine->inspect(config, wiring);

	if (r < 0)
		return r;
	if (wiring->program && !is_shim(wiring->program) && !is_wrapper(wiring->program))
		return fail(&config->error, -EEXIST,
		            "%s: the runtime named " RUNTIME_NAME " is another program (%s)", config->path,
		            wiring->program);
	r = options->undo ? engine->unwire(config) : engine->wire(config, wiring, options->make_default);
	return r < 0 ? r : engine->inspect(config, wiring);
}

static int set_up(const struct host *host, const struct options *options)
{
	__attribute__((cleanup(engine_config_done))) struct engine_config config = {};
	int r = engine_config_load(&config, options->engine, &host->store, options->path);
	const char *before = config.text;
	struct wiring wiring = {};

	config.dry_run = options->dry_run;
	if (r == 0)
		r = edit(options, &config, &wiring);
	if (r < 0) {
		error_set(&config.error, 0, "%s; nothing was changed", config.error.text);
		return report_error(&config.error);
	}
	if (!options->dry_run && config.text != before && engine_config_save(&config) < 0)
		return report_error(&config.error);
	if (!options->dry_run && options->undo && options->engine->forget)
		options->engine->forget(&config);
	report(options, &config, before, &wiring);
	if (!options->undo)
		advise_on_use(host, &config, &wiring);
	return EXIT_OK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "default", no_argument, NULL, 'd' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "undo", no_argument, NULL, 'u' },
		{},
	};
	struct options options = {};
	int choice;

	for (int option; (option = next_option(argc, argv, known)) >= 0;) {
		options.path = option == 'c' ? optarg : options.path;
		options.make_default |= option == 'd';
		options.dry_run |= option == 'n';
		options.undo |= option == 'u';
	}
	if (argc - optind != 1)
		return usage_error("name one engine: docker, containerd, podman or crio");
	if (options.undo && options.make_default)
		return usage_error("--undo and --default exclude each other");
	choice = parse_choice(ENGINE_NAMES, argv[optind]);
	if (choice < 0)
		return unknown_word("engine", argv[optind], ENGINE_NAMES);
	options.engine = engines[choice];
	if (!options.dry_run && !options.path && require_root(host, "changing an engine's config") != EXIT_OK)
		return EXIT_NOT_ROOT;
	return set_up(host, &options);
}

const struct command setup_command = {
	.name = "setup",
	.summary = "add quietus to an engine's config, or take it out",
	.help = "Usage: quietus setup docker|containerd|podman|crio [OPTION...]\n"
		"\n"
		"Adds a runtime named quietus to the engine's own config file, and keeps every other "
		"setting.\n"
		"It does not reload the engine, but says how.\n"
		"\n"
		"  --default      also make it the default runtime\n"
		"  --dry-run      show the change without making it\n"
		"  --undo         remove the runtime, and bring back the former default\n"
		"  --config=FILE  edit this file, as for a rootless engine\n",
	.run = run,
	.unconfined = true,
};
