/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Memory from mmap(), and arenas on top of it. Pages cost nothing until they are written, and return to the
 * kernel when freed, which keeps a long-lived watcher small. Only ttrpc/ calls malloc().
 */

#include "base/util.h"

/* Zeroed pages, or NULL. A shared block stays shared with children forked later. */
void *pages_new(size_t size);
void *pages_new_shared(size_t size);
void pages_free(void *pages, size_t size);

/*
 * As memcpy(), or memset() to zero if `from` is NULL. It skips equal blocks, so unused pages stay clean: a
 * copy of an empty record takes 8 KiB in place of 28.
 */
void memory_assign(void *to, const void *from, size_t size);

/* Gives back the stack below the caller and the free heap, after a burst of work: a quarter of a watcher. */
void memory_trim(void);

/* Many allocations that are freed together. Start with { .limit = bytes }. */
struct arena {
	struct arena_chunk *chunks;
	size_t limit, used;
	bool exhausted; /* an allocation has failed */
};

/* Zeroed and aligned for any type, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);
char *arena_copy(struct arena *arena, const char *bytes, size_t length);
char *arena_format(struct arena *arena, const char *format, ...) printf_like(2, 3);
/* Frees everything. The arena can be used again. */
void arena_done(struct arena *arena);
#define cleanup_arena __attribute__((cleanup(arena_done)))
