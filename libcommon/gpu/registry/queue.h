/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The queue for GPUs. An entry is a file that its waiter keeps locked, so one that dies has left. */

#include "gpu/registry/request.h"
#include "store/record.h"

#define QUEUE_DIR "gpu-queue"

struct waiter {
	uint64_t number; /* the file's name; lower is earlier */
	char id[ID_SIZE], name[NAME_SIZE];
	uint64_t since_ms;    /* wall clock */
	uint64_t deadline_ms; /* monotonic; a waiter that is stopped holds nobody up past it */
	bool renews;          /* nor does one that has not called queue_renew() lately */
	enum integration_kind integration;
	struct person person;
	struct waiter *next;
	struct gpu_request request;
};

struct queue_entry {
	uint64_t number;
	int dir, fd;
};

#define QUEUE_ENTRY_NONE ((struct queue_entry){ .number = UINT64_MAX, .dir = -1, .fd = -1 })

/* Needs the registry's lock. */
int queue_join(const struct store *store, const struct waiter *waiter, struct queue_entry *ret);
void queue_leave(struct queue_entry *entry);
/* Shows that the waiter is awake. Gives -ECANCELED after queue_cancel(). */
int queue_renew(const struct queue_entry *entry);
/* Has a waiter give up, and takes no lock. Returns the entry, open, or -ENOENT if the waiter has left. */
int queue_cancel(const struct store *store, const struct waiter *waiter);

/* The living waiters in order, as a list in the arena. With the lock, `tidy` removes the dead ones' files. */
int queue_load(const struct store *store, struct arena *arena, bool tidy, struct waiter **ret);
int waiter_parse(char *data, struct waiter *waiter);
