/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* cmocka, with the headers that it needs before it. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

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
