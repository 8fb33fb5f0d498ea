/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A cgroup's identity in a stored document: one "cgroup" line for each hierarchy. */

#include "cgroup/cgroup.h"
#include "format/fields.h"

void cgroup_lines_print(struct text *text, const struct cgroup_id *id, const struct unknown_fields *unknown);
/* Adds the directory that one line describes. */
int cgroup_line_parse(char *pairs, struct cgroup_id *id, struct unknown_fields *unknown);
