/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Sets of GPUs, by their places in one inventory. */

#include "base/util.h"

#define GPUS_MAX 256

struct gpu_set {
	uint64_t words[GPUS_MAX / 64];
};

static inline void gpu_set_add(struct gpu_set *set, unsigned gpu)
{
	set->words[gpu / 64] |= UINT64_C(1) << gpu % 64;
}

static inline void gpu_set_remove(struct gpu_set *set, unsigned gpu)
{
	set->words[gpu / 64] &= ~(UINT64_C(1) << gpu % 64);
}

static inline bool gpu_set_has(const struct gpu_set *set, unsigned gpu)
{
	return set->words[gpu / 64] >> gpu % 64 & 1;
}

static inline unsigned gpu_set_count(const struct gpu_set *set)
{
	unsigned count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		count += (unsigned)__builtin_popcountll(set->words[i]);
	return count;
}

/* The first member from `gpu` on, or GPUS_MAX. */
static inline unsigned gpu_set_next(const struct gpu_set *set, unsigned gpu)
{
	while (gpu < GPUS_MAX && !gpu_set_has(set, gpu))
		gpu++;
	return gpu;
}

#define gpu_set_foreach(gpu, set)                                                                            \
	for (unsigned(gpu) = gpu_set_next(set, 0); (gpu) < GPUS_MAX; (gpu) = gpu_set_next(set, (gpu) + 1))
