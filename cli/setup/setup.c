/* SPDX-License-Identifier: Apache-2.0 */
/* quietus setup: edits an engine's config, and rolls back if the engine then reports any other change. */
#include <signal.h>
#include <sys/stat.h>

#include "cli.h"
#include "config/config_file.h"
#include "engine/cri.h"
#include "run/lookup.h"
#include "setup/docker.h"
#include "terminal.h"

const struct engine *const engines[] = { &docker_engine, &containerd_engine, &podman_engine, &crio_engine };

struct options {
	const char *oom_policy;
	bool dry_run, undo, make_default, json;
};

/* The host cannot see a sandbox's processes. The first line of --version identifies a renamed sandbox. */
static bool is_sandbox(struct config *config, const struct runtimes *now)
{
	char path[RUNTIME_SIZE], *version = NULL;
	const char *complaint, *names;

	if (now->default_program && runtime_resolve(config->host, now->default_program, path, NULL) == 0)
		version = run_program(config, (const char *[]){ path, "--version", NULL }, &complaint);
	names = config_format(config, "%s %s %s", base_name(now->default_name),
	                      base_name(now->default_program ?: ""), strsep(&version, "\n") ?: "");
	return cri_handler_is_sandboxed(names, SANDBOXED_RUNTIMES);
}

static void add_runtime(struct config *config, const struct options *options, struct runtimes *now)
{
	const struct engine *engine = config->engine;
	bool takes_over = options->make_default && !now->is_default;

	if (now->complaint && engine->must_answer)
		config_fail(config, -EINVAL, "%s cannot use %s: %s", engine->title, config->main->path,
		            now->complaint);
	if (!now->is_default && !now->obstacle && is_sandbox(config, now))
		now->obstacle = config_format(config, "%s is a sandbox, in which quietus sees nothing",
		                              now->default_program ?: "it");
	if (now->obstacle && takes_over)
		config_fail(config, -EINVAL, "quietus cannot replace %s's default runtime %s: %s",
		            engine->title, now->default_name, now->obstacle);
	if (now->obstacle)
		now->default_program = NULL;
	if (takes_over && !is_same_runtime(config, now->behind, now->default_program))
		now->needs_rewrite = true;
	if (config->files->status == 0 && (!now->program || now->fault || now->needs_rewrite))
		engine->add(config, now);
	if (config->files->status == 0 && takes_over)
		engine->make_default(config, now);
}

static void verify(struct config *config, const struct options *options, const struct runtimes *before,
                   const struct runtimes *after)
{
	const char *title = config->engine->title;
	const struct json *changed =
		before->rest && after->rest ? json_difference(before->rest, after->rest) : NULL;

	if (after->complaint && !before->complaint)
		config_fail(config, -EINVAL, "%s rejects the change: %s", title, after->complaint);
	if (options->undo)
		return;
	if (!is_shim(after->program) && !is_wrapper(after->program))
		config_fail(config, -EINVAL, "%s would not see the runtime in %s", title, config->main->path);
	if (options->make_default ? !after->is_default : !streq(before->default_name, after->default_name))
		config_fail(config, -EINVAL, "%s would have %s as its default runtime", title,
		            after->default_name);
	if (changed)
		config_fail(config, -EINVAL, "%s's %s would change too", title,
		            changed->key ?: changed->parent->key);
}

/* The link is readable by all, for rootless containers. --undo keeps it, since running containers call it. */
static void make_link(struct config *config)
{
	int r = make_parents(config->link, 0755);

	if (r == 0)
		r = link_replace(AT_FDCWD, config->link, WRAPPER_PATH);
	if (r < 0)
		config_fail(config, r, "cannot make the link %s: %s", config->link, strerror(-r));
}

static struct runtimes commit(struct config *config, struct file_set *own, const struct options *options,
                              struct runtimes *before)
{
	bool writes = file_set_has_changes(config->files) && !options->dry_run && config->files->status == 0;
	struct runtimes after;
	sigset_t all, former;

	/* A signal must not leave an unverified config behind. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &former);
	umask(022);
	if (config->link && !options->dry_run && config->files->status == 0)
		make_link(config);
	if (writes)
		file_set_save(config->files, false);
	after = file_set_has_changes(config->files) ? engine_read(config, writes) : *before;
	/* Podman can fail because of its storage. If so, it fails without the change too. */
	if (after.complaint && !before->complaint && !config->engine->must_answer &&
	    file_set_save(config->files, true) == 0) {
		before->complaint = engine_read(config, true).complaint;
		file_set_save(config->files, false);
	}
	verify(config, options, before, &after);
	if (!options->dry_run && config->files->status == 0 && file_set_save(own, false) < 0)
		config_fail(config, own->status, "%s", own->error.text);
	if (writes && config->files->status == 0 && config->backed_up)
		backup_save(config);
	if (writes && config->files->status == 0 && options->undo)
		backups_forget(config);
	if (config->files->status < 0 &&
	    (!writes || (file_set_save(config->files, true) == 0 && file_set_save(own, true) == 0)))
		error_set(&config->files->error, 0, "%s; nothing was changed", config->files->error.text);
	sigprocmask(SIG_SETMASK, &former, NULL);
	return after;
}

