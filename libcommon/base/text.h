/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Text in buffers of fixed size. Nothing here allocates. */

#include <stdarg.h>

#include "base/util.h"

/* A builder that is always terminated. What does not fit is cut off, and `truncated` says so. */
struct text {
	char *data;
	size_t size, length;
	bool truncated;
};

struct text text_over(char *buffer, size_t size);
#define TEXT(array) text_over(array, sizeof(array))

void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_addf(struct text *text, const char *format, ...) printf_like(2, 3);
void text_addv(struct text *text, const char *format, va_list arguments) printf_like(2, 0);
/* In a printf-like function, adds what `format` and the arguments after it give. */
#define text_add_varargs(text, format)                                                                       \
	do {                                                                                                 \
		va_list arguments_;                                                                          \
		va_start(arguments_, format);                                                                \
		text_addv(text, format, arguments_);                                                         \
		va_end(arguments_);                                                                          \
	} while (0)
/* Adds the separator unless the text is empty. */
void text_separate(struct text *text, const char *separator);

/* For text that people read: if it was cut off, it now ends in "...". */
void text_mark_cut(struct text *text);
/* False for control characters, direction marks and other invisible format characters. */
bool code_point_is_printable(uint32_t code);
/* For untrusted strings: those characters and invalid UTF-8 become \xNN. */
void text_add_printable(struct text *text, const char *string);

/* Each result lasts until the end of the block. */
#define FIGURE_SIZE 32
#define FIGURE(format, value) format(value, (char[FIGURE_SIZE]){ 0 })
/* "32 MiB", "1.5 GiB" */
#define FORMAT_SIZE(bytes) FIGURE(format_size, bytes)
/* Exact, as in the settings: "250ms", "90s", "10m". */
#define FORMAT_DURATION(ms) FIGURE(format_duration, ms)
/* Rounded, for people: "0.3s", "42s", "5m", "3h", "2d". */
#define FORMAT_AGE(ms) FIGURE(format_age, ms)
const char *format_size(uint64_t bytes, char buffer[static FIGURE_SIZE]);
const char *format_duration(uint64_t ms, char buffer[static FIGURE_SIZE]);
const char *format_age(uint64_t ms, char buffer[static FIGURE_SIZE]);

/* Both return false if the result was cut off. */
bool string_copy(char *buffer, size_t size, const char *string);
bool string_format(char *buffer, size_t size, const char *format, ...) printf_like(3, 4);
#define COPY(array, string) string_copy(array, sizeof(array), string)
#define FORMAT(array, ...) string_format(array, sizeof(array), __VA_ARGS__)

/* For text that people read. What does not fit ends in "...". */
void string_abbreviate(char *buffer, size_t size, const char *format, ...) printf_like(3, 4);
#define ABBREVIATE(array, ...) string_abbreviate(array, sizeof(array), __VA_ARGS__)

/* The number of the line that `place` is in. */
unsigned line_number(const char *text, const char *place);
/* Drops white space from both ends, in place. */
char *string_trim(char *string);
/* FNV-1a. It spreads names; it does not resist an attacker. Start with HASH_SEED. */
uint64_t string_hash(uint64_t hash, const char *string);
#define HASH_SEED UINT64_C(0xcbf29ce484222325)

/* The length of the UTF-8 character at `string`, or 0 if it is invalid or the terminator. */
size_t utf8_decode(const char *string, uint32_t *ret_code);
