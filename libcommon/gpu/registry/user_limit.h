/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* gpu_user_limit: how many GPUs one person may hold. A container that is nobody's has no limit. */

#include "gpu/registry/snapshot.h"

/* From best to worst. */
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
