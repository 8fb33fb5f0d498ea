/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * A child that copies bytes between two pipes, of which a container may keep one locked (sys/shared_pipe.h).
 * It ends a few seconds after the last byte, so a silent container has none.
 */

#include "base/util.h"

enum pump_end {
	PUMP_IDLE,
	PUMP_SOURCE_ENDED,
	PUMP_SINK_FAILED,
};

struct pump;

/* Both descriptors stay the caller's. With no sink the bytes are discarded. `ended` follows its end. */
struct pump *pump_start(int source, int sink, void (*ended)(void *owner, enum pump_end end), void *owner);
/* When it last passed something on, or 0. It can be asked until `ended` returns. */
uint64_t pump_moved_at_ms(const struct pump *pump);
/* Whether it may hold bytes that have left the source and not reached the sink. */
bool pump_is_busy(const struct pump *pump);

/* After either of these, `ended` is not called. */
void pump_cancel(struct pump *pump);
/* Takes both descriptors over, and closes them once it has passed on what is there and fits. */
void pump_finish(struct pump *pump);
bool pumps_are_finishing(void);
