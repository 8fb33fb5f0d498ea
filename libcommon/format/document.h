/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The text format of everything that quietus stores, read and written by schema; docs/formats.md describes
 * it. It needs no heap, which JSON through yajl does.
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
	bool decides;     /* a line is left out if it has such fields, and all of them are 0 or "" */
	char choices[52]; /* no pointer, so that the tables need no relocation and stay shared */
};

#define FIELD(key, type, owner, member)                                                                      \
	{                                                                                                    \
		key, offsetof(owner, member), sizeof(((owner *)0)->member), type                             \
	}
#define DECIDING_FIELD(key, type, owner, member)                                                             \
	{                                                                                                    \
		key, offsetof(owner, member), sizeof(((owner *)0)->member), type, .decides = true            \
	}
#define CHOICE_FIELD_OR(key, owner, member, words, fallback)                                                 \
	{                                                                                                    \
		key, offsetof(owner, member), sizeof(unsigned), FIELD_CHOICE, fallback, false, words         \
	}
#define CHOICE_FIELD(key, owner, member, choices) CHOICE_FIELD_OR(key, owner, member, choices, 0)

/* The lines with one tag: a struct, an array of structs, or whatever `print` and `parse` make of them. */
struct line_type {
	char tag[16]; /* "*" matches any */
	const struct field *fields;
	uint32_t offset;                             /* of the struct or array in the document's object */
	uint32_t count_offset, item_size, count_max; /* of an array, whose count is an unsigned */
	void (*print)(struct text *text, const void *object);
	int (*parse)(const char *tag, char *pairs, void *object);
};

#define LINE_ARRAY(tag, fields, owner, array, count)                                                         \
	{                                                                                                    \
		tag, fields, offsetof(owner, array), offsetof(owner, count), sizeof(((owner *)0)->array[0]), \
			ARRAY_SIZE(((owner *)0)->array)                                                      \
	}

#define DOCUMENT_SIZE_MAX (1536 * KIB)

/* A document is "KIND VERSION", its lines, and "end", which shows that it is complete. */
struct schema {
	char kind[24];
	unsigned version;
	unsigned replace_flags;        /* for file_replace() */
	size_t size_max;               /* 0 for DOCUMENT_SIZE_MAX */
	const struct line_type *lines; /* in the order of printing, ended by an empty one */
	void (*clear)(void *object);   /* optional: before the first line is parsed */
	int (*finish)(void *object);   /* optional: after the last; it can reject the document */
};

/* Gives -ENOBUFS if the document does not fit. */
int document_print(const struct schema *schema, const void *object, struct text *text);
/*
 * Parses in place, and skips unknown tags and keys. Members without a key keep their values. Gives -EBADMSG
 * for damage and -EPROTONOSUPPORT for a later version. -ENOMEM from a `parse` function is passed on.
 */
int document_parse(const struct schema *schema, char *data, void *object);
/* The same for a file. Up to DOCUMENT_SIZE_MAX, both work when no memory can be allocated. */
int document_load(const struct schema *schema, int dir, const char *name, void *object);
int document_save(const struct schema *schema, int dir, const char *name, const void *object);

/* For output that is written line by line. */
void document_begin(struct text *text, const char *kind, unsigned version);
int document_end(struct text *text);
/* Adds "TAG key=value key=value\n". */
void fields_print(struct text *text, const char *tag, const struct field *fields, const void *object);
/* Parses what follows the tag. */
int fields_parse(char *pairs, const struct field *fields, void *object);
