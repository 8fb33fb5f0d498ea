/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What a claim asks for. It names GPUs by id, because the inventory can change during a wait. */

#include "gpu/devices/inventory.h"
#include "gpu/registry/settings.h"

struct gpu_request {
	int32_t count;          /* any so many; 0 for those in `ids` */
	enum gpu_vendor vendor; /* that a count is limited to, if any */
	enum gpu_mode mode;
	bool for_job;
	char ids[GPU_IDS_SIZE];
};

/* A container that names a busy GPU gets it, as it would without quietus. */
static inline bool gpu_request_avoids_busy(const struct gpu_request *request)
{
	return request->for_job || request->count > 0;
}

/* For a `gpus` value. On bad syntax it returns what was expected; else NULL. */
const char *gpu_request_check(const char *gpus);
/* Sets the count or the ids from a valid value: a count, "all" or "device=NAME,...". */
int gpu_request_parse(struct gpu_request *request, const char *gpus, const struct inventory *inventory,
                      struct error *error);
void gpu_request_set(struct gpu_request *request, const struct inventory *inventory,
                     const struct gpu_set *gpus);
/* The GPUs that could serve it, in whatever state. Returns false if there are too few. */
bool gpu_candidates(const struct gpu_request *request, const struct inventory *inventory,
                    struct gpu_set *ret);
