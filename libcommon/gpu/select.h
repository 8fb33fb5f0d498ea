/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What a request may have of the GPUs, given their states, and which of those are best. */

#include "gpu/view.h"

/* How far a request reaches. Each includes those before it. */
enum reach {
	REACH_AVAILABLE,   /* what it may have now */
	REACH_STOPPING,    /* what is about to be released */
	REACH_HELD,        /* what others have or wait for */
	REACH_QUARANTINED, /* what may come back by itself */
	REACH_DISABLED,
};

/* The GPUs that could serve a request, in whatever state. Returns false if there are too few. */
bool gpu_candidates(const struct gpu_view *view, const struct gpu_request *request, struct gpu_set *ret);
enum reach gpu_reach_needed(const struct gpu_status *status, enum gpu_mode mode);
/* All that the request asks for, or nothing. */
bool gpu_select(const struct gpu_view *view, const struct gpu_request *request, enum reach reach,
                struct gpu_set *ret);
