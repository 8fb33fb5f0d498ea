/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What stands between a request and its GPUs, in words, for a refusal or a waiter. */

#include "gpu/registry/snapshot.h"

/* "GPU X is held: ...", for each of these that the request cannot have now. */
void text_add_obstacles(struct text *text, const struct gpu_snapshot *snapshot,
                        const struct gpu_request *request, const struct gpu_set *gpus);
/* All of it. Returns -ENODEV if the host lacks what is asked for, and else -EBUSY. */
int text_add_refusal(struct text *text, const struct gpu_snapshot *snapshot,
                     const struct gpu_request *request, const struct person *person);
/* "waiting at place 2 in the queue: ...", for the waiter with that number. */
void text_add_wait(struct text *text, const struct gpu_snapshot *snapshot, uint64_t number,
                   const struct gpu_request *request, const struct person *person);
