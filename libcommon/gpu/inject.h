/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Puts the GPUs that quietus has picked into a container's spec, or into a job's fence and environment. */

#include "cgroup/devices.h"
#include "gpu/requests.h"

#define ASSIGNED_VARIABLE "QUIETUS_ASSIGNED_GPUS"
#define ASSIGNED_ANNOTATION "io.quietus.assigned-gpus"

/* What will read the vendors' variables. */
struct gpu_tools {
	bool nvidia_hook;
	bool vendor_runtime;
	bool reads_mounts; /* NVIDIA's toolkit ignores its variable here, and takes volume mounts */
};

/* Adds nodes, cgroup rules, variables and the annotation. A lack of memory shows when the spec is saved. */
void gpu_inject(struct json *spec, const struct inventory *inventory, const struct gpu_set *gpus,
                struct gpu_tools tools);
/* Takes out the nodes and cgroup rules of these GPUs. */
void gpu_remove_nodes(struct json *spec, const struct inventory *inventory, const struct gpu_set *gpus);
/* Takes out the GPUs of an earlier gpu_inject(), so that a bundle can be run again. */
void gpu_eject(struct json *spec, const struct inventory *inventory);

/*
 * Lists the nodes for a job's fence: those of every GPU that it was not granted. `configured` says that the
 * inventory is from gpu_device lines. It fails if a GPU's nodes are unknown.
 */
int gpu_list_denied(struct device_list *ret, const struct inventory *inventory, const struct gpu_set *granted,
                    bool configured);
/*
 * Adds a line NAME=VALUE for each variable to set, and NAME alone for each to remove. Behind that fence, CUDA
 * and ROCm find only the job's GPUs, and count them from 0.
 */
void gpu_add_job_environment(struct text *text, const struct inventory *inventory,
                             const struct gpu_set *granted, bool fenced);
