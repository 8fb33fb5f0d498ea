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
	uint32_t offset, size;
	uint8_t type;
	uint8_t fallback; /* what a word that is not among the choices is taken for */
	const char *choices;
};

#define FIELD(key, type, owner, member)                                                                      \
	{                                                                                                    \
		key, offsetof(owner, member), sizeof(((owner *)0)->member), type                             \
	}
#define CHOICE_FIELD_OR(key, owner, member, choices, fallback)                                               \
	{                                                                                                    \
		key, offsetof(owner, member), sizeof(unsigned), FIELD_CHOICE, fallback, choices              \
	}
#define CHOICE_FIELD(key, owner, member, choices) CHOICE_FIELD_OR(key, owner, member, choices, 0)

/* Adds "TAG key=value key=value\n". */
void fields_print(struct text *text, const char *tag, const struct field *fields, const void *object);
/* Reads what follows the tag, in place. Unknown keys are passed over and missing ones left alone. */
int fields_parse(char *pairs, const struct field *fields, void *object);

/* The lines, keys and words of a later release, kept so that storing a document again loses none of them. */
struct unknown_fields {
	size_t length;
	char entries[32 * KIB];
};

/* As above, for line number `index` of those with this tag. Keeping too much gives -EPROTONOSUPPORT. */
void fields_print_kept(struct text *text, const char *tag, unsigned index, const struct field *fields,
                       const void *object, const struct unknown_fields *unknown);
int fields_parse_keeping(char *pairs, const char *tag, unsigned index, const struct field *fields,
                         void *object, struct unknown_fields *unknown);
/* A choice as it is stored, which may be a word that this release does not know. */
const char *field_word(const char *tag, unsigned index, const struct field *field, const void *object,
                       const struct unknown_fields *unknown, char word[static 32]);
int unknown_line_keep(struct unknown_fields *unknown, const char *tag, const char *pairs);
void unknown_lines_print(struct text *text, const struct unknown_fields *unknown);

/* A document is "KIND VERSION", its lines, and "end", by which a truncated one is known. */
void document_begin(struct text *text, const char *kind, unsigned version);
/* Gives -ENOBUFS if the document did not fit. */
int document_end(struct text *text);

typedef int (*document_line_fn)(const char *tag, char *pairs, void *context);
/*
 * Parses in place. Gives -EBADMSG for damage and -EPROTONOSUPPORT for a version above `version`. -ENOMEM from
 * `on_line` says nothing of the document, and is passed on.
 */
int document_parse(char *data, const char *kind, unsigned version, document_line_fn on_line, void *context);
