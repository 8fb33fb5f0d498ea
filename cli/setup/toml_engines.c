/* SPDX-License-Identifier: Apache-2.0 */
/* containerd, Podman and CRI-O, whose configs are TOML. */

#include "setup/engine.h"
#include "setup/toml.h"

#define RUNC_TYPE "io.containerd.runc.v2"
#define ANNOTATIONS "\"io.quietus.*\""
#define MADE_BY_SETUP "# This file was made by quietus setup.\n"
#define CRIO_CONMON "/usr/libexec/crio/conmon"

/* Where an engine keeps its runtimes. */
struct layout {
	const char *table;       /* it holds "runtimes" */
	const char *program_key; /* from that table */
	const char *default_key;
	int (*add_runtime)(struct toml *toml, const struct layout *layout);
};

static int set_string(struct toml *toml, const char *table, const char *key, const char *string)
{
	return toml_set(toml, table, key, toml_quote(toml->arena, string));
}

static int add_to_podman(struct toml *toml, const struct layout *layout)
{
	const char *path = toml_quote(toml->arena, WRAPPER_PATH);

	return toml_set(toml, "engine.runtimes", RUNTIME_NAME,
	                path ? arena_format(toml->arena, "[%s]", path) : NULL);
}

static int add_to_crio(struct toml *toml, const struct layout *layout)
{
	const char *table = "crio.runtime.runtimes." RUNTIME_NAME;
	int r = set_string(toml, table, "runtime_path", WRAPPER_PATH);

	if (r == 0)
		r = set_string(toml, table, "runtime_root", RUNSTATEDIR "/quietus-runc");
	/* CRI-O's own packages keep conmon off the search path. */
	if (r == 0 && access(CRIO_CONMON, X_OK) == 0)
		r = set_string(toml, table, "monitor_path", CRIO_CONMON);
	return r;
}

static void runtime_table(const struct layout *layout, const char *name, char table[static 256])
{
	string_format(table, 256, strchr(name, '.') ? "%s.runtimes.\"%s\"" : "%s.runtimes.%s", layout->table,
	              name);
}

/* The runtime that pods get without quietus, and whose settings they should keep with it. */
static void model_table(const struct toml *toml, const struct layout *layout, char table[static 256])
{
	const char *name = toml_string(toml, layout->table, layout->default_key), *type;

	runtime_table(layout, name && !streq(name, RUNTIME_NAME) ? name : "runc", table);
	type = toml_string(toml, table, "runtime_type");
	if (type && !streq(type, RUNC_TYPE))
		runtime_table(layout, "runc", table);
}

static bool is_worth_copying(const char *key, const char *value)
{
	return !strchr(key, '.') && parse_choice("runtime_type|runtime_path|pod_annotations", key) < 0 &&
	       parse_choice("\"\"|''|[]|0|false", value) < 0 && value[0] != '{';
}

