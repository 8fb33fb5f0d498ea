/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The parts of the OCI runtime spec and state that quietus reads or edits. All of it is untrusted. */

#include <sys/types.h>

#include "format/json.h"

#define HOOK_PATH PKGLIBEXECDIR "/quietus-hook"
/* Tells the hook that the NRI plugin added it. */
#define HOOK_POD_OPTION "--pod"

/* What a runtime gives a hook on standard input. The strings live in the arena. */
struct oci_state {
	const char *id, *bundle;
	pid_t pid; /* 0 if absent */
};

int oci_state_parse(const struct json *json, struct oci_state *ret, struct error *error);

/* Refuses a spec in which a field that quietus acts on has the wrong type, or appears twice. */
int oci_spec_check(const struct json *spec, const char *name, struct error *error);
int oci_spec_load(struct arena *arena, const char *bundle, struct json **ret, struct error *error);
/* Replaces config.json, unless nothing in the spec has changed. */
int oci_spec_save(const struct json *spec, const char *bundle, struct error *error);

/* NULL if absent. Of several copies of a variable, the last counts. */
const char *oci_annotation(const struct json *spec, const char *key);
const char *oci_env(const struct json *spec, const char *name);
/* Removes every copy, and then adds one unless `value` is NULL. */
void oci_set_env(struct json *spec, const char *name, const char *value);

bool oci_under_cri(const struct json *spec);
bool oci_is_sandbox(const struct json *spec);
bool oci_has_own_pid_namespace(const struct json *spec);
bool oci_uses_systemd_cgroup(const struct json *spec);
/* The host id of the container's root, by "uidMappings" or "gidMappings". */
uint32_t oci_root_id(const struct json *spec, const char *mappings);
int oci_stop_signal(const struct json *spec);
/* The engine's name for the container, and its pod as NAMESPACE/NAME. Each is "" if the spec has none. */
void oci_names(const struct json *spec, char *name, size_t name_size, char *pod, size_t pod_size);

/* quietus-hook, wherever it is installed. */
bool oci_is_own_hook(const char *path);
/* Returns whether the spec had any. */
bool oci_remove_own_hooks(struct json *spec);
/* Appends quietus-hook to the hooks that are there, telling it the runtime's root. */
void oci_add_own_hooks(struct json *spec, const char *root);
