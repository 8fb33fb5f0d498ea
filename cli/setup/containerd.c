/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/engine.h"

#define TEMPLATES "; for k3s and RKE2, use the templates in " PKGDATADIR "/kubernetes"

/* CRI's table in config versions 1, 2, and 3 or later. */
static const char *const cri_tables[] = { "plugins/cri", "plugins/io.containerd.grpc.v1.cri",
	                                  "plugins/io.containerd.cri.v1.runtime" };

static int64_t config_version(const struct config *config)
{
	const struct json *value = toml_last(config->files, "version", NULL);
	int64_t version = 0;

	return value && json_integer(value, &version) < 0 ? -1 : version;
}

/* containerd 1 takes a plugin's whole table from the last file that has it. */
static bool merges_keys(const struct config *config)
{
	return config_version(config) >= 3 || engine_is_at_least(config, 2, 0);
}

static const char *cri_table(const struct config *config)
{
	int64_t version = config_version(config);

	return cri_tables[version == 2 ? 1 : merges_keys(config) ? 2 : 0];
}

static void open_files(struct config *config)
{
	const char *const own[] = { "zz-quietus.toml", NULL };

	config->main = file_set_add(config->files, config->option ?: "/etc/containerd/config.toml");
	if (has_suffix(config->main->path, ".tmpl"))
		config_fail(config, -EINVAL, "%s is a template" TEMPLATES, config->main->path);
	file_set_foreach(file, config->files) {
		toml_load(file, file->text);
		json_foreach(import, json_get(file->toml.root, "imports")) {
			int folder = import->text[0] == '/' ? 0 : (int)(base_name(file->path) - file->path);
			const char *path = config_format(config, "%.*s%s", folder, file->path, import->text);

			if (strchr(path, '*'))
				file_set_add_matches(config->files, path, own);
			else
				file_set_add(config->files, path);
		}
	}
	if (config_version(config) < 0 || config_version(config) > 4)
		config_fail(config, -EINVAL, "%s: version is not 1, 2, 3 or 4", config->main->path);
	/* A file for another containerd than the one that is installed. */
	if (config->option && config_version(config) >= 3 && !engine_is_at_least(config, 2, 0))
		config->unasked = config->unasked ?: NOT_ITS_FILE;
}

static struct json *cri_from_files(struct config *config)
{
	struct json *cri = json_new(&config->files->arena, JSON_OBJECT);

	if (!merges_keys(config))
		return toml_last(config->files, cri_table(config), NULL);
	file_set_foreach(file, config->files)
		for (size_t i = 0; i < ARRAY_SIZE(cri_tables); i++)
			json_merge(cri, toml_get(file->toml.root, cri_tables[i]));
	return cri;
}

/* NULL if CRI is disabled, too. In containerd 2.0, only `migrate` converts old tables. */
static struct json *cri_from_engine(struct config *config, struct runtimes *ret)
{
	bool is_2 = engine_is_at_least(config, 2, 0);
	const char *path = config->main->text ? config->main->path : "/dev/null";
	const char *argv[] = { config->program, "--config", path, "config", is_2 ? "migrate" : "dump", NULL };
	struct json *dump = run_for_toml(config, argv, &ret->complaint);
	struct json *table = toml_get(dump, cri_tables[is_2 ? 2 : 1]);
	struct json *cri = json_new(&config->files->arena, JSON_OBJECT);

	json_merge(cri, table);
	json_remove(toml_get(table, "containerd/runtimes/" RUNTIME_NAME));
	json_remove(toml_get(table, "containerd/default_runtime_name"));
	json_remove(toml_get(table, "containerd/default_runtime/runtime_type"));
	json_remove(json_get(dump, "imports"));
	ret->rest = dump;
	return table ? cri : NULL;
}

/* NULL for an empty string too, which is how a dump says "not set". */
static const char *string_at(const struct json *table, const char *path)
{
	const char *string = json_string_or(toml_get(table, path), "");

	return string[0] ? string : NULL;
}

static bool uses_systemd(const struct json *runtime)
{
	return json_is_true(toml_get(runtime, "options/SystemdCgroup"));
}

/* The deprecated default_runtime table overrides default_runtime_name. */
static const struct json *default_runtime(const struct json *cri, const char **ret_name)
{
	if (string_at(cri, "containerd/default_runtime/runtime_type")) {
		*ret_name = "default_runtime";
		return toml_get(cri, "containerd/default_runtime");
	}
	*ret_name = string_at(cri, "containerd/default_runtime_name") ?: "runc";
	return json_get(toml_get(cri, "containerd/runtimes"), *ret_name);
}

