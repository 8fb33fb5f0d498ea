/* SPDX-License-Identifier: Apache-2.0 */
#include "format/oci.h"

#include <limits.h>
#include <signal.h>
#include <strings.h>

#include "base/parse.h"
#include "base/text.h"
#include "sys/file.h"

int oci_state_parse(const struct json *json, struct oci_state *ret, struct error *error)
{
	const char *id = json_string(json_get(json, "id")), *bundle = json_string(json_get(json, "bundle"));
	const struct json *pid = json_get(json, "pid");
	int64_t number = 0;

	if (!id)
		return fail(error, -EINVAL, "the state on standard input has no \"id\" string");
	if (!id_is_valid(id))
		return fail(error, -EINVAL,
		            "the state on standard input has an invalid id '%.300s': " ID_RULE, id);
	if (!bundle || !bundle[0])
		return fail(error, -EINVAL, "the state on standard input has no \"bundle\" path");
	if (pid && (json_integer(pid, &number) < 0 || number < 0 || number > INT_MAX))
		return fail(error, -EINVAL, "the state on standard input has an invalid \"pid\"");
	*ret = (struct oci_state){ id, bundle, (pid_t)number };
	return 0;
}

/* runc takes the last of two keys and ignores their case. crun takes the first, and is case-sensitive. */
static bool is_ambiguous(const struct json *object, const char *key)
{
	unsigned count = 0;

	if (!json_is(object, JSON_OBJECT))
		return false;
	json_foreach(member, object)
		if (strcasecmp(member->key, key) == 0 && (++count > 1 || !streq(member->key, key)))
			return true;
	return false;
}

int oci_spec_check(const struct json *spec, const char *name, struct error *error)
{
	static const struct {
		char parent[16], key[16];
		enum json_type type;
	} fields[] = {
		{ "", "process", JSON_OBJECT },
		{ "", "annotations", JSON_OBJECT },
		{ "", "hooks", JSON_OBJECT },
		{ "", "linux", JSON_OBJECT },
		{ "", "mounts", JSON_ARRAY },
		{ "process", "env", JSON_ARRAY },
		{ "hooks", "prestart", JSON_ARRAY },
		{ "hooks", "createRuntime", JSON_ARRAY },
		{ "hooks", "poststop", JSON_ARRAY },
		{ "linux", "devices", JSON_ARRAY },
		{ "linux", "namespaces", JSON_ARRAY },
		{ "linux", "resources", JSON_OBJECT },
		{ "linux.resources", "devices", JSON_ARRAY },
	};

	if (!json_is(spec, JSON_OBJECT))
		return fail(error, -EINVAL, "%s: the spec is not a JSON object", name);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *parent = fields[i].parent, *key = fields[i].key, *dot = parent[0] ? "." : "";
		const struct json *object = json_path(spec, parent);
		const struct json *value = json_get(object, key);

		if (is_ambiguous(object, key))
			return fail(error, -EINVAL, "%s: %s%s%s appears twice or in other letter case", name,
			            parent, dot, key);
		if (value && value->type != JSON_NULL && value->type != fields[i].type)
			return fail(error, -EINVAL, "%s: %s%s%s is not an %s", name, parent, dot, key,
			            fields[i].type == JSON_ARRAY ? "array" : "object");
	}
	return 0;
}

int oci_spec_load(struct arena *arena, const char *bundle, struct json **ret, struct error *error)
{
	char path[PATH_MAX];
	int r;

	FORMAT(path, "%s/config.json", bundle);
	r = json_load(arena, path, ret, error);
	return r < 0 ? r : oci_spec_check(*ret, path, error);
}

int oci_spec_save(const struct json *spec, const char *bundle, struct error *error)
{
	char path[PATH_MAX];
	int r;

	if (spec->source && !spec->arena->exhausted)
		return 0;
	FORMAT(path, "%s/config.json", bundle);
	r = json_save(spec, AT_FDCWD, path, 0644, REPLACE_KEEP_OWNER);
	return r < 0 ? fail_because(error, r, "cannot rewrite %s", path) : 0;
}

const char *oci_annotation(const struct json *spec, const char *key)
{
	return json_string(json_get(json_get(spec, "annotations"), key));
}

static const char *value_if_named(const struct json *variable, const char *name)
{
	const char *rest = skip_prefix(json_string_or(variable, ""), name);

	return rest && *rest == '=' ? rest + 1 : NULL;
}

const char *oci_env(const struct json *spec, const char *name)
{
	const char *value = NULL;

	json_foreach(variable, json_path(spec, "process.env"))
		value = value_if_named(variable, name) ?: value;
	return value;
}

