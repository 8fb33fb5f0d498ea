/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* yajl crashes if its allocator returns NULL, so this one jumps out of yajl instead. */

#include <setjmp.h>
#include <yajl/yajl_common.h>

#include "base/memory.h"

struct json_allocator {
	yajl_alloc_funcs functions;
	struct arena *arena;
	jmp_buf exhausted;
};

/* Call setjmp(allocator->exhausted) before yajl runs. All that yajl holds is in the arena, so none leaks. */
void json_allocator_init(struct json_allocator *allocator, struct arena *arena);
