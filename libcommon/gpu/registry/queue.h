/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Requests for GPUs, and the queue in which they wait. An entry is a file that counts while it is locked. */

#include "gpu/devices/inventory.h"
#include "gpu/registry/settings.h"
#include "run/record_format.h"

/* It names GPUs by id, because the inventory can change during a wait. */
struct gpu_request {
	int32_t count;          /* any this many; 0 for those in `ids` */
	enum gpu_vendor vendor; /* that a count is limited to, if any */
	enum gpu_mode mode;
	bool for_job;
	char ids[GPU_IDS_SIZE];
};

/* A container that names a busy GPU gets it, as it would without quietus. */
static inline bool gpu_request_avoids_busy(const struct gpu_request *request)
{
	return request->for_job || request->count > 0;
}

/* For a `gpus` value. On bad syntax it returns what was expected; else NULL. */
const char *gpu_request_check(const char *gpus);
/* Sets the count or the ids from a valid value: a count, "all" or "device=NAME,...". */
int gpu_request_parse(struct gpu_request *request, const char *gpus, const struct inventory *inventory,
                      struct error *error);
void gpu_request_set(struct gpu_request *request, const struct inventory *inventory,
                     const struct gpu_set *gpus);
/* The GPUs that could serve it, in whatever state. Returns false if there are too few. */
bool gpu_candidates(const struct gpu_request *request, const struct inventory *inventory,
                    struct gpu_set *ret);

#define QUEUE_DIR "gpu-queue"

struct waiter {
	uint64_t number; /* the file's name; lower is earlier */
	char id[ID_SIZE], name[NAME_SIZE];
	uint64_t since_ms;    /* wall clock */
	uint64_t deadline_ms; /* monotonic; after it the entry is ignored */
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
/* An entry that is not renewed, as when its waiter is stopped, is ignored. Gives -ECANCELED after
 * queue_cancel(). */
int queue_renew(const struct queue_entry *entry);
/* Cancels a wait, without the registry's lock. Returns the entry, open, or -ENOENT if the waiter has left. */
int queue_cancel(const struct store *store, const struct waiter *waiter);

/* The living waiters in order, as a list in the arena. With the lock, `tidy` removes the dead ones' files. */
int queue_load(const struct store *store, struct arena *arena, bool tidy, struct waiter **ret);
int waiter_parse(char *data, struct waiter *waiter);
