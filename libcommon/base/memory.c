/* SPDX-License-Identifier: Apache-2.0 */
#include "base/memory.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#define CHUNK_SIZE (256 * KIB)
#define STACK_TRIM_SIZE (256 * KIB)

struct arena_chunk {
	struct arena_chunk *next;
	size_t size, used;
	alignas(max_align_t) char bytes[];
};

static void *map(size_t size, int sharing)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

void *pages_new(size_t size)
{
	return map(size, MAP_PRIVATE);
}

void *pages_new_shared(size_t size)
{
	return map(size, MAP_SHARED);
}

void pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, size);
}

void memory_assign(void *to, const void *from, size_t size)
{
	static const char zeros[256];

	for (size_t done = 0; done < size; done += sizeof(zeros)) {
		const char *block = from ? (const char *)from + done : zeros;
		size_t length = MIN(size - done, sizeof(zeros));

		if (memcmp((char *)to + done, block, length) != 0)
			memcpy((char *)to + done, block, length);
	}
}

__attribute__((noinline)) void memory_trim(void)
{
	char *frame = __builtin_frame_address(0);
	/* The margin is for the frames of this function and of madvise(). */
	char *end = frame - 512 - (uintptr_t)(frame - 512) % (uintptr_t)getpagesize();

	malloc_trim(0);
	/* The range may reach below the stack's mapping, into the gap that the kernel keeps there. */
	madvise(end - STACK_TRIM_SIZE, STACK_TRIM_SIZE, MADV_DONTNEED);
}

static struct arena_chunk *arena_grow(struct arena *arena, size_t needed)
{
	size_t size = MAX(needed, CHUNK_SIZE - sizeof(struct arena_chunk));
	struct arena_chunk *chunk = pages_new(sizeof(*chunk) + size);

	if (!chunk)
		return NULL;
	chunk->size = size;
	chunk->next = arena->chunks;
	return arena->chunks = chunk;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	struct arena_chunk *chunk = arena->chunks;
	size_t rounded = roundup(size, alignof(max_align_t));

	if (rounded < size || rounded > arena->limit - arena->used)
		chunk = NULL;
	else if (!chunk || chunk->size - chunk->used < rounded)
		chunk = arena_grow(arena, rounded);
	if (!chunk) {
		arena->exhausted = true;
		return NULL;
	}
	arena->used += rounded;
	chunk->used += rounded;
	return chunk->bytes + chunk->used - rounded;
}

char *arena_copy(struct arena *arena, const char *bytes, size_t length)
{
	char *copy = arena_alloc(arena, length + 1);

	return copy ? memcpy(copy, bytes, length) : NULL;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	char *string;
	int length;

	va_start(arguments, format);
	length = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	string = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
	if (!string)
		return NULL;
	va_start(arguments, format);
	vsnprintf(string, (size_t)length + 1, format, arguments);
	va_end(arguments);
	return string;
}

void arena_done(struct arena *arena)
{
	while (arena->chunks) {
		struct arena_chunk *chunk = arena->chunks;

		arena->chunks = chunk->next;
		pages_free(chunk, sizeof(*chunk) + chunk->size);
	}
	*arena = (struct arena){ .limit = arena->limit };
}
