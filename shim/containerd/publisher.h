/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Sends events to containerd in order, one at a time, and each until it is acknowledged. From 1.7, a
 * containerd that restarts deletes a task that exited meanwhile, as it does under the stock shim.
 */

#include "api.h"
#include "proto/events.pb-c.h"

enum topic {
	TOPIC_CREATE,
	TOPIC_START,
	TOPIC_EXEC_ADDED,
	TOPIC_EXEC_STARTED,
	TOPIC_PAUSED,
	TOPIC_RESUMED,
	TOPIC_OOM,
	TOPIC_EXIT,
	TOPIC_DELETE,
};

/* Memory for a TaskEvent that must not be lost, taken while a request can still be refused. Use free(). */
struct queued_event *event_reserve(const char *container_id, const char *subject);

/*
 * Queues an event, in `*reserved` if that is given and not yet spent. Returns a ticket for
 * publisher_is_pending().
 */
uint64_t publish(enum topic topic, const void *event, struct queued_event **reserved);
bool publisher_is_pending(uint64_t ticket);
bool publisher_is_idle(void);
