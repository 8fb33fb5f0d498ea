/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What each `mode` lets quietus do. Nothing else compares modes. */

#include "model/record.h"

/* It applies its policies: it refuses containers, acts on an OOM, and ends what init leaves behind. */
static inline bool mode_enforces(const struct run_settings *settings)
{
	return settings->mode == MODE_ENFORCE;
}

/* The host asked for no interference at all, not even with a GPU that is given twice. */
static inline bool mode_observes(const struct run_settings *settings)
{
	return settings->mode == MODE_OBSERVE;
}

/* Whether it may finish the container's end, given who began that. */
static inline bool mode_allows_kill(const struct record *record)
{
	if (mode_observes(&record->settings))
		return record->initiator == INITIATOR_OPERATOR;
	return mode_enforces(&record->settings) || record->initiator != INITIATOR_NONE;
}

/* With a broken config file, a policy may not be the one that was meant. */
static inline void mode_degrade(struct run_settings *settings)
{
	if (mode_enforces(settings))
		settings->mode = MODE_DEGRADED;
}

static inline bool mode_is_degraded(const struct run_settings *settings)
{
	return settings->mode == MODE_DEGRADED;
}
