/* SPDX-License-Identifier: Apache-2.0 */
#include <limits.h>

#include "setup/engine.h"
#include "sys/child.h"

/* Podman lists by name which runtimes support a feature. These are its built-in lists. */
static const struct {
	const char *key, *names;
} abilities[] = {
	{ "runtime_supports_json", "crun runc kata runsc youki krun ocijail" },
	{ "runtime_supports_nocgroup", "crun krun" },
};

static void open_files(struct config *config)
{
	const char *const own[] = { "zz-quietus.conf", NULL }, *const *none = own + 1;
	const char *home =
		getenv("XDG_CONFIG_HOME") ?: config_format(config, "%s/.config", getenv("HOME") ?: "");
	const char *only = getenv("CONTAINERS_CONF");
	struct config_file *last = only ? file_set_add(config->files, only) : NULL;

	/* Podman looks the runtime up by name, so pass a config file that still defines it. */
	config->client = config_format(config, "CONTAINERS_CONF%s=" PKGDATADIR "/podman.conf podman",
	                               engine_is_at_least(config, 4, 5) ? "_OVERRIDE" : "");
	config->option = config->option ?: only;
	if (!only && (config->program || !config->option)) {
		file_set_add(config->files, "/usr/share/containers/containers.conf");
		drop_ins_add(config, "/etc/containers/containers.conf", "*.conf", own);
		if (geteuid() != 0 || engine_is_at_least(config, 5, 0))
			drop_ins_add(config, config_format(config, "%s/containers/containers.conf", home),
			             "*.conf", none);
	}
	file_set_foreach(file, config->files)
		last = file;
	drop_ins_load(config);
	if (last && last->next && config->program)
		config->unasked = NOT_ITS_FILE;
}

/* The first of a runtime's paths that exists, as Podman picks it. */
static const char *path_of(struct config *config, const char *name)
{
	const struct json *paths = toml_last_in(config->files, "engine/runtimes", name);
	char path[PATH_MAX];

	json_foreach(entry, paths)
		if (access(json_string_or(entry, ""), F_OK) == 0)
			return entry->text;
	if (!streq(name, RUNTIME_NAME) && find_program(name, path, sizeof(path)) == 0)
		return config_format(config, "%s", path);
	return json_string(json_first(paths));
}

/* One of the lists, as the files leave it. {append = true} in a list holds for later files too. */
static struct json *names_with(struct config *config, const char *key, const char *built_in)
{
	struct json *names = json_new(&config->files->arena, JSON_ARRAY);
	bool append = false;

	for (char name[16]; next_word(&built_in, " ", name, sizeof(name));)
		json_add_string(names, NULL, name);
	file_set_foreach(file, config->files) {
		const struct json *list = json_get(json_get(file->toml.root, "engine"), key);

		json_foreach(entry, list)
			append = json_get(entry, "append") ? json_is_true(json_get(entry, "append")) : append;
		names = list && !append ? json_new(&config->files->arena, JSON_ARRAY) : names;
		json_foreach(entry, list)
			if (json_string(entry))
				json_add_string(names, NULL, entry->text);
	}
	return names;
}

static void ask_podman(struct config *config, struct runtimes *ret)
{
	static const char *const steady[] = { "cgroupManager", "conmon.path",    "eventLogger",
		                              "logDriver",     "networkBackend", "ociRuntime.version" };
	const char *argv[] = { config->program, "info", "--format={{json .Host}}", NULL };
	const char *answer = run_program(config, argv, &ret->complaint);
	struct json *host = NULL;

	if (!answer || json_parse(&config->files->arena, answer, strlen(answer), "", &host, NULL) < 0) {
		ret->complaint = ret->complaint ?: "podman info printed no JSON";
		return;
	}
	ret->default_program = json_string(json_path(host, "ociRuntime.path"));
	ret->default_name = json_string_or(json_path(host, "ociRuntime.name"), "");
	ret->rest = json_new(&config->files->arena, JSON_OBJECT);
	for (size_t i = 0; i < ARRAY_SIZE(steady); i++)
		json_add_string(ret->rest, steady[i], json_string(json_path(host, steady[i])));
}

