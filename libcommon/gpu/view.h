/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Everything that is known about the GPUs at one moment. `quietus gpu list`, the metrics and every claim
 * read the same verdicts from it.
 *
 * To show the GPUs, call gpu_view_inspect() and then read `inventory.gpus[i]`, `status[i]`, the `leases`
 * whose gpu_view_lease_touches(), and the `holders->list` entries that have `i` in their `gpus`.
 */

#include "gpu/disabled.h"
#include "gpu/gpu.h"
#include "gpu/lease.h"
#include "gpu/nvml.h"
#include "gpu/queue.h"

#define REGISTRY_LOCK_LIMIT_MS (10 * SECOND_MS)

struct gpu_status {
	enum gpu_state state;
	unsigned owners;
	bool shareable;    /* held, and a `shared` request may join */
	bool stopping;     /* held only by containers that are on their way out */
	bool doubtful;     /* something other than an owner may be using it */
	bool promised;     /* a waiter comes first */
	uint64_t since_ms; /* wall clock; 0 if unknown */
	char reason[640];  /* untrusted text; "" for a GPU that is simply free */
};

struct gpu_view {
	const struct gpu_site *site;
	int dir; /* of the leases; its flock() is the registry's lock */

	/* Slow to learn, so learnt without the lock. */
	uint64_t examined_ms;
	bool scanned;
	struct holders *holders;
	struct nvml_opinion opinions[GPUS_MAX];

	/* In the arena. */
	struct arena arena, marks_arena;
	struct lease *leases;  /* those that hold, oldest first */
	struct lease *expired; /* those whose owners were found gone */
	struct waiter *waiters;
	struct disabled_mark *marks;

	bool all_refused; /* by `gpu_leak_action` */
	struct gpu_status status[GPUS_MAX];
	struct inventory inventory;
};

/* The whole picture. It writes and locks nothing. Without `scan`, holders are looked for only if they decide
 * a state. */
int gpu_view_inspect(const struct gpu_site *site, bool scan, struct gpu_view **ret, struct error *error);
void gpu_view_free(struct gpu_view **view);
#define cleanup_gpu_view __attribute__((cleanup(gpu_view_free)))

/* Whether a lease is on this GPU or on one that overlaps it. */
bool gpu_view_lease_touches(const struct gpu_view *view, const struct lease *lease, unsigned gpu);
/* Whether a holder has this GPU open, is not ignored, and belongs to none of its owners. */
bool gpu_view_is_foreign(const struct gpu_view *view, const struct holder *holder, unsigned gpu);

/* The steps of gpu_view_inspect(), for those who change the registry. */
int gpu_view_new(const struct gpu_site *site, struct gpu_view **ret, struct error *error);
int gpu_view_load_marks(struct gpu_view *view, struct error *error);
int gpu_view_load_inventory(struct gpu_view *view, struct error *error);
/* Asks NVML and scans for holders; a later call reloads the inventory too. Do not hold the lock. */
int gpu_view_examine(struct gpu_view *view, bool scan, struct error *error);
/*
 * Takes the lock, reads the registry, removes what has expired and restores what is missing. All that can
 * block is done before the lock is taken. A failure leaves it unlocked.
 */
int gpu_view_lock(struct gpu_view *view, struct error *error);
void gpu_view_unlock(struct gpu_view *view);
/* Reconciles the owners that have ended or are ending. Do not hold the lock. */
void gpu_view_reconcile(const struct gpu_view *view, bool only_expired);
