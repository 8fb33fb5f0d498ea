/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Numbers, durations, ids and the "key value" lines of kernel files. */

#include "base/util.h"

#define ID_SIZE 256 /* runtimes name a directory after the id */

/* Decimal digits and nothing else. */
int parse_u64(const char *string, uint64_t *ret);
/* Reads the digits at *cursor and moves past them. */
int parse_digits(const char **cursor, unsigned base, uint64_t *ret);
/* The same after any blanks, for the kernel's files. Gives 0 if there are none. */
uint64_t next_number(const char **cursor, unsigned base);
/* "250ms", "1.5s", "10m", "1h30m", "2d". A bare number is seconds. */
int parse_duration(const char *string, uint64_t *ret_ms);
/* "64m", "64Mi", "64 MB", "1.5GiB": all in powers of 1024, as Docker has it. A bare number is bytes. */
int parse_size(const char *string, uint64_t *ret_bytes);
/* "10%", "2.5 %" */
int parse_percentage(const char *string, uint64_t *ret_per_million);
/* true, yes, on, 1 and their opposites, in any letter case. */
int parse_bool(const char *string, bool *ret);
/* "9", "KILL", "SIGKILL", "SIGRTMIN+3". Returns the number. */
int parse_signal(const char *string);
/* The index of `word` in a list such as "kill|stop|report", in any letter case. */
int parse_choice(const char *choices, const char *word);
/* The reverse: copies out word number `index`, or "" if there is none. */
const char *choice_name(const char *choices, unsigned index, char name[static 32]);
#define CHOICE_NAME(choices, index) choice_name(choices, index, (char[32]){ 0 })

/* The characters that runc allows, which also makes an id safe as a file name. */
bool id_is_valid(const char *id);
#define ID_RULE "an id has up to 255 letters, digits and \"_+-.\", and is not \".\" or \"..\""

/* The rest of the line that starts with `key` and then a colon or a blank, or NULL. */
const char *keyed_find(const char *lines, const char *key);
int keyed_u64(const char *lines, const char *key, uint64_t *ret);
int keyed_string(const char *lines, const char *key, char *buffer, size_t size);

/* Copies the next non-empty word out of *cursor. A word that does not fit is cut off. */
bool next_word(const char **cursor, const char *separators, char *buffer, size_t size);
bool has_word(const char *list, const char *separators, const char *word);

/* How many single-letter edits lie between two short words. */
unsigned edit_distance(const char *a, const char *b);
