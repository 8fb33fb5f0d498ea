/* SPDX-License-Identifier: Apache-2.0 */
#include "store/cgroup_lines.h"

struct cgroup_line {
	char controllers[CGROUP_CONTROLLERS_SIZE];
	char path[CGROUP_PATH_SIZE];
	uint64_t inode;
};

static const struct field line_fields[] = {
	FIELD("controllers", FIELD_STRING, struct cgroup_line, controllers),
	FIELD("path", FIELD_STRING, struct cgroup_line, path),
	FIELD("inode", FIELD_U64, struct cgroup_line, inode),
	{},
};

void cgroup_lines_print(struct text *text, const struct cgroup_id *id, const struct unknown_fields *unknown)
{
	for (unsigned i = 0; i < id->count; i++) {
		struct cgroup_line line = { .inode = id->dirs[i].inode };

		COPY(line.controllers, cgroup_dir_controllers(id, &id->dirs[i]));
		COPY(line.path, cgroup_dir_path(id, &id->dirs[i]));
		fields_print_kept(text, "cgroup", i, line_fields, &line, unknown);
	}
}

int cgroup_line_parse(char *pairs, struct cgroup_id *id, struct unknown_fields *unknown)
{
	struct cgroup_line line = {};
	int r = fields_parse_keeping(pairs, "cgroup", id->count, line_fields, &line, unknown);

	if (r < 0)
		return r;
	/* No container is ever given a root, so only damage can name one. */
	if (!line.path[strspn(line.path, "/.")])
		return -EBADMSG;
	return cgroup_id_add(id, line.controllers, line.path, line.inode);
}
