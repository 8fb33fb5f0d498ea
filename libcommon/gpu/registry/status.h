/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The state of each GPU and the reason for it, and the messages of a refusal or a wait. It does no writes. */

#include "gpu/registry/snapshot.h"

/* Fills in `snapshot->status` as the waiter with that number sees it; see order_reserve(). */
void gpu_status_update(struct gpu_snapshot *snapshot, uint64_t queue_number);

/* For a reader: a new snapshot with every status. It writes and locks nothing. */
int gpu_inspect(const struct gpu_context *context, enum gpu_depth depth, struct gpu_snapshot **ret,
                struct error *error);

/* The reason, for an empty text that is shown beside this owner (or NULL) and need not name it again. */
void text_add_gpu_note(struct text *text, const struct gpu_status *status, const struct lease *owner);
/* "GPU X is held: ...", for each of these that the request cannot have now. */
void text_add_obstacles(struct text *text, const struct gpu_snapshot *snapshot,
                        const struct gpu_request *request, const struct gpu_set *gpus);
/* Why the request is refused. Returns -ENODEV if the host lacks what is asked for, and else -EBUSY. */
int text_add_refusal(struct text *text, const struct gpu_snapshot *snapshot,
                     const struct gpu_request *request, const struct person *person);
/* "waiting at place 2 in the queue: ...", for the waiter with that number. */
void text_add_wait(struct text *text, const struct gpu_snapshot *snapshot, uint64_t number,
                   const struct gpu_request *request, const struct person *person);