static void read_runtimes(struct config *config, bool ask, struct runtimes *ret)
{
	const char *named = json_string_or(toml_last(config->files, "engine/runtime", NULL), "");

	ret->program = path_of(config, RUNTIME_NAME);
	ret->default_name = named[0] ? named : config->program && path_of(config, "crun") ? "crun" : "runc";
	ret->default_program = path_of(config, ret->default_name) ?: named[0] ? named : NULL;
	if (ask)
		ask_podman(config, ret);
	if (json_find_string(names_with(config, "runtime_supports_kvm", ""), base_name(ret->default_name)))
		ret->obstacle = "it is listed in runtime_supports_kvm";
}

static void add_runtime(struct config *config, const struct runtimes *now)
{
	const char *model = now->obstacle || now->is_default ? "runc" : now->default_name;
	const char *wrapper = toml_quote(config->files, wrapper_for(config, now->default_program));
	const struct json *flags = toml_last_in(config->files, "engine/runtimes_flags", model);

	if (engine_is_at_least(config, 6, 0) && !config->main->text &&
	    has_suffix(config->main->path, "/containers.conf"))
		config_fail(config, -EINVAL, "%s would hide the distribution's; use containers.conf.d",
		            config->main->path);
	toml_set(config->main, "engine/runtimes", RUNTIME_NAME, config_format(config, "[%s]", wrapper), true);
	for (size_t i = 0; i < ARRAY_SIZE(abilities); i++) {
		struct json *names = names_with(config, abilities[i].key, abilities[i].names);

		if (json_find_string(names, base_name(model)) && !json_find_string(names, RUNTIME_NAME) &&
		    json_add_string(names, NULL, RUNTIME_NAME))
			toml_set(config->main, "engine", abilities[i].key, toml_spell(config->files, names),
			         true);
	}
	if (flags)
		toml_set(config->main, "engine/runtimes_flags", RUNTIME_NAME,
		         toml_spell(config->files, flags), true);
}

static void make_default(struct config *config, const struct runtimes *now)
{
	drop_ins_set_default(config, "engine", "runtime");
}

static void remove_runtime(struct config *config, const struct runtimes *now)
{
	for (size_t i = 0; config->main->is_own && i < ARRAY_SIZE(abilities); i++)
		toml_remove(config->main, config_format(config, "engine/%s", abilities[i].key));
	drop_ins_remove(config, "engine", "runtime");
}

static struct json *list_containers(struct config *config)
{
	const char *argv[] = { config->program, "ps", "--all", "--quiet", "--no-trunc", NULL }, *complaint;
	char *ids = config->unasked ? NULL : run_program(config, argv, &complaint), *lines;
	const char **inspect =
		ids ? arena_alloc(&config->files->arena, (strlen(ids) + 5) * sizeof(char *)) : NULL;
	struct json *containers = json_new(&config->files->arena, JSON_OBJECT);
	const char *head[] = { config->program, "inspect", "--format={{.ID}} {{.Name}} {{.OCIRuntime}}" };
	size_t count = ARRAY_SIZE(head);

	if (!inspect || !ids[0])
		return inspect ? containers : NULL;
	memcpy(inspect, head, sizeof(head));
	while (ids)
		inspect[count++] = strsep(&ids, "\n");
	lines = run_program(config, inspect, &complaint);
	for (char *line, *rest = lines; (line = strsep(&rest, "\n"));) {
		const char *id = strsep(&line, " "), *name = strsep(&line, " ");

		if (line && streq(line, RUNTIME_NAME))
			json_add_string(containers, id, name);
	}
	return lines ? containers : NULL;
}

const struct engine podman_engine = {
	.name = "podman",
	.title = "Podman",
	.program = "podman",
	.usage = "podman --runtime " RUNTIME_NAME " run ...",
	.open = open_files,
	.read = read_runtimes,
	.add = add_runtime,
	.make_default = make_default,
	.remove = remove_runtime,
	.containers = list_containers,
};
