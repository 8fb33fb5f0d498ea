/* SPDX-License-Identifier: Apache-2.0 */
/* ASan cannot see an overrun inside an arena's pages, so here each allocation is a block of the heap. */
#include <stdalign.h>

#include "base/memory.h"

struct block {
	struct block *next;
	const struct arena *arena;
	alignas(max_align_t) char bytes[];
};

static struct block *blocks;

typeof(arena_alloc) __wrap_arena_alloc;
typeof(arena_copy) __wrap_arena_copy;
typeof(arena_done) __wrap_arena_done, __real_arena_done;

void *__wrap_arena_alloc(struct arena *arena, size_t size)
{
	struct block *block = size > arena->limit - arena->used ? NULL : calloc(1, sizeof(*block) + size);

	if (!block) {
		arena->exhausted = true;
		return NULL;
	}
	arena->used += size;
	block->arena = arena;
	block->next = blocks;
	blocks = block;
	return block->bytes;
}

char *__wrap_arena_copy(struct arena *arena, const char *bytes, size_t length)
{
	char *copy = __wrap_arena_alloc(arena, length + 1);

	return copy ? memcpy(copy, bytes, length) : NULL;
}

void __wrap_arena_done(struct arena *arena)
{
	for (struct block **link = &blocks, *block; (block = *link);)
		if (block->arena == arena) {
			*link = block->next;
			free(block);
		} else {
			link = &block->next;
		}
	__real_arena_done(arena);
}
