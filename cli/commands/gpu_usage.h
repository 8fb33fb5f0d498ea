/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "store/store.h"

/* Prints each person's GPU time within the last `span_ms`. Returns the exit status. */
int gpu_usage_print(const struct store *store, uint64_t span_ms, bool json);
