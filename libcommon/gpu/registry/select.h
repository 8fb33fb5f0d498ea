/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which GPUs a request may have, given their states and gpu_user_limit, and which of those are best. */

#include "gpu/registry/snapshot.h"

/* How available a GPU is to one request, from best to worst. */
enum gpu_availability {
	AVAILABLE_NOW,
	AVAILABLE_SOON,          /* its owners are stopping */
	UNAVAILABLE_HELD,        /* others have it, or wait for it */
	UNAVAILABLE_BUSY,        /* only a process without a lease is in the way */
	UNAVAILABLE_QUARANTINED, /* it may come back by itself */
	UNAVAILABLE_DISABLED,
};

enum gpu_availability gpu_availability(const struct gpu_status *status, const struct gpu_request *request);
/* All that the request asks for, from GPUs no worse than `worst`, or nothing. */
bool gpu_select(const struct gpu_snapshot *snapshot, const struct gpu_request *request,
                enum gpu_availability worst, struct gpu_set *ret);

/* Under gpu_user_limit, from best to worst. A container without an owner has no limit. */
enum user_allowance {
	ALLOWED_NOW,
	ALLOWED_SOON,  /* once the person's runs that are stopping have gone */
	ALLOWED_LATER, /* once the person has given some back */
	ALLOWED_NEVER,
};

enum user_allowance user_allowance(const struct gpu_snapshot *snapshot, const struct person *person,
                                   const struct gpu_request *request);
void text_add_user_limit(struct text *text, const struct gpu_snapshot *snapshot, const struct person *person,
                         const struct gpu_request *request);
