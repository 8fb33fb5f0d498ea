/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* All that is known about the GPUs at one moment. `quietus gpu list`, the metrics and every claim read it. */

#include "gpu/devices/nvml.h"
#include "gpu/registry/lease.h"
#include "gpu/registry/out_of_service.h"
#include "gpu/registry/queue.h"

#define REGISTRY_LOCK_LIMIT_MS (10 * SECOND_MS)

struct gpu_context {
	const struct store *store;
	const struct gpu_settings *settings;
	const struct launcher *nvml; /* not open where NVML is not installed */
	const struct launcher *users;
	const char *refusal; /* if set, why any request for a GPU must be refused */
};

static inline int gpu_refuse_all(const char *refusal, struct error *error)
{
	return fail(error, -EPERM, "GPU requests are refused: %s", refusal);
}

/* Each includes those before it, and is slower. */
enum gpu_depth {
	GPU_DEPTH_NONE,
	GPU_DEPTH_INVENTORY,
	GPU_DEPTH_NVML,
	GPU_DEPTH_HOLDERS,
};

#define GPU_STATE_NAMES "free|held|quarantined|disabled"
enum gpu_state {
	GPU_FREE,
	GPU_HELD,
	GPU_QUARANTINED,
	GPU_DISABLED,
	GPU_STATES
};

/* How strong the signs are that something other than an owner uses a GPU. */
enum gpu_doubt {
	DOUBT_NONE,
	DOUBT_UNEXAMINED, /* the scan or NVML failed */
	DOUBT_OPEN,       /* a foreign process has it open, as a monitor does */
	DOUBT_MEMORY,     /* memory is in use that no process explains */
	DOUBT_JOB,        /* the driver counts a foreign process on it */
};

struct gpu_status {
	enum gpu_state state;
	unsigned owners, foreign_holders;
	enum gpu_doubt doubt;
	bool shareable;  /* held, and a `shared` request may join */
	bool stopping;   /* held only by containers that are stopping */
	bool busy;       /* a foreign process computes on it, or has it open where no driver can say */
	bool avoided;    /* it is busy, and gpu_foreign_holders is `avoid` */
	bool unexamined; /* the scan or NVML failed */
	bool reserved;   /* a waiter comes first */
	const struct waiter *kept_for;
	uint64_t since_ms; /* wall clock; 0 if unknown */
	char reason[1024]; /* untrusted text; "" for a GPU that is simply free */

	/* What the reason is made of. */
	const struct lease *described; /* the lease on this very GPU that it begins with, or NULL */
	char warnings[400];            /* why something other than an owner may be using the GPU, or "" */
};

struct gpu_snapshot {
	const struct gpu_context *context;
	int dir; /* of the leases; its flock() is the registry's lock */
	/* Set by a claim, which needs only the front of the queue. It is among the `waiters`. */
	struct waiter *claimant;

	/* Slow to read, so read without the lock. */
	uint64_t examined_ms;
	enum gpu_depth depth;
	struct holders *holders;
	struct gpu_health health[GPUS_MAX];

	/* In the arena. */
	struct arena arena;
	struct lease *leases;  /* those that hold, oldest first */
	struct lease *expired; /* those whose owners were found gone */
	struct waiter *waiters;
	struct disabled_mark *marks;

	unsigned queue_length; /* for a claim */
	bool all_refused;      /* by `gpu_leak_action` */
	struct gpu_status status[GPUS_MAX];
	struct inventory inventory;
};

int gpu_snapshot_new(const struct gpu_context *context, enum gpu_depth depth, struct gpu_snapshot **ret,
                     struct error *error);
void gpu_snapshot_free(struct gpu_snapshot **snapshot);
#define cleanup_gpu_snapshot __attribute__((cleanup(gpu_snapshot_free)))
/* Looks at the devices again, or more deeply. Do not hold the lock. */
int gpu_snapshot_examine(struct gpu_snapshot *snapshot, enum gpu_depth depth, struct error *error);

/* Reads the registry. It locks nothing, and only a claim removes dead waiters' files. */
int gpu_snapshot_read(struct gpu_snapshot *snapshot, struct error *error);
/*
 * Reads it and takes its lock, having first done all that can block. Then it removes what has expired and
 * restores what is missing. A failure leaves it unlocked.
 */
int gpu_snapshot_lock(struct gpu_snapshot *snapshot, uint64_t limit_ms, struct error *error);
void gpu_snapshot_unlock(struct gpu_snapshot *snapshot);

/* Whether a lease is on this GPU or on one that overlaps it. */
bool gpu_snapshot_overlap(const struct gpu_snapshot *snapshot, unsigned a, unsigned b);
/* Whether a holder has this GPU open, is not ignored, and belongs to none of its owners. */
bool gpu_snapshot_is_foreign(const struct gpu_snapshot *snapshot, const struct holder *holder, unsigned gpu);
