/* SPDX-License-Identifier: Apache-2.0 */
/* Docker's daemon.json. JSON has no comments to mark an edit with, so --undo reads a backup. */
#include "setup/docker.h"

#include "engine/container.h"
#include "run/runtime.h"

#define DAEMON_JSON "/etc/docker/daemon.json"
#define OPTIONS_SUFFIX ".toml"

static void open_files(struct config *config)
{
	config->main = file_set_add(config->files, config->option ?: DAEMON_JSON);
}

const struct host_process *docker_daemon(struct config *config)
{
	const struct host_process *daemon = find_processes(&config->files->arena, "dockerd");
	const char *usual = config->host->store.rootless ? config->main->path : DAEMON_JSON;

	while (daemon && !streq(process_option(daemon, "--config-file") ?: usual, config->main->path))
		daemon = daemon->next;
	return daemon;
}

static void check_type(struct config *config, const struct json *root, const char *key, enum json_type type)
{
	const struct json *value = json_get(root, key);

	json_foreach(member, root)
		if (member != value && streq(member->key, key))
			config_fail(config, -EINVAL, "%s: \"%s\" appears twice", config->main->path, key);
	if (value && value->type != type && value->type != JSON_NULL)
		config_fail(config, -EINVAL, "%s: \"%s\" is not %s", config->main->path, key,
		            type == JSON_OBJECT ? "an object" : "a string");
}

/* Docker reads a missing or blank file as {}, and passes over a byte order mark. */
static struct json *parse(struct config *config, const char *text, struct error *error)
{
	struct json *root = NULL;

	text = text ? skip_prefix(text, "\xef\xbb\xbf") ?: text : "";
	text = text[strspn(text, " \t\r\n")] ? text : "{}";
	json_parse(&config->files->arena, text, strlen(text), config->main->path, &root, error);
	return root;
}

struct json *docker_settings(struct config *config)
{
	struct error error = {};
	struct json *root = parse(config, config->main->text, &error);

	if (!root) {
		config_fail(config, -EINVAL, "%s", error.text);
	} else if (root->type != JSON_OBJECT) {
		config_fail(config, -EINVAL, "%s: not a JSON object", config->main->path);
	} else {
		check_type(config, root, "runtimes", JSON_OBJECT);
		check_type(config, root, "default-runtime", JSON_STRING);
	}
	return config->files->status < 0 ? NULL : root;
}

/* Keeps the file's own indentation. */
static const char *print(struct config *config, const struct json *root)
{
	const char *line = strchr(config->main->text ?: "", '\n');
	int width = line ? (int)strspn(line + 1, " \t") : 0;
	const char *text = json_print(root, width ? config_format(config, "%.*s", width, line + 1) : "  ");

	if (!text)
		config_fail(config, -ENOMEM, "%s: out of memory", config->main->path);
	return text;
}

static const char *behind_shim(struct config *config, const struct json *runtime)
{
	const char *file = wrapper_link_runtime(json_string_or(json_path(runtime, "options.ConfigPath"), ""));

	if (!file || !has_suffix(file, OPTIONS_SUFFIX))
		return NULL;
	return config_format(config, "%.*s", (int)(strlen(file) - strlen(OPTIONS_SUFFIX)), file);
}

static void read_default(struct config *config, const struct json *runtime, struct runtimes *ret)
{
	const struct json *options = json_get(runtime, "options"), *binary = json_get(options, "BinaryName");
	const char *name = ret->default_name, *type = json_string(json_get(runtime, "runtimeType"));

	/* A name with dots needs no entry: it is a shim's type. */
	type = type ?: !runtime && strchr(name, '.') ? name : NULL;
	if (!type && !streq(name, "runc"))
		ret->default_program = name;
	ret->default_program = json_string_or(binary ?: json_get(runtime, "path"), ret->default_program);
	if (type && !streq(type, RUNC_TYPE) && !streq(type, SHIM_TYPE))
		ret->obstacle = config_format(config, "its type is %s", type);
	json_foreach(option, options)
		if (option != binary && !ret->obstacle)
			ret->obstacle = config_format(config, "it has the option %s", option->key ?: "");
}

static void read_runtimes(struct config *config, bool ask, struct runtimes *ret)
{
	const char *argv[] = { config->program, "--validate", "--config-file", config->main->path, NULL };
	const struct json *root = docker_settings(config), *own = json_path(root, "runtimes." RUNTIME_NAME);
	const char *type = json_string(json_get(own, "runtimeType")),
		   *name = json_get_string(root, "default-runtime");
	bool takes_shims = engine_is_at_least(config, 24, 0);

	if (own)
		ret->program = type ?: json_get_string(own, "path");
	if (type && streq(type, SHIM_TYPE))
		ret->program = SHIM_PATH;
	ret->behind = behind_shim(config, own);
	ret->default_name = name[0] ? name : "runc";
	ret->table = json_get(json_get(root, "runtimes"), ret->default_name);
	read_default(config, ret->table, ret);
	if (is_shim(ret->program) && config->version[0] && !takes_shims)
		ret->fault = "Docker before 24 cannot register a shim";
	/* From Docker 24 the shim replaces the wrapper, unless the entry has more than a path. */
	ret->needs_rewrite = own && is_wrapper(ret->program) && takes_shims && own->first == own->last;
	if (is_wrapper(ret->program) && !takes_shims)
		ret->remark = "Docker 24 or later gets the shim, which frees it from a stuck container";
	if (ask && config->main->text && engine_is_at_least(config, 23, 0))
		run_program(config, argv, &ret->complaint);
}

