/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/task_mounts.h"

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/cgroup.h"
#include "format/oci.h"
#include "sys/file.h"

int mount_entry_parse(const char *line, struct mount_entry *ret)
{
	const char *tail = strstr(line, " - ");

	if (!tail || parse_digits(&line, 10, &ret->id) < 0)
		return -EBADMSG;
	/* The parent comes before the device, and the root before the mount point. */
	for (int field = 0; field < 2; field++)
		next_word(&line, " ", ret->device, sizeof(ret->device));
	for (int field = 0; field < 2; field++)
		next_word(&line, " ", ret->point, sizeof(ret->point));
	tail += strlen(" - ");
	next_word(&tail, " ", ret->type, sizeof(ret->type));
	next_word(&tail, " ", ret->source, sizeof(ret->source));
	unescape_octal(ret->point);
	unescape_octal(ret->source);
	return 0;
}

static bool next_mount(struct lines *lines, struct mount_entry *ret)
{
	for (const char *line; (line = lines_next(lines));)
		if (mount_entry_parse(line, ret) == 0)
			return true;
	return false;
}

bool task_mount_find(int task, uint64_t id, const char *path, struct mount_entry *ret)
{
	cleanup_close int fd = file_open(task, "mountinfo", O_RDONLY);
	struct lines lines = { .fd = fd };
	struct mount_entry entry;

	*ret = (struct mount_entry){};
	while (next_mount(&lines, &entry))
		if (id ? entry.id == id
		       : path[0] == '/' && cgroup_path_within(path, entry.point) &&
		                    strlen(entry.point) >= strlen(ret->point))
			*ret = entry;
	return ret->point[0];
}

struct only_mount {
	const char *type;
	struct mount_entry first;
	bool ambiguous;
};

static void consider(struct only_mount *only, const struct mount_entry *entry)
{
	if (!skip_prefix(entry->type, only->type))
		return;
	if (!only->first.point[0])
		only->first = *entry;
	else if (!streq(entry->device, only->first.device) || !streq(entry->source, only->first.source))
		only->ambiguous = true;
}

/* The mount that `source` lies on and those below it, as the container would see them at `destination`. */
static void consider_bind(struct only_mount *only, const char *source, const char *destination)
{
	cleanup_close int self = proc_open(getpid()), fd = file_open(self, "mountinfo", O_RDONLY);
	struct lines lines = { .fd = fd };
	struct mount_entry entry;
	char below[sizeof(entry.point)];

	if (source[0] != '/' || !task_mount_find(self, 0, source, &entry))
		return;
	COPY(entry.point, destination);
	consider(only, &entry);
	while (next_mount(&lines, &entry))
		if (cgroup_path_within(entry.point, source) && !streq(entry.point, source)) {
			COPY(below, entry.point + (streq(source, "/") ? 0 : strlen(source)));
			FORMAT(entry.point, "%s%s", streq(destination, "/") ? "" : destination, below);
			consider(only, &entry);
		}
}

static void consider_spec(struct only_mount *only, const char *bundle)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *spec = NULL;
	struct error error;

	if (oci_spec_load(&arena, bundle, &spec, &error) < 0)
		return;
	consider_bind(only, json_string_or(json_path(spec, "root.path"), ""), "/");
	json_foreach(mount, json_get(spec, "mounts")) {
		const char *source = json_string_or(json_get(mount, "source"), "");
		struct mount_entry entry = {};

		COPY(entry.point, json_string_or(json_get(mount, "destination"), ""));
		COPY(entry.type, json_string_or(json_get(mount, "type"), ""));
		COPY(entry.source, source);
		consider(only, &entry);
		consider_bind(only, source, entry.point);
	}
}

bool task_mount_find_only(int task, const char *bundle, const char *type, struct mount_entry *ret)
{
	cleanup_close int fd = file_open(task, "mountinfo", O_RDONLY);
	struct only_mount only = { .type = type };
	struct lines lines = { .fd = fd };
	struct mount_entry entry;

	if (fd < 0)
		consider_spec(&only, bundle);
	while (next_mount(&lines, &entry))
		consider(&only, &entry);
	*ret = only.ambiguous ? (struct mount_entry){} : only.first;
	return ret->point[0];
}
