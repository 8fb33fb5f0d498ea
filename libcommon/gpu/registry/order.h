/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The order in which waiters get GPUs, as a pure function of a snapshot.
 *
 * The person who holds the fewest GPUs comes first, and among equals the one who was served longest ago. Each
 * person's waiters keep their order. Once idle GPUs are kept for a waiter, it stays first until it is served.
 */

#include "gpu/registry/snapshot.h"

/* A job that is sure to have ended within this time may use GPUs that are kept for another. */
#define BACKFILL_LIMIT_MS (15 * MINUTE_MS)

/*
 * Sets each waiter's `turn`, and in the statuses `reserved` and `kept_for` as the waiter with that number
 * sees them. For 0 nothing is reserved, and for any other number all that is kept for somebody.
 */
void order_reserve(struct gpu_snapshot *snapshot, uint64_t number);
/* An estimate, from 1: it takes everybody's runs to be equally long. */
unsigned order_place(const struct gpu_snapshot *snapshot, const struct waiter *waiter);
