/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What the layers above ask of the GPU layer in a container's life. */

#include "format/json.h"
#include "gpu/rules.h"
#include "store/record.h"
#include "sys/launcher.h"

#define NVML_HELPER_PATH PKGLIBEXECDIR "/quietus-nvml"
#define NVML_LIMIT_MS (10 * SECOND_MS)

struct gpu_site {
	const struct store *store;
	const struct gpu_rules *rules;
	const struct launcher *nvml; /* not open where NVML is not installed */
	/* Brings up to date a lease's owner that stands in the way. No lock is held meanwhile. */
	void (*reconcile)(const struct run *owner, void *context);
	void *context;
	const char *veto; /* if set, why any request for a GPU must be refused */
	const char *root; /* put before the paths of /proc, /sys, /dev and /etc; NULL outside tests */
};

/* Whether a launcher for the NVML helper is worth forking. It is asked at every start, so it is quick. */
bool gpu_nvml_is_installed(void);

struct gpu_admission {
	struct json *spec;
	const struct gpu_wishes *wishes;
	const char *runtime; /* the path of the runtime that would run the container; NULL in a hook */
	pid_t creator;       /* the leases hold while it lives, until gpu_bind() */
	pid_t caller;        /* who awaits the container, if that is another process; else 0 */
	bool edits_spec;     /* GPUs can be picked and put into `spec`; the caller saves it */

	char chosen_runtime[256]; /* out: the vendor's runtime if it must run the container, else "" */
};

/*
 * Claims what the spec grants, or picks and injects what the wishes ask for, queueing if they allow. Without
 * `edits_spec` it takes over the unbound leases of the same id and bundle, with their token, and adds the
 * GPUs that the runtime has put into the spec since. It sets `record->gpus`. Returns how many GPUs the run
 * holds, or a refusal that leaves no lease.
 */
int gpu_admit(const struct gpu_site *site, struct gpu_admission *admission, struct record *record,
              struct error *error);

/*
 * The engine that awaits a container from this process, if it is conmon; else 0. conmon leaves its parent,
 * and goes on when `podman run` is killed. Call it before confine().
 */
pid_t conmon_client(pid_t pid);

/* From now on the leases hold until the record's init is dead and its cgroup, if it has one, is empty. */
int gpu_bind(const struct gpu_site *site, const struct record *record, struct error *error);

/* Drops the run's leases, readable or not. It takes no lock and never blocks. Returns how many. */
unsigned gpu_release(const struct store *store, const struct run *run);

/* Restores missing leases, and drops dead waiters and the leases of owners that are gone. Counts those
 * leases. */
unsigned gpu_sweep(const struct gpu_site *site);

#define GPU_STATE_NAMES "free|held|quarantined|disabled"
enum gpu_state {
	GPU_FREE,
	GPU_HELD,
	GPU_QUARANTINED,
	GPU_DISABLED,
	GPU_STATES
};

/* For the metrics; the same answer as `quietus gpu list`. */
int gpu_count_states(const struct gpu_site *site, unsigned counts[static GPU_STATES], struct error *error);
