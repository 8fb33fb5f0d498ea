/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/podman.h"

#include "engine/paths.h"
#include "format/oci.h"

static struct json *find_in_list(struct arena *arena, const char *path, const char *id)
{
	struct json *list = NULL;

	return path && json_load(arena, path, &list, NULL) == 0 ? json_find(list, "id", id) : NULL;
}

/* `userdata` is DRIVER-containers/ID/userdata, in the graph root or the run root. */
static struct json *find_beside(struct arena *arena, const char *userdata, const char *id)
{
	/* The first has the containers of `--rm`, and is the shorter. */
	static const char lists[][32] = { "volatile-containers.json", "containers.json" };
	int length = path_ancestor_length(userdata, 2);
	struct json *container = NULL;

	for (size_t i = 0; !container && length > 0 && i < ARRAY_SIZE(lists); i++)
		container =
			find_in_list(arena, arena_format(arena, "%.*s/%s", length, userdata, lists[i]), id);
	return container;
}

struct json *podman_load_container(const struct json *spec, const char *id, const char *bundle)
{
	const char *marker = mount_source(spec, "/run/.containerenv"), *in_run_root;

	if (!streq(oci_annotation(spec, "io.container.manager") ?: "", "libpod"))
		return NULL;
	/* With --transient-store, the list is in the run root. */
	in_run_root = arena_copy(spec->arena, marker, (size_t)path_ancestor_length(marker, 1));
	return find_beside(spec->arena, bundle, id) ?: find_beside(spec->arena, in_run_root ?: "", id);
}

const char *podman_name(const struct json *container)
{
	return json_string_or(json_first(json_get(container, "names")), "");
}

/* The metadata is JSON inside a string. */
const char *podman_image(const struct json *container)
{
	const char *text = json_string(json_get(container, "metadata"));
	struct json *metadata = NULL;

	if (!text || json_parse(container->arena, text, strlen(text), "metadata", &metadata, NULL) < 0)
		return "";
	return json_get_string(metadata, "image-name");
}
