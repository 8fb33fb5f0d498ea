/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A record as a stored document. Containers and jobs have the same one. */

#include "format/document.h"
#include "run/store.h"

int record_print(const struct record *record, struct text *text);
/* Parses in place. Gives -EBADMSG for damage and -EPROTONOSUPPORT for a newer format. */
int record_parse(char *data, struct record *ret);
int record_load(int dir, const char *name, struct record *ret);
int record_save(int dir, const char *name, const struct record *record);

/* A struct cgroup_id as one "cgroup" line for each hierarchy. Leases have these lines too. */
#define CGROUP_LINES(owner, member)                                                                          \
	{                                                                                                    \
		"cgroup", NULL, offsetof(owner, member), .print = cgroup_lines_print,                        \
							 .parse = cgroup_line_parse                          \
	}
void cgroup_lines_print(struct text *text, const void *cgroup_id);
int cgroup_line_parse(const char *tag, char *pairs, void *cgroup_id);