static void print_changes(const struct file_set *files, const char *heading)
{
	file_set_foreach(file, files)
		if (file->text != file->original) {
			print_line(COLOUR_BOLD, "%s %s:", heading, file->path);
			print_diff(file->original ?: "", file->text ?: "");
		}
}

static void report_changes(struct config *config, const struct options *options, const struct runtimes *after)
{
	const char *heading = options->dry_run ? "Would remove quietus from" : "Removed quietus from";
	const struct engine *engine = config->engine;

	if (!file_set_has_changes(config->files)) {
		print_line(COLOUR_NONE, "Nothing to do: %s %s runtime named " RUNTIME_NAME ".",
		           config->option ?: engine->title, options->undo ? "has no" : "already has the");
		return;
	}
	if (!options->undo)
		heading = config_format(config, "%s the %s for %s in",
		                        options->dry_run ? "Would set up" : "Set up",
		                        is_shim(after->program) ? "shim" : "wrapper", config->title);
	print_changes(config->files, heading);
	if (engine->reload)
		print_line(COLOUR_NONE, "To reload %s: %s", engine->title, config->restart ?: engine->reload);
	else
		print_line(COLOUR_NONE, "%s needs no reload: it reads its files for each command.",
		           engine->title);
}

static void explain_policy(const struct config *config, const char *given)
{
	static const char *const effects[] = { "kills the whole container", "stops the whole container",
		                               "reports it, and the container runs on" };
	bool has_pods = !config->engine->containers;
	int policy = given ? parse_choice(OOM_POLICY_NAMES, given)
	                   : (int)config->host->settings.container.run.oom_policy;

	print_line(COLOUR_NONE,
	           "Every new %s %s gets oom_policy = %s: when the OOM killer takes any one process, "
	           "quietus %s.",
	           config->engine->title, has_pods ? "pod" : "container",
	           CHOICE_NAME(OOM_POLICY_NAMES, (unsigned)policy), effects[policy]);
	if (policy != OOM_POLICY_REPORT)
		print_line(COLOUR_YELLOW, "That ends a service over one worker, query, exec or health check. "
		                          "For a whole host, add --oom-policy=report.");
}

static void advise_on_use(const struct config *config, const struct runtimes *before,
                          const struct runtimes *after)
{
	const struct engine *engine = config->engine;
	const char *unasked = config->unasked ?: before->complaint;
	char runtime[RUNTIME_SIZE];
	struct error error;

	if (after->is_default)
		print_line(COLOUR_NONE, "It is the default runtime for new containers.");
	else
		print_line(COLOUR_NONE, "Use it with: %s", engine->usage);
	if (runtime_resolve(config->host, after->behind, runtime, &error) < 0)
		print_line(COLOUR_YELLOW, "Warning: %s.", error.text);
	else
		print_line(COLOUR_NONE, "Behind it, %s runs them.", runtime);
	if (before->obstacle)
		print_line(COLOUR_YELLOW, "Warning: they do not get the default runtime %s: %s.",
		           before->default_name, before->obstacle);
	if (after->fault)
		print_line(COLOUR_YELLOW, "Warning: %s.", after->fault);
	if (after->remark)
		print_line(COLOUR_NONE, "Note: %s.", after->remark);
	if (after->is_default && engine == &docker_engine)
		print_line(COLOUR_NONE, "Note: " BUILDKIT_NOTE ".");
	if (unasked)
		print_line(COLOUR_YELLOW, "Warning: this was checked only as text: %s.", unasked);
}

static void advise_on_leaving(struct config *config, const struct json *containers)
{
	const char *ids = "";

	if (!containers && file_set_has_changes(config->files))
		print_line(COLOUR_NONE, "Recreate what was made with it; `quietus doctor` lists what runs.");
	if (!json_first(containers))
		return;
	print_line(COLOUR_YELLOW,
	           "These containers were made with quietus, and cannot be started again without it:");
	json_foreach(container, containers) {
		print_line(COLOUR_NONE, "  %s  %s", SHORT_ID(container->key), container->text);
		ids = config_format(config, "%s %s", ids, SHORT_ID(container->key));
	}
	print_line(COLOUR_NONE, "To stop and remove them, before you recreate them:");
	print_line(COLOUR_BOLD, "  %s stop%s", config->client, ids);
	print_line(COLOUR_BOLD, "  %s rm%s", config->client, ids);
}

