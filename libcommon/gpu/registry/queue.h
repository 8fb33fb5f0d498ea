/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Requests for GPUs, and the queue in which they wait. An entry is a file that counts while it is locked.
 *
 * No cost may grow much with the queue. So an entry's name says enough to pass over it unopened, and a waiter
 * sleeps on a FIFO until somebody finds that it is its turn. Nothing here needs the registry's lock.
 */

#include "gpu/devices/holders.h"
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

/* As the waiter last saw it. The numbers are stored. */
enum waiter_state {
	WAITER_WAITING,   /* for other runs to end */
	WAITER_NEW,       /* it may not have to wait at all */
	WAITER_BLOCKED,   /* by gpu_user_limit, or by a GPU that is out of service or busy */
	WAITER_SUSPENDED, /* stopped or frozen: it keeps its place, but no GPU */
};

enum waiter_turn {
	TURN_LATER,
	TURN_KEEPING, /* idle GPUs are kept for it, until other people's have fallen free too */
	TURN_NOW,
};

#define WAITER_PIDS 4

struct waiter {
	/* In the file's name. */
	uint64_t number; /* lower is earlier */
	enum waiter_state state;
	uint64_t keeping_since_ms; /* wall clock; when it first had TURN_KEEPING, or 0 */
	pid_t pids[WAITER_PIDS];   /* the processes that do nothing but wait, or 0 */

	/* In the file. */
	char id[ID_SIZE], name[NAME_SIZE], command[JOB_COMMAND_SIZE];
	uint64_t since_ms;    /* wall clock */
	uint64_t deadline_ms; /* monotonic; after it the entry is ignored */
	uint64_t run_ms;      /* the longest that it will hold the GPUs, or 0 if that is unknown */
	enum integration_kind integration;
	struct person person;

	/* Worked out by a reader. */
	struct waiter *next;
	uint64_t served_ms; /* wall clock; when its person was last granted GPUs, or 0 */
	unsigned followers; /* later waiters like it that were not loaded */
	enum waiter_turn turn;

	struct gpu_request request;
};

/* The number of a request that is not in the queue. */
#define QUEUE_LAST (UINT64_MAX - 1)
#define QUEUE_NAME_SIZE 128

struct queue_entry {
	int dir, wake_dir, fd;
	int wake_fd;  /* readable when the waiter should look again */
	int ahead_fd; /* gives POLLERR when the waiter that it follows has left; negative if there is none */
	char name[QUEUE_NAME_SIZE];
};

#define QUEUE_ENTRY_NONE                                                                                     \
	((struct queue_entry){ .dir = -1, .wake_dir = -1, .fd = -1, .wake_fd = -1, .ahead_fd = -1 })

/* Gives the waiter its number. */
int queue_join(const struct store *store, struct waiter *waiter, struct queue_entry *ret);
/* Stores the waiter's state and keeping_since_ms. */
void queue_update(struct queue_entry *entry, const struct waiter *waiter);
/*
 * Opens `ahead_fd` anew, for the nearest earlier waiter of the same person with the same request. Only the
 * first of those has to poll.
 */
void queue_follow(struct queue_entry *entry);
void queue_leave(struct queue_entry *entry);
/*
 * Empties `wake_fd`, and returns the turn that others have seen for the waiter, or -ECANCELED after
 * queue_cancel(). A waiter that does not do so soon after it was woken counts as suspended.
 */
int queue_acknowledge(const struct queue_entry *entry);

/* Tells a waiter of its `turn`. */
void queue_wake(const struct store *store, const struct waiter *waiter);
/* After GPUs have fallen free: wakes one waiter, which wakes those whose turn it is. It never blocks. */
void queue_wake_one(const struct store *store);
/*
 * Cancels a wait. Returns the entry, open, or -ENOENT if the waiter has left. If that is `by_administrator`,
 * queue_acknowledge() gives the waiter -EPERM instead.
 */
int queue_cancel(const struct store *store, const struct waiter *waiter, bool by_administrator);

/* The living waiters by number, as a list in the arena. `tidy` removes the dead ones' files. */
int queue_load(const struct store *store, struct arena *arena, bool tidy, struct waiter **ret);
/*
 * The same, but only the first `depth` of each person's waiters with one request, and none that is suspended.
 * `own`, if any, is linked in. Returns the length of the whole queue.
 */
int queue_load_front(const struct store *store, struct arena *arena, unsigned depth, struct waiter *own,
                     struct waiter **ret);
int waiter_parse(char *data, struct waiter *waiter);

/* Whether somebody waits for the holder of one of these GPUs to end. The ids have commas between them. */
bool queue_wants_gpus(const struct store *store, const char *ids);
void queue_add_pids(const struct store *store, struct pid_set *pids);
/* For the `served_ms` of that person's waiters. */
void queue_note_grant(const struct store *store, const struct person *person);
