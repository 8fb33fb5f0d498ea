/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What the fuzz targets share. Each runs under libFuzzer (run) or replays its corpus (replay.c). */

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Like assert(), whatever NDEBUG says. */
#define require(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))

_Noreturn static inline void broken(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

/* A terminated copy with no room to spare, so that ASan sees a read past its end. */
static inline char *terminated(struct arena *arena, const void *data, size_t size)
{
	char *copy = arena_copy(arena, data, size);

	require(copy);
	return copy;
}

/* Valid UTF-8 that cannot break a line or steer a terminal. */
static inline bool is_printable(const char *string)
{
	uint32_t code = 0;

	for (size_t length; *string; string += length)
		if ((length = utf8_decode(string, &code)) == 0 || code < ' ' || (code >= 0x7f && code < 0xa0))
			return false;
	return true;
}

#define is_terminated(array) (memchr(array, '\0', sizeof(array)) != NULL)