static int copy_pairs(struct toml *toml, const char *from, const char *to)
{
	const struct toml original = *toml;

	toml_foreach(entry, &original) {
		const char *key = toml_within(entry->path, from), *value;
		int r;

		if (!key || !*key || entry->kind != TOML_PAIR || toml_find(toml, to, key))
			continue;
		value = toml_value(toml, entry);
		r = !value || is_worth_copying(key, value) ? toml_set(toml, to, key, value) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

/* CRI hands a pod's annotations to its containers only if they are listed. */
static const char *annotations_for(const struct toml *toml, const char *model)
{
	const struct toml_entry *listed = toml_find(toml, model, "pod_annotations");

	if (!listed || !listed->string || listed->value[0] != '[')
		return "[" ANNOTATIONS "]";
	return arena_format(toml->arena, "[" ANNOTATIONS ", %.*s",
	                    (int)(listed->value_end - listed->value - 1), listed->value + 1);
}

/* containerd 1 forgets its built-in runc as soon as the file names any runtime. */
static int keep_builtin_runc(struct toml *toml, const struct layout *layout)
{
	char table[256];

	FORMAT(table, "%s.runtimes", layout->table);
	toml_foreach(entry, toml) {
		const char *name = toml_within(entry->path, table);

		if (name && *name)
			return 0;
	}
	runtime_table(layout, "runc", table);
	return set_string(toml, table, "runtime_type", RUNC_TYPE);
}

/* The stock type with another path, because CRI passes runc's options to that type alone. */
static int add_to_containerd(struct toml *toml, const struct layout *layout)
{
	char model[256], ours[256], model_options[300], our_options[300];
	int r = toml->first ? 0 : toml_set(toml, "", "version", "2");

	model_table(toml, layout, model);
	runtime_table(layout, RUNTIME_NAME, ours);
	FORMAT(model_options, "%s.options", model);
	FORMAT(our_options, "%s.options", ours);
	if (r == 0)
		r = keep_builtin_runc(toml, layout);
	if (r == 0)
		r = set_string(toml, ours, "runtime_type", RUNC_TYPE);
	if (r == 0)
		r = set_string(toml, ours, "runtime_path", SHIM_PATH);
	if (r == 0)
		r = toml_set(toml, ours, "pod_annotations", annotations_for(toml, model));
	if (r == 0)
		r = copy_pairs(toml, model, ours);
	return r < 0 ? r : copy_pairs(toml, model_options, our_options);
}

static const char *cri_table(const struct toml *toml)
{
	const struct toml_entry *version = toml_find(toml, "", "version");
	unsigned long number = toml->first ? 1 : 2;

	if (version)
		number = version->kind == TOML_PAIR ? strtoul(version->value, NULL, 10) : 0;
	if (number == 1)
		return "plugins.cri.containerd";
	if (number == 2)
		return "plugins.\"io.containerd.grpc.v1.cri\".containerd";
	if (number == 3 || number == 4)
		return "plugins.\"io.containerd.cri.v1.runtime\".containerd";
	return NULL;
}

static int open_config(struct engine_config *config, struct toml *toml, struct layout *ret)
{
	const char *path_key = "runtimes." RUNTIME_NAME ".runtime_path";
	int r;

	*toml = (struct toml){ .arena = &config->arena, .error = &config->error, .name = config->path };
	r = toml_scan(toml, config->text ?: MADE_BY_SETUP);
	if (r < 0)
		return r;
	if (config->engine == &podman_engine)
		*ret = (struct layout){ "engine", "runtimes." RUNTIME_NAME, "runtime", add_to_podman };
	else if (config->engine == &crio_engine)
		*ret = (struct layout){ "crio.runtime", path_key, "default_runtime", add_to_crio };
	else
		*ret = (struct layout){ cri_table(toml), path_key, "default_runtime_name",
			                add_to_containerd };
	return ret->table ? 0
	                  : fail(&config->error, -EINVAL, "%s: version is not 1, 2, 3 or 4", config->path);
}

static bool is_default(const struct toml *toml, const struct layout *layout)
{
	return streq(toml_string(toml, layout->table, layout->default_key) ?: "", RUNTIME_NAME);
}

static bool uses_systemd(const struct toml *toml, const char *runtime)
{
	const struct toml_entry *entry = toml_find(toml, runtime, "options.SystemdCgroup");

	return entry && entry->kind == TOML_PAIR && skip_prefix(entry->value, "true");
}

static void review_containerd(const struct toml *toml, const struct layout *layout, struct wiring *wiring)
{
	const struct toml_entry *disabled = toml_find(toml, "", "disabled_plugins");
	const char *names = disabled && disabled->string ? toml_value(toml, disabled) : NULL;
	const char *type;
	char model[256], ours[256];

	model_table(toml, layout, model);
	runtime_table(layout, RUNTIME_NAME, ours);
	type = toml_string(toml, ours, "runtime_type");
	if (type && !(wiring->program && wiring->program[0]))
		wiring->program = streq(type, SHIM_TYPE) ? SHIM_PATH : type;
	if (!wiring->program)
		return;
	if (!wiring->is_default && uses_systemd(toml, model) != uses_systemd(toml, ours))
		wiring->fault = "its SystemdCgroup differs from the default runtime's";
	if (names && (strstr(names, "cri\"") || strstr(names, "cri'")))
		wiring->remark = "CRI is disabled here; with ctr and nerdctl, use --runtime " SHIM_TYPE;
	else if (toml_string(toml, "", "imports"))
		wiring->remark = "an imported file can override this one; check with: containerd config dump";
}

static int inspect(struct engine_config *config, struct wiring *ret)
{
	struct layout layout;
	struct toml toml;
	int r = open_config(config, &toml, &layout);

	if (r < 0)
		return r;
	*ret = (struct wiring){ toml_string(&toml, layout.table, layout.program_key),
		                is_default(&toml, &layout) };
	if (config->engine == &containerd_engine)
		review_containerd(&toml, &layout, ret);
	return 0;
}

static int wire(struct engine_config *config, const struct wiring *now, bool make_default)
{
	struct layout layout;
	struct toml toml;
	int r = open_config(config, &toml, &layout);

	if (r == 0 && !now->program)
		r = layout.add_runtime(&toml, &layout);
	if (r == 0 && make_default && !now->is_default)
		r = set_string(&toml, layout.table, layout.default_key, RUNTIME_NAME);
	if (r == 0)
		config->text = toml.text;
	return r;
}

static int unwire(struct engine_config *config)
{
	struct layout layout;
	struct toml toml;
	char table[256];
	int r = open_config(config, &toml, &layout);

	if (r < 0)
		return r;
	runtime_table(&layout, RUNTIME_NAME, table);
	r = toml_revert(&toml);
	/* What is left was written by hand, or has lost its comments to a tool that rewrote the file. */
	if (r == 0)
		r = toml_remove(&toml, table);
	if (r == 0 && is_default(&toml, &layout))
		r = toml_remove(&toml,
		                arena_format(&config->arena, "%s.%s", layout.table, layout.default_key));
	if (r == 0 && config->text && toml.text != config->text)
		config->text = streq(toml.text, MADE_BY_SETUP) ? NULL : toml.text;
	return r;
}

const struct engine containerd_engine = {
	.name = "containerd",
	.title = "containerd",
	.program = "containerd",
	.config_path = "/etc/containerd/config.toml",
	.reload = "systemctl restart containerd",
	.usage = "a RuntimeClass with the handler " RUNTIME_NAME ", or ctr run --runtime " SHIM_TYPE " ...",
	.inspect = inspect,
	.wire = wire,
	.unwire = unwire,
};

const struct engine podman_engine = {
	.name = "podman",
	.title = "Podman",
	.program = "podman",
	.config_path = "/etc/containers/containers.conf",
	.usage = "podman --runtime " RUNTIME_NAME " run ...",
	.inspect = inspect,
	.wire = wire,
	.unwire = unwire,
};

const struct engine crio_engine = {
	.name = "crio",
	.title = "CRI-O",
	.program = "crio",
	.config_path = "/etc/crio/crio.conf.d/90-quietus.conf",
	.reload = "systemctl restart crio",
	.usage = "a RuntimeClass with the handler " RUNTIME_NAME,
	.inspect = inspect,
	.wire = wire,
	.unwire = unwire,
};
