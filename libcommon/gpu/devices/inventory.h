/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The GPUs that the host has, their names, and sets of them. */

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

#define GPUS_MAX 256
#define GPU_ID_SIZE 64
#define GPU_UUID_SIZE 96  /* NVML's own bound. Old drivers name a slice "MIG-GPU-<uuid>/1/0". */
#define GPU_NAME_SIZE 160 /* more than any name of a GPU, even with a CDI prefix */
#define GPU_ADDRESS_SIZE 20
#define GPU_NODES_MAX 8
#define GPU_NODE_PATH_SIZE 256
/* Room for every id of an inventory, with commas between them. */
#define GPU_IDS_SIZE (GPUS_MAX * GPU_ID_SIZE)

#define NVIDIA_PROC_PATH "/proc/driver/nvidia"
#define NVIDIA_MAJOR 195
#define NVIDIA_GPU_MINOR_MAX 247
#define NVML_HELPER_PATH PKGLIBEXECDIR "/quietus-nvml"
#define KFD_NODE_PATH "/dev/kfd"
#define KFD_SYS_PATH "/sys/class/kfd/kfd"

#define GPU_VENDOR_NAMES "none|nvidia|amd"
enum gpu_vendor {
	GPU_VENDOR_NONE,
	GPU_VENDOR_NVIDIA,
	GPU_VENDOR_AMD
};

struct gpu_node {
	dev_t device;
	bool shared; /* needed to use the GPU, but no sign of using it: a slice's siblings need it too */
	char path[GPU_NODE_PATH_SIZE];
};

/* How much a GPU is used, as far as its driver says. */
struct gpu_load {
	uint64_t used_bytes, total_bytes; /* both 0 if unknown */
	bool has_utilization;
	uint64_t utilization_percent;
	bool worked_lately; /* the driver's samples of the last GPU_SAMPLES_SPAN_MS show work */
};

#define GPU_SAMPLES_SPAN_MS (15 * SECOND_MS)

struct gpu {
	char id[GPU_ID_SIZE];
	char address[GPU_ADDRESS_SIZE]; /* PCI; this and the next three are "" where unknown */
	char uuid[GPU_UUID_SIZE];
	char index[24]; /* as the vendor's tools count: "2", or "2:0" for a MIG slice */
	char model[96];
	enum gpu_vendor vendor;
	int numa_node; /* negative if unknown */
	bool is_slice;
	unsigned gpu_instance, compute_instance; /* of a slice; its whole GPU has the same address */
	uint64_t kfd_id;                         /* AMD's number for it under /sys/class/kfd */
	bool excluded;                           /* by the driver */
	bool lacks_slices;                       /* it is in MIG mode, in which only slices compute */
	bool integrated;                         /* part of an AMD processor, and no gpu_device lists it */
	bool missing;                            /* it is configured or leased, but not there */
	bool unidentified;    /* missing because its driver does not say which node it has */
	struct gpu_load load; /* unknown until nvml_query() or inventory_read_amd_load() */
	unsigned node_count;
	struct gpu_node nodes[GPU_NODES_MAX];
};

/* Large, and written only as far as there are GPUs. */
struct inventory {
	unsigned count;
	bool overflowed;
	struct gpu gpus[GPUS_MAX];
};

/* GPUs by their positions in one inventory. */
struct gpu_set {
	bool has[GPUS_MAX];
};

#define gpu_set_foreach(gpu, set)                                                                            \
	for (unsigned(gpu) = gpu_set_next(set, 0); (gpu) < GPUS_MAX; (gpu) = gpu_set_next(set, (gpu) + 1))
/* The first member from `gpu` on, or GPUS_MAX. */
unsigned gpu_set_next(const struct gpu_set *set, unsigned gpu);
unsigned gpu_set_count(const struct gpu_set *set);

/* NULL if the inventory is full. */
struct gpu *inventory_add(struct inventory *inventory, const char *id);
/* Uses the node's device number if it exists, else `expected`; with neither the node is left out. */
bool gpu_add_node(struct gpu *gpu, const char *path, dev_t expected, bool shared);
bool gpu_owns_device(const struct gpu *gpu, dev_t device);
bool gpu_has_uuid(const struct gpu *gpu, const char *name);

/* Rewrites "00000000:0F:00.0" or "0f:00.0" as the kernel would: "0000:0f:00.0". */
bool pci_address_parse(const char *name, char ret[static GPU_ADDRESS_SIZE]);
void pci_address_format(char ret[static GPU_ADDRESS_SIZE], uint64_t domain, uint64_t location);

/* Each returns a position in the inventory, or -ENOENT. */
int inventory_find_id(const struct inventory *inventory, const char *id);
int inventory_find_device(const struct inventory *inventory, dev_t device);
int inventory_find_address(const struct inventory *inventory, const char *address);
int inventory_find_slice(const struct inventory *inventory, const char *address, unsigned gpu_instance,
                         unsigned compute_instance);
/* By id, PCI address, UUID or index. A `vendor` says whose index is meant. An error lists the GPUs. */
int inventory_resolve(const struct inventory *inventory, const char *name, enum gpu_vendor vendor,
                      struct error *error);

/* Whether two share hardware: they are the same GPU, or a MIG slice and its whole GPU. */
bool gpus_overlap(const struct gpu *a, const struct gpu *b);
/* Whether any GPU, in whatever state, is one that this vendor's tools could mean. */
bool inventory_has_vendor(const struct inventory *inventory, enum gpu_vendor vendor);
/* What "all" means, to one vendor's tools or to quietus. */
struct gpu_set inventory_all(const struct inventory *inventory, enum gpu_vendor vendor);
/* What a count is picked from: the undivided GPUs, or the slices on a host that has only those. */
struct gpu_set inventory_pool(const struct inventory *inventory, enum gpu_vendor vendor);

void text_add_gpu_ids(struct text *text, const struct inventory *inventory, const struct gpu_set *set,
                      const char *separator);
/* The reverse, for ids between commas. Returns false if one is not in the inventory. */
bool inventory_parse_ids(const struct inventory *inventory, const char *ids, struct gpu_set *ret);
