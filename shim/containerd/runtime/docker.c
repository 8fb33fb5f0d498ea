/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime/docker.h"

#include <sys/syscall.h>

#include "engine/docker.h"

/* bind-recursive=writable */
static bool wants_writable_submounts(const struct json *host_config, const char *destination)
{
	json_foreach(mount, json_get(host_config, "Mounts")) {
		const char *rest = skip_prefix(json_get_string(mount, "Target"), destination);

		if (rest && !rest[strspn(rest, "/")])
			return json_is_true(json_path(mount, "BindOptions.ReadOnlyNonRecursive"));
	}
	return false;
}

/* It takes Linux 5.12. A runtime that does not know the option would ignore it, and mount read-write. */
static bool supports_recursive_ro(struct arena *arena, const struct runtime *runtime)
{
	return or_errno(syscall(SYS_mount_setattr, -1, "", 0, NULL, 0)) == -EINVAL &&
	       json_find_string(json_get(runtime_features(arena, runtime), "mountOptions"), "rro");
}

bool docker_restore_recursive_ro(struct json *spec, const char *namespace_name, const char *id,
                                 const struct runtime *runtime)
{
	const struct json *host_config = docker_load_host_config(spec->arena, docker_directory(spec, id));
	bool changed = false;

	if (!host_config && !docker_is_namespace(namespace_name))
		return false;
	json_foreach(mount, json_get(spec, "mounts")) {
		struct json *options = json_get(mount, "options");

		if (!json_find_string(options, "rbind") || !json_find_string(options, "ro") ||
		    wants_writable_submounts(host_config, json_get_string(mount, "destination")))
			continue;
		if (!changed && !supports_recursive_ro(spec->arena, runtime))
			return false;
		/* Not both: the remount for "ro" would drop the source's nosuid, nodev and noexec. */
		json_remove(json_find_string(options, "ro"));
		json_add_string(options, NULL, "rro");
		changed = true;
	}
	return changed;
}