/* `runtimes` are those that have quietus among them. */
static int report_as_json(struct config *config, const struct runtimes *runtimes)
{
	struct json *result = json_new(&config->files->arena, JSON_OBJECT);
	char runtime[RUNTIME_SIZE];
	bool found = runtimes->program && runtime_resolve(config->host, runtimes->behind, runtime, NULL) == 0;

	json_add_bool(result, "changed", file_set_has_changes(config->files));
	json_add_bool(result, "reload_suffices", !config->restart);
	json_add_string(result, "runtime", found ? runtime : NULL);
	return print_json(result);
}

static bool may_have_something_to_undo(struct config *config)
{
	file_set_foreach(file, config->files)
		if (file->text && (file->is_own || strstr(file->text, RUNTIME_NAME)))
			return true;
	return leftovers_exist(config);
}

static int set_up(struct config *config, const struct options *options)
{
	cleanup_file_set struct file_set own = FILE_SET;
	struct runtimes before = engine_read(config, true), after;
	const struct json *containers = NULL;

	if (before.program && !is_shim(before.program) && !is_wrapper(before.program))
		config_fail(config, -EEXIST, "%s: the runtime named " RUNTIME_NAME " is another program (%s)",
		            config->main->path, before.program);
	if (options->oom_policy)
		settings_edit(file_set_add(&own, INSTALLED(CONFIG_PATH)), "oom_policy", options->oom_policy);
	if (own.status < 0)
		config_fail(config, own.status, "%s", own.error.text);
	own.status = 0;
	if (config->files->status == 0 && options->undo) {
		containers = config->engine->containers ? config->engine->containers(config) : NULL;
		config->engine->remove(config, &before);
	} else if (config->files->status == 0) {
		add_runtime(config, options, &before);
	}
	after = commit(config, &own, options, &before);
	if (config->files->status < 0)
		return report_error(&config->files->error);
	if (containers && !options->dry_run)
		leftovers_note(config, json_first(containers));
	if (options->json)
		return report_as_json(config, options->undo ? &before : &after);
	report_changes(config, options, &after);
	print_changes(&own, options->dry_run ? "Would set the policy for every engine in"
	                                     : "Set the policy for every engine in");
	if (options->undo)
		advise_on_leaving(config, containers);
	else
		advise_on_use(config, &before, &after);
	if (options->make_default)
		explain_policy(config, options->oom_policy);
	return EXIT_OK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "default", no_argument, NULL, 'd' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "oom-policy", required_argument, NULL, 'o' },
		{ "undo", no_argument, NULL, 'u' },
		{ "json", no_argument, NULL, 'j' },
		{},
	};
	cleanup_file_set struct file_set files = FILE_SET;
	struct config config = { .host = host, .files = &files, .timeout_ms = MINUTE_MS };
	struct options options = {};
	int choice;

	for (int option; (option = next_option(argc, argv, known)) >= 0;) {
		config.option = option == 'c' ? optarg : config.option;
		options.oom_policy = option == 'o' ? optarg : options.oom_policy;
		options.make_default |= option == 'd';
		options.dry_run |= option == 'n';
		options.undo |= option == 'u';
		options.json |= option == 'j';
	}
	if (argc - optind != 1)
		return usage_error("name one engine: docker, containerd, podman or crio");
	if (options.undo && (options.make_default || options.oom_policy))
		return usage_error("--undo and %s exclude each other",
		                   options.make_default ? "--default" : "--oom-policy");
	if (options.oom_policy && parse_choice(OOM_POLICY_NAMES, options.oom_policy) < 0)
		return unknown_word("policy", options.oom_policy, OOM_POLICY_NAMES);
	choice = parse_choice(ENGINE_NAMES, argv[optind]);
	if (choice < 0)
		return unknown_word("engine", argv[optind], ENGINE_NAMES);
	if (!options.dry_run && (!config.option || options.oom_policy) &&
	    require_root(host, config.option ? "--oom-policy" : "changing an engine's config") != EXIT_OK)
		return EXIT_NOT_ROOT;
	engine_open(&config, engines[choice]);
	/* Removing the package undoes every engine. One may hang, and Podman would set up its storage. */
	if (options.undo && !may_have_something_to_undo(&config))
		config.unasked = "there is nothing to undo";
	return set_up(&config, &options);
}

const struct command setup_command = {
	.name = "setup",
	.summary = "add quietus to an engine's config, or take it out",
	.help = "Usage: quietus setup docker|containerd|podman|crio [OPTION...]\n"
		"\n"
		"Adds a runtime named quietus, in front of the one that the engine has, and keeps every\n"
		"other setting. It does not reload the engine, but says how.\n"
		"\n"
		"  --default            also make it the default runtime\n"
		"  --oom-policy=POLICY  set the host's oom_policy: kill, stop or report\n"
		"  --dry-run            show the change without making it\n"
		"  --undo               remove the runtime, and bring back the former default\n"
		"  --config=FILE        edit this file, as for a rootless engine\n"
		"  --json               print the result as JSON\n",
	.run = run,
	.unconfined = true,
};
