/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The state of each GPU, and the reason for it. It changes nothing but the view. */

#include "gpu/view.h"

/* Fills in `view->status` as the holder of a ticket sees it: only earlier waiters come first. */
void gpu_judge(struct gpu_view *view, uint64_t ticket);
