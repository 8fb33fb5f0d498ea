/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/engine.h"

#define RUNTIMES "crio/runtime/runtimes"
#define DEFAULT_KEY "crio/runtime/default_runtime"

static void open_files(struct config *config)
{
	/* The second holds only the default, where a file such as 99-nvidia.conf would override the first. */
	const char *const own[] = { "90-quietus.conf", "zz-quietus.conf", NULL };

	drop_ins_add(config, config->option ?: "/etc/crio/crio.conf", "*", own);
	drop_ins_load(config);
	if (config->program && config->option && !skip_prefix(config->option, "/etc/crio/"))
		config->unasked = NOT_ITS_FILE;
}

/* A later file's handler replaces an earlier one whole. */
static const struct json *handler(const struct config *config, const struct json *built_in, const char *name)
{
	return toml_last_in(config->files, RUNTIMES, name) ?: json_get(toml_get(built_in, RUNTIMES), name);
}

/* `crio config` comments out whatever is built in, and leaves out some of a handler's keys. */
static void read_runtimes(struct config *config, bool ask, struct runtimes *ret)
{
	const char *defaults[] = { config->program, "config", "--default", NULL };
	const char *in_effect[] = { config->program, "config", NULL };
	const struct json *built_in = ask ? run_for_toml(config, defaults, &ret->complaint) : NULL;
	struct json *answer = built_in ? run_for_toml(config, in_effect, &ret->complaint) : NULL;
	const struct json *name = answer ? toml_get(answer, DEFAULT_KEY) ?: toml_get(built_in, DEFAULT_KEY)
	                                 : toml_last(config->files, DEFAULT_KEY, NULL);
	const struct json *own = handler(config, NULL, RUNTIME_NAME);
	const char *type, *path;

	ret->program = own ? json_get_string(own, "runtime_path") : NULL;
	ret->default_name = json_string_or(name, handler(config, NULL, "crun") ? "crun" : "runc");
	ret->table = handler(config, built_in, ret->default_name);
	path = json_get_string(ret->table, "runtime_path");
	type = json_get_string(ret->table, "runtime_type");
	ret->default_program = path[0] ? path : ret->default_name;
	if (type[0] && !streq(type, "oci") && !streq(type, "pod"))
		ret->obstacle = config_format(config, "its runtime_type is %s", type);
	json_remove(toml_get(answer, DEFAULT_KEY));
	json_remove(toml_get(answer, RUNTIMES));
	ret->rest = answer;
}

/* Copies runtime_root too, since CRI-O manages existing pods through the default handler. */
static void add_runtime(struct config *config, const struct runtimes *now)
{
	const struct json *model =
		now->obstacle ? handler(config, NULL, "crun") ?: handler(config, NULL, "runc") : now->table;
	const char *runtime =
		now->obstacle ? json_string(json_get(model, "runtime_path")) : now->default_program;

	toml_remove(config->main, RUNTIMES "/" RUNTIME_NAME);
	toml_set(config->main, RUNTIMES "/" RUNTIME_NAME, "runtime_path",
	         toml_quote(config->files, wrapper_for(config, runtime && runtime[0] ? runtime : NULL)),
	         true);
	json_foreach(value, model)
		if (!has_word("runtime_path platform_runtime_paths inherit_default_runtime", " ", value->key))
			toml_set(config->main, RUNTIMES "/" RUNTIME_NAME, value->key,
			         toml_spell(config->files, value), true);
}

static void make_default(struct config *config, const struct runtimes *now)
{
	/* CRI-O would run those in place of the wrapper, so their containers would not be supervised. */
	if (json_first(json_get(now->table, "platform_runtime_paths")))
		config_fail(config, -EINVAL,
		            "the default runtime %s has platform_runtime_paths, which quietus cannot keep",
		            now->default_name);
	drop_ins_set_default(config, "crio/runtime", "default_runtime");
}

static void remove_runtime(struct config *config, const struct runtimes *now)
{
	drop_ins_remove(config, "crio/runtime", "default_runtime");
}

const struct engine crio_engine = {
	.name = "crio",
	.title = "CRI-O",
	.program = "crio",
	.reload = "systemctl restart crio",
	.usage = "a RuntimeClass with the handler " RUNTIME_NAME,
	.must_answer = true,
	.open = open_files,
	.read = read_runtimes,
	.add = add_runtime,
	.make_default = make_default,
	.remove = remove_runtime,
};
