/* SPDX-License-Identifier: Apache-2.0 */
#include "diagnose/task_mounts.h"

#include "format/oci.h"
#include "sys/procfs.h"

struct only_mount {
	struct arena *arena;
	const char *type;
	struct mount_entry *first;
	bool ambiguous;
};

static void consider(struct only_mount *only, const struct mount_entry *entry, const char *point)
{
	if (!entry || !point || !skip_prefix(entry->type, only->type))
		return;
	if (only->first) {
		only->ambiguous |= !streq(entry->device, only->first->device) ||
		                   !streq(entry->source, only->first->source);
	} else if ((only->first = arena_alloc(only->arena, sizeof(*entry)))) {
		*only->first = *entry;
		only->first->point = point;
	}
}

/* The host's mount that `source` lies on and those below it, as the container sees them at `destination`. */
static void consider_bind(struct only_mount *only, const struct mount_entry *host, const char *source,
                          const char *destination)
{
	if (source[0] != '/')
		return;
	consider(only, mounts_find(host, 0, source), destination);
	for (const struct mount_entry *entry = host; entry; entry = entry->next)
		if (path_is_within(entry->point, source) && !streq(entry->point, source))
			consider(only, entry,
			         arena_format(only->arena, "%s%s", streq(destination, "/") ? "" : destination,
			                      entry->point + (streq(source, "/") ? 0 : strlen(source))));
}

static void consider_spec(struct only_mount *only, const char *bundle)
{
	cleanup_close int self = proc_open(getpid());
	struct mount_entry *host = NULL;
	struct json *spec = NULL;

	if (oci_spec_load(only->arena, bundle, &spec, NULL) < 0 || mounts_load(only->arena, self, &host) < 0)
		return;
	consider_bind(only, host, json_string_or(json_path(spec, "root.path"), ""), "/");
	json_foreach(mount, json_get(spec, "mounts")) {
		const struct mount_entry entry = {
			.device = "",
			.point = json_get_string(mount, "destination"),
			.type = json_get_string(mount, "type"),
			.source = json_get_string(mount, "source"),
		};

		consider(only, &entry, entry.point);
		consider_bind(only, host, entry.source, entry.point);
	}
}

const struct mount_entry *task_mount_find_only(struct arena *arena, const struct mount_entry *mounts,
                                               const char *bundle, const char *type)
{
	struct only_mount only = { arena, type };

	if (!mounts)
		consider_spec(&only, bundle);
	for (const struct mount_entry *entry = mounts; entry; entry = entry->next)
		consider(&only, entry, entry->point);
	return only.ambiguous ? NULL : only.first;
}
