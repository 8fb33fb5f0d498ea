/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The GPUs that a spec asks for, by device node or by a name that a vendor's tool acts on. A wildcard rule
 * asks for none. Nor does a variable that no hook or runtime reads, such as a CUDA image's "all".
 */

#include "format/json.h"
#include "gpu/devices/inventory.h"

#define NVIDIA_VARIABLE "NVIDIA_VISIBLE_DEVICES"
#define AMD_VARIABLE "AMD_VISIBLE_DEVICES"
#define NVIDIA_CONFIG_PATH "/etc/nvidia-container-runtime/config.toml"
#define NVIDIA_MOUNTS_PATH "/var/run/nvidia-container-devices/"
#define NVIDIA_RUNTIME "nvidia-container-runtime"
#define AMD_RUNTIME "amd-container-runtime"

struct spec_requests {
	const struct json *spec;
	bool privileged;      /* it can reach every device, which is no request for any */
	bool has_devices;     /* nodes or rules beyond those of every container */
	bool has_nvidia_hook; /* as `docker --gpus` adds it */
	bool by_cdi;          /* the engine has turned --gpus, or a CDI name, into nodes */
	bool only_monitors;   /* it wants nothing of NVIDIA's GPUs but the `utility` capability */
	/* Lists with commas, in the spec's arena; NULL where nothing will act on one. */
	const char *nvidia_names, *nvidia_cli_names, *amd_names;
};

/* `runtime` may be NULL. It makes no system call unless NVIDIA's hook or runtime is involved. */
void spec_requests_find(const struct json *spec, const char *runtime, struct spec_requests *ret);

/* Docker 29.2 and later leave --gpus out of the spec. `directory` is the container's under Docker, or "". */
void spec_requests_add_dockers(struct spec_requests *requests, const char *directory);

static inline bool spec_requests_have_names(const struct spec_requests *requests)
{
	return requests->nvidia_names || requests->nvidia_cli_names || requests->amd_names;
}

/* The vendor whose GPUs the container's image is made for, if its environment tells. */
enum gpu_vendor spec_image_vendor(const struct json *spec);

/* Whether the container is given the driver's libraries by hand. */
bool spec_mounts_libcuda(const struct json *spec);

enum nvidia_input {
	NVIDIA_READS_NOTHING,
	NVIDIA_READS_VARIABLE,
	NVIDIA_READS_MOUNTS,
};

/* How NVIDIA's toolkit, under its config file, can be told this container's GPUs. */
enum nvidia_input spec_nvidia_input(const struct json *spec);

/* N if the spec is what Docker makes of `--gpus N`, else 0. */
unsigned spec_requests_docker_count(const struct spec_requests *requests);

/* The GPUs whose nodes the spec grants. */
struct gpu_set spec_requests_by_device(const struct spec_requests *requests,
                                       const struct inventory *inventory);
/* Refuses a node that may be a GPU's although the inventory cannot tell. */
int spec_requests_check_nodes(const struct spec_requests *requests, const struct inventory *inventory,
                              struct error *error);
/* Adds the GPUs that it names. After an unknown name it goes on, and fails at the end. */
int spec_requests_by_name(const struct spec_requests *requests, const struct inventory *inventory,
                          struct gpu_set *set, struct error *error);

/* The number of a character device in linux.devices or linux.resources.devices; 0 if it has none. */
dev_t oci_device_number(const struct json *entry);
