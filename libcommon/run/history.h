/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Adds finished runs to the history, and trims it. What the disk cannot take is kept under /run. */

#include "run/record_format.h"

/* It can block on the disk. */
int history_add(struct store *store, const struct record *record);
/* Checks now whether the disk answers, so that children inherit the result. */
void history_probe(const struct store *store);
/*
 * Removes all but the newest `limit` runs of containers, and as many jobs. They count apart, so that no
 * number of jobs costs a container its record. It needs memory for four times that many stamps.
 */
void history_trim(const struct store *store, uint64_t limit);
