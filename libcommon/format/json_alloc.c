/* SPDX-License-Identifier: Apache-2.0 */
#include "format/json_alloc.h"

/* Precedes each block, since realloc() is not told the old size. */
union block {
	size_t size;
	max_align_t alignment;
};

static void *allocate(void *context, size_t size)
{
	struct json_allocator *allocator = context;
	union block *block = arena_alloc(allocator->arena, sizeof(*block) + size);

	if (!block)
		longjmp(allocator->exhausted, 1);
	block->size = size;
	return block + 1;
}

static void *reallocate(void *context, void *old, size_t size)
{
	void *larger = allocate(context, size);

	if (old)
		memcpy(larger, old, MIN(size, ((union block *)old - 1)->size));
	return larger;
}

static void release(void *context, void *block)
{
	/* The arena frees everything at once. */
}

void json_allocator_init(struct json_allocator *allocator, struct arena *arena)
{
	allocator->functions = (yajl_alloc_funcs){ allocate, reallocate, release, allocator };
	allocator->arena = arena;
}
