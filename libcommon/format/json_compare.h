/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Comparing and merging trees as Go programs mean them: a missing value is the same as "", 0, false or []. */

#include "format/json.h"

bool json_is_empty(const struct json *value);
/* The first value of either tree that the other lacks, or NULL. */
const struct json *json_difference(const struct json *a, const struct json *b);
/* Objects are merged key by key. Arrays are shared with `from`. */
void json_merge(struct json *to, const struct json *from);