static const char *find_obstacle(struct config *config, const struct json *cri, const struct json *runtime)
{
	const char *type = string_at(runtime, "runtime_type") ?: RUNC_TYPE,
		   *path = string_at(runtime, "runtime_path");

	if (json_is_true(json_get(cri, "systemd_cgroup")) ||
	    json_is_true(toml_get(cri, "containerd/no_pivot")))
		return "systemd_cgroup or no_pivot is set, which CRI takes only with runtime.v1.linux";
	if (!has_word(RUNC_TYPE " io.containerd.runc.v1 " SHIM_TYPE, " ", type))
		return config_format(config, "its type is %s", type);
	if (path && !is_shim(path) && !skip_prefix(base_name(path), "containerd-shim-runc-"))
		return config_format(config, "it has a shim of its own, %s", path);
	return NULL;
}

static void read_runtimes(struct config *config, bool ask, struct runtimes *ret)
{
	const struct json *cri = (ask ? cri_from_engine(config, ret) : NULL) ?: cri_from_files(config);
	const struct json *own = toml_get(cri, "containerd/runtimes/" RUNTIME_NAME);
	const struct json *model = default_runtime(cri, &ret->default_name);
	const char *type = string_at(own, "runtime_type") ?: "";

	ret->table = cri;
	if (own)
		ret->program = string_at(own, "runtime_path") ?: streq(type, SHIM_TYPE) ? SHIM_PATH : type;
	ret->behind = string_at(own, "options/BinaryName");
	ret->default_program = string_at(model, "options/BinaryName");
	ret->obstacle = find_obstacle(config, cri, model);
	if (own && !ret->obstacle && uses_systemd(own) != uses_systemd(model))
		ret->fault = "its SystemdCgroup differs from the default runtime's";
	if (own && own == model)
		ret->fault = ret->obstacle;
	json_foreach(plugin, toml_last(config->files, "disabled_plugins", NULL))
		if (has_suffix(plugin->text, "cri"))
			ret->remark = "CRI is disabled here; with ctr and nerdctl, use --runtime " SHIM_TYPE;
}

/* The file in which CRI's settings take effect. */
static struct config_file *target_file(struct config *config)
{
	struct config_file *winner = config->main, *target;
	const char *text = config->main->text ?: "";
	bool is_generated = skip_prefix(text, "# File generated by ") || skip_prefix(text, "# k0s_managed=t");

	/* Without a version, containerd's releases differ on which name of CRI's table they read. */
	for (size_t i = !merges_keys(config); i < 2 && config_version(config) < 2; i++)
		if (toml_last(config->files, cri_tables[i], &winner))
			config_fail(config, -EINVAL, "%s lacks `version = 2`, so its table %s may be ignored",
			            winner->path, base_name(cri_tables[i]));
	toml_last(config->files, cri_table(config), &winner);
	for (target = winner; !target->is_own && target->next;)
		target = target->next;
	target = target->is_own && merges_keys(config) ? target : winner;
	if (!target->is_own && is_generated)
		config_fail(config, -EINVAL, "%s is written at each start" TEMPLATES, config->main->path);
	if (!target->toml.last && (target == config->main || config_version(config) > 0))
		toml_set(target, "", "version", config_format(config, "%d", (int)config_version(config) ?: 2),
		         true);
	return target;
}

/* `config dump` prints unset keys as empty values. Those are not copied, except among the options. */
static void copy_runtime(struct config *config, struct config_file *file, const char *table,
                         const struct json *model, bool marked)
{
	if (!toml_get(toml_get(file->toml.root, table), "runtime_type"))
		toml_set(file, table, "runtime_type", "\"" RUNC_TYPE "\"", marked);
	json_foreach(value, model)
		if (!json_is_empty(value) && !streq(value->key, "options") &&
		    !json_get(toml_get(file->toml.root, table), value->key))
			toml_set(file, table, value->key, toml_spell(config->files, value), marked);
	json_foreach(value, json_get(model, "options"))
		toml_set(file, config_format(config, "%s/options", table), value->key,
		         toml_spell(config->files, value), marked);
}

/* Uses runc's runtime_type with the shim's path, because CRI passes runc's options only to that type. */
static void add_runtime(struct config *config, const struct runtimes *now)
{
	struct config_file *file = target_file(config);
	const char *runtimes = config_format(config, "%s/containerd/runtimes", cri_table(config)), *name;
	const char *own = config_format(config, "%s/" RUNTIME_NAME, runtimes);
	const struct json *runc = toml_get(now->table, "containerd/runtimes/runc");
	const struct json *model = default_runtime(now->table, &name);
	struct json *annotations = json_new(&config->files->arena, JSON_ARRAY);
	bool systemd = uses_systemd(model) || json_is_true(json_get(now->table, "systemd_cgroup"));

	if (now->obstacle)
		model = find_obstacle(config, NULL, runc) || streq(name, "runc") ? NULL : runc;
	/* CRI hands a pod's annotations to its containers only if they are listed. */
	json_add_string(annotations, NULL, "io.quietus.*");
	json_foreach(pattern, json_get(model, "pod_annotations"))
		if (!streq(pattern->text, "io.quietus.*"))
			json_add_string(annotations, NULL, pattern->text);
	/* containerd 1 forgets its built-in runc as soon as the file names any runtime. */
	if (!merges_keys(config) && !json_first(toml_get(file->toml.root, runtimes)))
		copy_runtime(config, file, config_format(config, "%s/runc", runtimes), runc, true);
	toml_remove(file, own);
	toml_set(file, own, "runtime_type", "\"" RUNC_TYPE "\"", true);
	toml_set(file, own, "runtime_path", toml_quote(config->files, INSTALLED(SHIM_PATH)), true);
	toml_set(file, own, "pod_annotations", toml_spell(config->files, annotations), true);
	copy_runtime(config, file, own, model, true);
	/* The shim can detect the cgroup driver, but containerd 2 reports this value to the kubelet. */
	if (!json_first(json_get(model, "options")) && (systemd || !merges_keys(config)))
		toml_set(file, config_format(config, "%s/options", own), "SystemdCgroup",
		         systemd ? "true" : "false", true);
}

