/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The state of each GPU, and the reason for it. It changes nothing but the snapshot. */

#include "gpu/registry/snapshot.h"

/* Fills in `snapshot->status` as seen from that number in the queue: only earlier waiters come first. */
void gpu_status_update(struct gpu_snapshot *snapshot, uint64_t queue_number);

/* For a reader: a new snapshot with every status. It writes and locks nothing. */
int gpu_inspect(const struct gpu_context *context, enum gpu_depth depth, struct gpu_snapshot **ret,
                struct error *error);
