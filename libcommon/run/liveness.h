/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Whether a run still has processes, and which run owns a cgroup. */

#include "run/record_format.h"
#include "run/store.h"

/*
 * An engine may put a new container in a cgroup that an old one left empty, with the same path and inode, so
 * the owner is stored. Gives -ENOENT if the cgroup has none.
 */
int cgroup_owner_get(const struct store *store, const struct cgroup_id *cgroup, struct run *ret);
int cgroup_owner_set(const struct store *store, const struct cgroup_id *cgroup, const struct run *run);
/* Whether a later run has the cgroup, so that nothing in it is this run's. It does not allocate. */
bool cgroup_owner_changed(const struct store *store, const struct cgroup_id *cgroup, const struct run *run);
void cgroup_owner_clear(const struct store *store, const struct cgroup_id *cgroup, const struct run *run);
/* Removes the links whose run is not live and whose cgroup is gone. */
void cgroup_owner_tidy(const struct store *store);

/* Kills, leases, admission and recovery all use this. */
enum liveness {
	RUN_GONE,
	RUN_ORPHANED, /* init is dead, and the cgroup holds other processes */
	RUN_ALIVE,    /* or its processes cannot be examined */
};

/* A run's init and cgroup, held open so that asking needs no memory. */
struct run_processes {
	const struct store *store;
	const struct run *run;
	struct process init;
	struct cgroup cgroup;
};

/* What is gone, or is from an earlier boot, is left out. The arguments must outlive the result. */
int run_processes_open(struct run_processes *processes, const struct store *store, const struct run *run,
                       const char *boot_id, const struct process_id *init, const struct cgroup_id *cgroup);
void run_processes_close(struct run_processes *processes);
enum liveness run_processes_liveness(const struct run_processes *processes);

/* Opens, checks and closes. */
enum liveness run_liveness(const struct store *store, const struct run *run, const char *boot_id,
                           const struct process_id *init, const struct cgroup_id *cgroup);

static inline enum liveness record_liveness(const struct store *store, const struct record *record)
{
	return run_liveness(store, &record->run, record->boot_id, &record->init, &record->cgroup);
}
