/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The processes that have a GPU open, whoever they belong to. The scan misses a descriptor that is in flight
 * on a socket, or that only a thread with its own descriptor table has.
 */

#include "cgroup/cgroup.h"
#include "gpu/devices/inventory.h"
#include "sys/users.h"

#define HOLDERS_MAX 2048

struct holder {
	pid_t pid;
	struct gpu_set gpus;
	struct gpu_set works_on;    /* those for which the driver lists it; a monitor only has them open */
	struct gpu_set computes_on; /* those of them on which it runs compute work */
	bool ignored;               /* by `gpu_ignore_holder`, or as quietus's own */
	bool only_in_driver;        /* the driver lists it, although it has ended or cannot be seen */
	char comm[COMM_SIZE];
	char user[USER_NAME_SIZE]; /* "" if it has gone */
	struct cgroup_id cgroup;
};

/* Large, and written only as far as there are holders. */
struct holders {
	char failure[160]; /* why the list may be incomplete, or "" */
	bool kfd_listed;   /* AMD's driver has listed its compute processes */
	unsigned count;
	struct holder list[HOLDERS_MAX];
};

#define PIDS_MAX (4 * MIB) /* the kernel's PID_MAX_LIMIT */

/* Large, and written only where there are members. */
struct pid_set {
	uint8_t bits[PIDS_MAX / 8];
};

static inline void pid_set_add(struct pid_set *set, uint64_t pid)
{
	if (pid < PIDS_MAX)
		set->bits[pid / 8] |= (uint8_t)(1U << pid % 8);
}

static inline bool pid_set_has(const struct pid_set *set, uint64_t pid)
{
	return pid < PIDS_MAX && (set->bits[pid / 8] & 1U << pid % 8);
}

/* `ignored` is the setting, as in struct gpu_settings. Gives NULL if the list is full. */
struct holder *holders_add(struct holders *holders, pid_t pid, unsigned gpu, const char *ignored);

/* Whether the process is known to have exited. */
bool holder_has_ended(const struct holder *holder);

/*
 * Adds every process that has a node open or mapped, except those in `skipped`. The scan runs in a child with
 * a deadline, so `holders` must be in shared pages. Never call it under the registry's lock.
 */
void holders_scan(struct holders *holders, const struct inventory *inventory, const char *ignored,
                  const struct pid_set *skipped);
