/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The ways by which a spec gives a container GPUs: device nodes, and names that a vendor's tool acts on. */

#include "format/json.h"
#include "gpu/inventory.h"

#define NVIDIA_VARIABLE "NVIDIA_VISIBLE_DEVICES"
#define AMD_VARIABLE "AMD_VISIBLE_DEVICES"
#define NVIDIA_RUNTIME "nvidia-container-runtime"
#define AMD_RUNTIME "amd-container-runtime"
#define GPU_NAME_SIZE 160

struct gpu_routes {
	const struct json *spec;
	bool privileged;      /* it can reach every device, which is no request for any */
	bool has_devices;     /* nodes or rules beyond those of every container */
	bool has_nvidia_hook; /* as `docker --gpus` adds it */
	/* Lists with commas, in the spec's arena; NULL where nothing will act on one. */
	const char *nvidia_names, *nvidia_cli_names, *amd_names;
};

/* `runtime` may be NULL. It makes no system call unless NVIDIA's hook or runtime is involved. */
void gpu_routes_find(const struct json *spec, const char *runtime, const char *root, struct gpu_routes *ret);

static inline bool gpu_routes_have_names(const struct gpu_routes *routes)
{
	return routes->nvidia_names || routes->nvidia_cli_names || routes->amd_names;
}

/* N if the spec is what Docker makes of `--gpus N`, else 0. */
unsigned gpu_routes_docker_count(const struct gpu_routes *routes);

/* The GPUs whose nodes the spec grants. */
struct gpu_set gpu_routes_by_device(const struct gpu_routes *routes, const struct inventory *inventory);
/* Refuses a node that may be a GPU's although the inventory cannot tell. */
int gpu_routes_check_nodes(const struct gpu_routes *routes, const struct inventory *inventory,
                           struct error *error);
/* Adds the GPUs that it names. After an unknown name it goes on, and fails at the end. */
int gpu_routes_by_name(const struct gpu_routes *routes, const struct inventory *inventory,
                       struct gpu_set *set, struct error *error);

/* The number of a character device in linux.devices or linux.resources.devices; 0 if it has none. */
dev_t oci_device_number(const struct json *entry);
