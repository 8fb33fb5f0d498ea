/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What becomes of leases between their claim and gpu_release(). */

#include "gpu/registry/snapshot.h"

/* From now on the leases hold until the record's init is dead and its cgroup, if it has one, is empty. */
int gpu_bind(const struct gpu_context *context, const struct record *record, struct error *error);
/* An operator's release of one GPU. Without `force` it refuses while an owner may live. Returns how many. */
int gpu_revoke(struct gpu_snapshot *snapshot, unsigned gpu, bool force, struct error *error);
/* Restores missing leases, and drops dead waiters and the leases of dead owners. Counts the last. */
unsigned gpu_sweep(const struct gpu_context *context);
