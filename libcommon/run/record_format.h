/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A cgroup's identity in a stored document: one "cgroup" line for each hierarchy. */

#include "cgroup/cgroup.h"
#include "format/document.h"
#include "run/oom_facts.h"
#include "run/store.h"

void cgroup_lines_print(struct text *text, const struct cgroup_id *id, const struct unknown_fields *unknown);
/* Adds the directory that one line describes. */
int cgroup_line_parse(char *pairs, struct cgroup_id *id, struct unknown_fields *unknown);

/* The lines of a record that hold its autopsy. Without one, there are none. */

/* A record as a stored document. docs/formats.md has its lines. */

/* The stored word for a choice, such as "cause" on the line "status". It may be one of a later release. */
const char *record_word(const struct record *record, const char *tag, const char *key, char word[static 32]);
const char *record_step_name(const struct record *record, unsigned index, char word[static 32]);

#define RECORD_TEXT_MAX (1536 * KIB)
int record_print(const struct record *record, struct text *text);
/* Parses in place. Gives -EBADMSG for damage and -EPROTONOSUPPORT for a newer format. */
int record_parse(char *data, struct record *ret);
int record_load(int dir, const char *name, struct record *ret);
int record_save(int dir, const char *name, const struct record *record);
