/* SPDX-License-Identifier: Apache-2.0 */
#include "store/cgroup_lines.h"

#include "format/fields.h"

struct cgroup_line {
	char controllers[32];
	char path[CGROUP_PATH_SIZE];
	uint64_t inode;
};

static const struct field line_fields[] = {
	FIELD("controllers", FIELD_STRING, struct cgroup_line, controllers),
	FIELD("path", FIELD_STRING, struct cgroup_line, path),
	FIELD("inode", FIELD_U64, struct cgroup_line, inode),
	{},
};

void cgroup_lines_print(struct text *text, const struct cgroup_id *id)
{
	for (unsigned i = 0; i < id->count; i++) {
		struct cgroup_line line = { .inode = id->dirs[i].inode };

		COPY(line.controllers, id->dirs[i].controllers);
		COPY(line.path, cgroup_dir_path(id, &id->dirs[i]));
		fields_print(text, "cgroup", line_fields, &line);
	}
}

int cgroup_line_parse(char *pairs, struct cgroup_id *id)
{
	struct cgroup_line line = {};

	/* No container is ever given a root, so only damage can name one. */
	if (fields_parse(pairs, line_fields, &line) < 0 || !line.path[strspn(line.path, "/.")])
		return -EBADMSG;
	return cgroup_id_add(id, line.controllers, line.path, line.inode);
}