/* The file as it would be without quietus. */
static const char *without_runtime(struct config *config, const char *behind)
{
	const struct json *backup = backup_load(config, config->main);
	const char *before = json_string(json_get(backup, "before")), *text = config->main->text;
	struct json *root = docker_settings(config), *runtimes = json_get(root, "runtimes");
	const struct json *original = parse(config, before, NULL);
	const char *former = json_string(json_get(original, "default-runtime"));
	bool is_default = streq(json_get_string(root, "default-runtime"), RUNTIME_NAME);

	if (!text || !(json_get(runtimes, RUNTIME_NAME) || is_default))
		return text;
	if (streq(json_get_string(backup, "after"), text))
		return before;
	/* Keep the edits made since setup, including a removal of the former default runtime. */
	if (former && !json_get(runtimes, former) && json_get(json_get(original, "runtimes"), former))
		former = NULL;
	json_foreach(runtime, backup || !behind ? NULL : runtimes)
		if (streq(json_get_string(runtime, "path"), behind))
			former = runtime->key;
	if (is_default && former)
		json_add_string(root, "default-runtime", former);
	else if (is_default)
		json_remove(json_get(root, "default-runtime"));
	json_remove(json_get(runtimes, RUNTIME_NAME));
	if (!json_first(runtimes) && !json_get(original, "runtimes"))
		json_remove(runtimes);
	return print(config, root);
}

static void update(struct config *config, const struct json *root, const char *key, const char *flag)
{
	struct config_file *file = config->main;

	if (process_option(docker_daemon(config), flag))
		config_fail(config, -EINVAL, "dockerd runs with %s, and would not start with %s in %s too",
		            flag, key, file->path);
	config->backup = config->backed_up ? config->backup : without_runtime(config, NULL);
	config->backed_up = file;
	file->text = print(config, root) ?: file->text;
}

static void add_runtime(struct config *config, const struct runtimes *now)
{
	struct json *root = docker_settings(config);
	struct json *own = json_add(json_ensure(root, "runtimes", JSON_OBJECT), RUNTIME_NAME, JSON_OBJECT);
	const struct json *arguments = now->obstacle ? NULL : json_first(json_get(now->table, "runtimeArgs"));
	const char *runtime = now->default_program;

	/* A shim takes no arguments for the runtime. */
	if (arguments || !engine_is_at_least(config, 24, 0)) {
		json_add_string(own, "path", wrapper_for(config, runtime));
		for (; arguments; arguments = arguments->next)
			json_add_string(json_ensure(own, "runtimeArgs", JSON_ARRAY), NULL, arguments->text);
	} else {
		/* containerd finds a shim by its name only in the usual directories. */
		bool is_found = has_word("/usr/bin /usr/local/bin", " ", BINDIR);

		json_add_string(own, "runtimeType", is_found ? SHIM_TYPE : SHIM_PATH);
	}
	/* Of the options for a shim that it does not know, Docker passes on only the name of a file. */
	if (runtime && json_get(own, "runtimeType")) {
		struct config_file *options = file_set_add(
			config->files, config_format(config, "%s" OPTIONS_SUFFIX, link_for(config, runtime)));

		options->text =
			config_format(config, "BinaryName = %s\n", toml_quote(config->files, runtime));
		json_add_string(json_add(own, "options", JSON_OBJECT), "ConfigPath", options->path);
	}
	update(config, root, "runtimes", "--add-runtime");
}

static void make_default(struct config *config, const struct runtimes *now)
{
	const struct json *own = json_path(docker_settings(config), "runtimes." RUNTIME_NAME);
	struct json *root;

	if (json_first(json_get(now->table, "runtimeArgs")) && !json_get(own, "runtimeArgs"))
		add_runtime(config, now);
	root = docker_settings(config);
	json_add_string(root, "default-runtime", RUNTIME_NAME);
	update(config, root, "default-runtime", "--default-runtime");
}

static void remove_runtime(struct config *config, const struct runtimes *now)
{
	config->main->text = without_runtime(config, now->behind);
	/* A reload keeps a default that the file has lost, and Docker 20.10 can crash over it. */
	if (now->is_default && !json_get(docker_settings(config), "default-runtime"))
		config->restart = DOCKER_RESTART ", or set \"default-runtime\": \"runc\" and reload";
}

/* From Docker's own files, which are there whether or not the daemon is. */
static struct json *list_containers(struct config *config)
{
	const char *root = json_string(json_get(docker_settings(config), "data-root")), *path;
	struct json *containers = json_new(&config->files->arena, JSON_OBJECT);
	cleanup_dir struct dir dir = { .fd = -1 };

	root = process_option(docker_daemon(config), "--data-root") ?: root;
	if (!root && config->host->store.rootless)
		root = config_format(config, "%s/.local/share/docker", getenv("HOME") ?: "");
	path = config_format(config, "%s/containers", root ?: "/var/lib/docker");
	if (dir_open(&dir, AT_FDCWD, path) < 0)
		return NULL;
	for (const char *id; (id = dir_next(&dir));) {
		cleanup_arena struct arena arena = JSON_ARENA;
		const char *directory = config_format(config, "%s/%s", path, id);

		if (streq(json_get_string(docker_load_host_config(&arena, directory), "Runtime"),
		          RUNTIME_NAME))
			json_add_string(
				containers, id,
				base_name(json_get_string(docker_load_config(&arena, directory), "Name")));
	}
	return containers;
}

const struct engine docker_engine = {
	.name = "docker",
	.title = "Docker",
	.program = "dockerd",
	.reload = "systemctl reload docker",
	.usage = "docker run --runtime " RUNTIME_NAME " ...",
	.open = open_files,
	.read = read_runtimes,
	.add = add_runtime,
	.make_default = make_default,
	.remove = remove_runtime,
	.containers = list_containers,
};
