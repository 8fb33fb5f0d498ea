/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Changes to the registry: a claim, with its wait, and what becomes of its leases afterwards. */

#include "gpu/view.h"

struct gpu_claim {
	const struct gpu_request *request;
	const struct record *record;
	pid_t creator;
	pid_t caller; /* a wait ends with this process too; 0 for none */
	uint64_t wait_ms;
	enum gpu_conflict conflict;
};

/* Leases all that is asked for, or nothing. `ret` indexes the inventory as the claim leaves it. */
int gpu_claim(struct gpu_view *view, const struct gpu_claim *claim, struct gpu_set *ret, struct error *error);

/* An operator's release of one GPU. Without `force` it refuses while an owner may live. Returns how many. */
int gpu_revoke(struct gpu_view *view, unsigned gpu, bool force, struct error *error);
