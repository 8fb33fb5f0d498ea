/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The text format of everything that quietus stores; docs/formats.md describes it. It is written and read
 * without the heap, which JSON through yajl is not.
 */

#include "base/text.h"

enum field_type {
	FIELD_STRING,
	FIELD_U64,
	FIELD_OPTIONAL_U64, /* left out when it is 0 */
	FIELD_I32,
	FIELD_BOOL,
	FIELD_CHOICE, /* an enum, stored as one of the words in `choices` */
};

/* A table of these, ended by an empty one, maps a struct to one line. */
struct field {
	char key[20];
	uint16_t type, offset, size;
	const char *choices;
};

#define FIELD(key, type, owner, member)                                                                      \
	{                                                                                                    \
		key, type, offsetof(owner, member), sizeof(((owner *)0)->member), NULL                       \
	}
#define CHOICE_FIELD(key, owner, member, choices)                                                            \
	{                                                                                                    \
		key, FIELD_CHOICE, offsetof(owner, member), sizeof(unsigned), choices                        \
	}

/* Adds "TAG key=value key=value\n". */
void fields_print(struct text *text, const char *tag, const struct field *fields, const void *object);
/* Reads what follows the tag, in place. Unknown keys are passed over and missing ones left alone. */
int fields_parse(char *pairs, const struct field *fields, void *object);

/* A document is "KIND VERSION", its lines, and "end", by which a truncated one is known. */
void document_begin(struct text *text, const char *kind, unsigned version);
/* Gives -ENOBUFS if the document did not fit. */
int document_end(struct text *text);

typedef int (*document_line_fn)(const char *tag, char *pairs, void *context);
/* Parses in place. Gives -EBADMSG for damage and -EPROTONOSUPPORT for a version above `version`. */
int document_parse(char *data, const char *kind, unsigned version, document_line_fn on_line, void *context);