static void make_default(struct config *config, const struct runtimes *now)
{
	struct config_file *file = target_file(config);
	const char *table = config_format(config, "%s/containerd", cri_table(config));

	config->backup = file->original;
	config->backed_up = config->host->store.rootless ? NULL : file;
	toml_set(file, table, "default_runtime_name", "\"" RUNTIME_NAME "\"", true);
	if (streq(now->default_name, "default_runtime"))
		toml_set(file, config_format(config, "%s/default_runtime", table), "runtime_type", "\"\"",
		         true);
}

/* The runtime that quietus's is a copy of. Where several have the same options, runc comes first. */
static const char *copied_runtime(const struct json *runtimes)
{
	const struct json *own = json_get(runtimes, RUNTIME_NAME);
	const char *name = NULL;

	json_foreach(runtime, runtimes)
		if (runtime != own && streq(string_at(runtime, "runtime_type") ?: RUNC_TYPE, RUNC_TYPE) &&
		    !json_difference(json_get(runtime, "options"), json_get(own, "options")) &&
		    (!name || streq(runtime->key, "runc")))
			name = runtime->key;
	return name ?: "runc";
}

/* For a file that was written by hand, or has lost its comments to a tool that rewrote it. */
static void restore_default(struct config *config, struct config_file *file, const char *table,
                            const struct json *runtimes)
{
	struct toml backup = {};
	const char *name, *type;

	toml_parse(&config->files->arena, json_get_string(backup_load(config, file), "before"), "", &backup,
	           NULL);
	name = string_at(toml_get(backup.root, table), "default_runtime_name");
	type = string_at(toml_get(backup.root, table), "default_runtime/runtime_type");
	if (!name || streq(name, RUNTIME_NAME) || !json_get(runtimes, name))
		name = type ? "runc" : copied_runtime(runtimes);
	if (type)
		toml_set(file, config_format(config, "%s/default_runtime", table), "runtime_type",
		         toml_quote(config->files, type), false);
	if (file->is_own)
		toml_remove(file, config_format(config, "%s/default_runtime_name", table));
	else
		toml_set(file, table, "default_runtime_name", toml_quote(config->files, name), false);
}

static void remove_runtime(struct config *config, const struct runtimes *now)
{
	file_set_foreach(file, config->files) {
		const struct json *old = file->toml.root;

		toml_revert(file);
		for (size_t i = 0; i < ARRAY_SIZE(cri_tables); i++) {
			const char *table = config_format(config, "%s/containerd", cri_tables[i]);
			const struct json *runc = toml_get(toml_get(old, table), "runtimes/runc"), *left;

			toml_remove(file, config_format(config, "%s/runtimes/" RUNTIME_NAME, table));
			left = toml_get(file->toml.root, table);
			/* The built-in runc comes back only if no runtime is named, and unedited. */
			if (string_at(runc, "runtime_type") &&
			    !string_at(left, "runtimes/runc/runtime_type") &&
			    (json_first(json_get(left, "runtimes")) ||
			     !json_is_empty(json_get(runc, "options"))))
				copy_runtime(config, file, config_format(config, "%s/runtimes/runc", table),
				             runc, false);
			if (streq(string_at(left, "default_runtime_name") ?: "", RUNTIME_NAME))
				restore_default(config, file, table,
				                toml_get(now->table, "containerd/runtimes"));
		}
		/* A file without a version would be read as version 1. */
		if (file->toml.last && json_get(old, "version") && !json_get(file->toml.root, "version"))
			toml_set(file, "", "version", json_get(old, "version")->text, false);
		drop_if_empty(config, file);
	}
}

const struct engine containerd_engine = {
	.name = "containerd",
	.title = "containerd",
	.program = "containerd",
	.reload = "systemctl restart containerd",
	.usage = "a RuntimeClass with the handler " RUNTIME_NAME ", or ctr run --runtime " SHIM_TYPE " ...",
	.must_answer = true,
	.open = open_files,
	.read = read_runtimes,
	.add = add_runtime,
	.make_default = make_default,
	.remove = remove_runtime,
};