void oci_set_env(struct json *spec, const char *name, const char *value)
{
	json_foreach(variable, json_path(spec, "process.env"))
		if (value_if_named(variable, name))
			json_remove(variable);
	if (value)
		json_add_string(json_ensure(json_ensure(spec, "process", JSON_OBJECT), "env", JSON_ARRAY),
		                NULL, arena_format(spec->arena, "%s=%s", name, value));
}

/* containerd's annotation, else CRI-O's. */
static const char *cri_container_type(const struct json *spec)
{
	return oci_annotation(spec, "io.kubernetes.cri.container-type")
	               ?: oci_annotation(spec, "io.kubernetes.cri-o.ContainerType");
}

bool oci_under_cri(const struct json *spec)
{
	/* Podman sets CRI-O's annotation too, and can pass on any other from an image. */
	return cri_container_type(spec) &&
	       !streq(oci_annotation(spec, "io.container.manager") ?: "", "libpod");
}

bool oci_is_sandbox(const struct json *spec)
{
	return oci_under_cri(spec) && streq(cri_container_type(spec), "sandbox");
}

bool oci_has_own_pid_namespace(const struct json *spec)
{
	const struct json *entry = json_find(json_path(spec, "linux.namespaces"), "type", "pid");

	return entry && !json_get_string(entry, "path")[0];
}

bool oci_uses_systemd_cgroup(const struct json *spec)
{
	const char *path = json_string_or(json_path(spec, "linux.cgroupsPath"), "");
	const char *first = strchr(path, ':'), *second = first ? strchr(first + 1, ':') : NULL;

	return second && !strchr(second + 1, ':') && !strchr(path, '/');
}

uint32_t oci_root_id(const struct json *spec, const char *mappings)
{
	int64_t inside, outside;

	json_foreach(range, json_get(json_get(spec, "linux"), mappings))
		if (json_integer(json_get(range, "containerID"), &inside) == 0 && inside == 0 &&
		    json_integer(json_get(range, "hostID"), &outside) == 0)
			return (uint32_t)outside;
	return 0;
}

int oci_stop_signal(const struct json *spec)
{
	int signal = parse_signal(oci_annotation(spec, "org.opencontainers.image.stopSignal") ?: "");

	return signal > 0 ? signal : SIGTERM;
}

void oci_names(const struct json *spec, char *name, size_t name_size, char *pod, size_t pod_size)
{
	const char *pod_name = oci_annotation(spec, "io.kubernetes.cri.sandbox-name")
	                               ?: oci_annotation(spec, "io.kubernetes.pod.name");
	const char *namespace = oci_annotation(spec, "io.kubernetes.cri.sandbox-namespace")
	                                ?: oci_annotation(spec, "io.kubernetes.pod.namespace");
	const char *own = oci_annotation(spec, "io.kubernetes.cri.container-name")
	                          ?: oci_annotation(spec, "io.kubernetes.container.name");

	string_abbreviate(name, name_size, "%s", own ?: oci_annotation(spec, "nerdctl/name") ?: pod_name ?: "");
	pod[0] = '\0';
	if (pod_name)
		string_abbreviate(pod, pod_size, "%s/%s", namespace ?: "", pod_name);
}

bool oci_is_own_hook(const char *path)
{
	return streq(base_name(path), base_name(HOOK_PATH));
}

bool oci_remove_own_hooks(struct json *spec)
{
	bool found = false;

	json_foreach(stage, json_get(spec, "hooks"))
		json_foreach(hook, stage)
			if (oci_is_own_hook(json_get_string(hook, "path"))) {
				json_remove(hook);
				found = true;
			}
	return found;
}

static void add_hook(struct json *spec, const char *stage, const char *root)
{
	struct json *list = json_ensure(json_ensure(spec, "hooks", JSON_OBJECT), stage, JSON_ARRAY);
	struct json *hook = json_add(list, NULL, JSON_OBJECT), *arguments;

	json_add_string(hook, "path", HOOK_PATH);
	arguments = json_add(hook, "args", JSON_ARRAY);
	json_add_string(arguments, NULL, base_name(HOOK_PATH));
	json_add_string(arguments, NULL, stage);
	json_add_string(arguments, NULL, arena_format(spec->arena, "--root=%s", root));
}

void oci_add_own_hooks(struct json *spec, const char *root)
{
	add_hook(spec, "prestart", root);
	add_hook(spec, "poststop", root);
}
