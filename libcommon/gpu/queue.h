/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The line for GPUs. A place in it is a file that its waiter keeps locked, so one that dies has left. */

#include "gpu/inventory.h"
#include "gpu/rules.h"
#include "store/store.h"

#define QUEUE_DIR "gpu-queue"

/* It names GPUs by id, because the inventory can change during a wait. */
struct gpu_request {
	int32_t count;          /* any so many; 0 for those in `ids` */
	enum gpu_vendor vendor; /* that a count is limited to, if any */
	enum gpu_mode mode;
	char ids[GPU_IDS_SIZE];
};

struct waiter {
	uint64_t number; /* the file's name; lower is earlier */
	char id[ID_SIZE], name[128];
	uint64_t since_ms;    /* wall clock */
	uint64_t deadline_ms; /* monotonic; a waiter that is stopped holds nobody up past it */
	struct waiter *next;
	struct gpu_request request;
};

struct ticket {
	uint64_t number;
	int dir, fd;
};

#define TICKET_NONE ((struct ticket){ .number = UINT64_MAX, .dir = -1, .fd = -1 })

/* Needs the registry's lock. */
int queue_join(const struct store *store, const struct waiter *waiter, struct ticket *ret);
void queue_leave(struct ticket *ticket);

/* The living waiters in order, as a list in the arena. With the lock, `tidy` removes the dead ones' files. */
int queue_load(const struct store *store, struct arena *arena, bool tidy, struct waiter **ret);
int waiter_parse(char *data, struct waiter *waiter);
