/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* cmocka, with the headers that it needs before it. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#undef fail /* libcommon has its own */

#define assert_contains(string, part)                                                                        \
	do {                                                                                                 \
		if (!strstr(string, part))                                                                   \
			assert_string_equal(string, part);                                                   \
	} while (0)

/* xorshift64: the same sequence for a seed on every machine. */
static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	*seed ^= *seed << 13;
	*seed ^= *seed >> 7;
	*seed ^= *seed << 17;
	return *seed % bound;
}

/* A descriptor from which the text can be read. */
static inline int file_with(const char *text)
{
	int fd = memfd_create("text", 0);

	assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
	return fd;
}
