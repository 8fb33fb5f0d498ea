/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A record as a stored document. docs/formats.md has its lines. */

#include "store/store.h"

/* The stored word for a choice, such as "cause" on the line "status". It may be one of a later release. */
const char *record_word(const struct record *record, const char *tag, const char *key, char word[static 32]);
const char *record_step_name(const struct record *record, unsigned index, char word[static 32]);

#define RECORD_TEXT_MAX (1536 * KIB)
int record_print(const struct record *record, struct text *text);
/* Parses in place. Gives -EBADMSG for damage and -EPROTONOSUPPORT for a newer format. */
int record_parse(char *data, struct record *ret);
int record_load(int dir, const char *name, struct record *ret);
int record_save(int dir, const char *name, const struct record *record);
