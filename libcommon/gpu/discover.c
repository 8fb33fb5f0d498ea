/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/discover.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "sys/child.h"
#include "sys/dir.h"

#define NVIDIA_GPUS_MAX (GPUS_MAX + 1) /* so that too many overflow the inventory */
#define DRIVER_LIMIT_MS (3 * SECOND_MS)
#define DRM_MAJOR 226
#define AMD_PCI_VENDOR 0x1002

static void pci_address_format(char ret[static GPU_ADDRESS_SIZE], uint64_t domain, uint64_t location)
{
	string_format(ret, GPU_ADDRESS_SIZE, "%04x:%02x:%02x.%x", (unsigned)domain,
	              (unsigned)(location >> 8 & 0xff), (unsigned)(location >> 3 & 0x1f),
	              (unsigned)(location & 7));
}

bool pci_address_parse(const char *name, char ret[static GPU_ADDRESS_SIZE])
{
	uint64_t domain = 0, bus = 0, slot = 0, function = 0;

	if (strchr(name, ':') != strrchr(name, ':') &&
	    (parse_digits(&name, 16, &domain) < 0 || *name++ != ':'))
		return false;
	if (parse_digits(&name, 16, &bus) < 0 || *name++ != ':' || parse_digits(&name, 16, &slot) < 0 ||
	    *name++ != '.' || parse_u64(name, &function) < 0)
		return false;
	if (domain > UINT32_MAX || bus > 0xff || slot > 0x1f || function > 7)
		return false;
	pci_address_format(ret, domain, bus << 8 | slot << 3 | function);
	return true;
}

/* The trimmed contents of the file at a formatted path, or "". */
printf_like(3, 4) static const char *read_at(char *buffer, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	struct text text = TEXT(path);
	va_list arguments;

	va_start(arguments, format);
	text_addv(&text, format, arguments);
	va_end(arguments);
	file_read(AT_FDCWD, path, buffer, size);
	return string_trim(buffer);
}
#define READ(array, ...) read_at(array, sizeof(array), __VA_ARGS__)

static void open_rooted(struct dir *dir, const char *root, const char *path)
{
	char rooted[PATH_MAX];

	FORMAT(rooted, "%s%s", root, path);
	dir_open(dir, AT_FDCWD, rooted);
}

/* The next entry that is a prefix and a number, such as "gi3". */
static bool next_numbered(struct dir *dir, const char *prefix, unsigned *ret)
{
	uint64_t number = 0;

	for (const char *name; (name = dir_next(dir));) {
		name = skip_prefix(name, prefix);
		if (name && parse_u64(name, &number) == 0 && number <= UINT16_MAX) {
			*ret = (unsigned)number;
			return true;
		}
	}
	return false;
}

static unsigned driver_major(const char *root, const char *driver)
{
	char path[PATH_MAX];
	cleanup_close int fd =
		FORMAT(path, "%s/proc/devices", root) ? file_open(AT_FDCWD, path, O_RDONLY) : -1;
	struct lines lines = { .fd = fd };
	uint64_t major = 0;

	for (const char *line; (line = lines_next(&lines)) && !skip_prefix(line, "Block");) {
		const char *rest = line + strspn(line, " ");

		if (parse_digits(&rest, 10, &major) == 0 && *rest == ' ' && streq(rest + 1, driver))
			return (unsigned)major;
	}
	return 0;
}

/* `instance` is a GPU instance's or a compute instance's directory. */
static void add_capability_node(struct gpu *slice, const char *root, const char *instance, bool shared)
{
	unsigned major = driver_major(root, "nvidia-caps");
	char access[256], path[GPU_NODE_PATH_SIZE];
	uint64_t minor = 0;

	if (keyed_u64(READ(access, "%s%s/access", root, instance), "DeviceFileMinor", &minor) < 0)
		return;
	FORMAT(path, "/dev/nvidia-caps/nvidia-cap%" PRIu64, minor);
	gpu_add_node(slice, root, path, major ? makedev(major, (unsigned)minor) : 0, shared);
}

static void add_slices_of_instance(struct inventory *inventory, const char *root, const struct gpu *whole,
                                   const char *instance, unsigned gpu_instance)
{
	cleanup_dir struct dir dir;
	char id[GPU_ID_SIZE], path[PATH_MAX];
	unsigned compute_instance = 0;

	open_rooted(&dir, root, instance);
	while (next_numbered(&dir, "ci", &compute_instance)) {
		struct gpu *slice;

		FORMAT(id, "%s-gi%u-ci%u", whole->address, gpu_instance, compute_instance);
		slice = inventory_add(inventory, id);
		if (!slice)
			return;
		COPY(slice->address, whole->address);
		FORMAT(slice->model, "MIG slice of %s", whole->model[0] ? whole->model : "an NVIDIA GPU");
		slice->vendor = GPU_VENDOR_NVIDIA;
		slice->is_slice = true;
		slice->gpu_instance = gpu_instance;
		slice->compute_instance = compute_instance;
		FORMAT(path, "%s/ci%u", instance, compute_instance);
		add_capability_node(slice, root, path, false);
		add_capability_node(slice, root, instance, true);
		gpu_add_node(slice, root, whole->nodes[0].path, whole->nodes[0].device, true);
	}
}

static void add_slices(struct inventory *inventory, const char *root, const struct gpu *whole, unsigned minor)
{
	cleanup_dir struct dir dir;
	char mig[64], instance[96];
	unsigned gpu_instance = 0;

	FORMAT(mig, NVIDIA_PROC_PATH "/capabilities/gpu%u/mig", minor);
	open_rooted(&dir, root, mig);
	while (next_numbered(&dir, "gi", &gpu_instance)) {
		FORMAT(instance, "%s/gi%u", mig, gpu_instance);
		add_slices_of_instance(inventory, root, whole, instance, gpu_instance);
	}
}

/* Reading a GPU's "information" takes the driver's locks, which a hung GPU can hold for ever. */
struct enquiry {
	const char *root;
	char address[GPU_ADDRESS_SIZE];
	struct helper helper;
	bool answered;
	char information[2048];
};

static void enquire(void *argument)
{
	struct enquiry *enquiry = argument;

	READ(enquiry->information, "%s" NVIDIA_PROC_PATH "/gpus/%s/information", enquiry->root,
	     enquiry->address);
	enquiry->answered = true;
}

static void add_nvidia(struct inventory *inventory, const char *root, const struct enquiry *enquiry)
{
	const char *information = enquiry->answered ? enquiry->information : "";
	char address[GPU_ADDRESS_SIZE], excluded[8] = "", path[32];
	uint64_t minor = 0;
	struct gpu *gpu;

	if (!pci_address_parse(enquiry->address, address) || !(gpu = inventory_add(inventory, address)))
		return;
	gpu->vendor = GPU_VENDOR_NVIDIA;
	COPY(gpu->address, address);
	/* Until the GPU is initialised the driver shows placeholders. */
	if (keyed_string(information, "Model", gpu->model, sizeof(gpu->model)) < 0 ||
	    streq(gpu->model, "Unknown"))
		gpu->model[0] = '\0';
	if (keyed_string(information, "GPU UUID", gpu->uuid, sizeof(gpu->uuid)) < 0 || strchr(gpu->uuid, '?'))
		gpu->uuid[0] = '\0';
	keyed_string(information, "GPU Excluded", excluded, sizeof(excluded));
	gpu->excluded = strcasecmp(excluded, "Yes") == 0;
	/* It keeps its place, so that the indexes of the others do not move. */
	gpu->missing = keyed_u64(information, "Device Minor", &minor) < 0 || minor > NVIDIA_GPU_MINOR_MAX;
	gpu->unidentified = gpu->missing && !gpu->excluded;
	if (gpu->missing)
		return;
	FORMAT(path, "/dev/nvidia%u", (unsigned)minor);
	gpu_add_node(gpu, root, path, makedev(NVIDIA_MAJOR, (unsigned)minor), false);
	if (!gpu->excluded)
		add_slices(inventory, root, gpu, (unsigned)minor);
}

static int add_nvidia_gpus(struct inventory *inventory, const char *root)
{
	const size_t size = NVIDIA_GPUS_MAX * sizeof(struct enquiry);
	cleanup_dir struct dir dir;
	struct enquiry *enquiries;
	unsigned count = 0;

	open_rooted(&dir, root, NVIDIA_PROC_PATH "/gpus");
	if (dir.fd < 0)
		return dir.fd == -ENOENT ? 0 : dir.fd;
	enquiries = pages_new_shared(size);
	if (!enquiries)
		return -ENOMEM;
	for (const char *name; count < NVIDIA_GPUS_MAX && (name = dir_next(&dir));) {
		struct enquiry *enquiry = &enquiries[count++];

		enquiry->root = root;
		enquiry->helper = HELPER_NONE;
		COPY(enquiry->address, name);
		helper_start(&enquiry->helper, DRIVER_LIMIT_MS, enquire, enquiry, NULL, 0);
	}
	for (unsigned i = 0; i < count; i++) {
		if (helper_is_running(&enquiries[i].helper))
			helper_wait(&enquiries[i].helper);
		add_nvidia(inventory, root, &enquiries[i]);
	}
	pages_free(enquiries, size);
	return dir.error;
}

static void add_amd(struct inventory *inventory, const char *root, const char *node)
{
	char buffer[4096], small[96], address[GPU_ADDRESS_SIZE], id[GPU_ID_SIZE], path[48];
	const char *properties = READ(buffer, "%s" KFD_SYS_PATH "/topology/nodes/%s/properties", root, node);
	uint64_t minor = 0, location = 0, domain = 0, unique = 0, vendor = AMD_PCI_VENDOR;
	struct gpu *gpu;

	keyed_u64(properties, "vendor_id", &vendor);
	keyed_u64(properties, "domain", &domain);
	/* The topology also has a node for each processor, without a render minor. */
	if (keyed_u64(properties, "drm_render_minor", &minor) < 0 || minor == 0 || minor > UINT16_MAX ||
	    keyed_u64(properties, "location_id", &location) < 0 || vendor != AMD_PCI_VENDOR)
		return;
	pci_address_format(address, domain, location);
	/* Partitions can share an address, so each has a longer id until all are known. */
	FORMAT(id, "%s-render%u", address, (unsigned)minor);
	gpu = inventory_add(inventory, id);
	if (!gpu)
		return;
	gpu->vendor = GPU_VENDOR_AMD;
	COPY(gpu->address, address);
	if (keyed_u64(properties, "unique_id", &unique) == 0 && unique != 0)
		FORMAT(gpu->uuid, "0x%" PRIx64, unique);
	parse_u64(READ(small, "%s" KFD_SYS_PATH "/topology/nodes/%s/gpu_id", root, node), &gpu->kfd_id);
	COPY(gpu->model,
	     READ(small, "%s/sys/class/drm/renderD%u/device/product_name", root, (unsigned)minor));
	FORMAT(path, "/dev/dri/renderD%u", (unsigned)minor);
	gpu_add_node(gpu, root, path, makedev(DRM_MAJOR, (unsigned)minor), false);
}

static int compare(const struct gpu *a, const struct gpu *b)
{
	/* An address is hexadecimal with a domain of four digits or more. */
	int longer = (int)strlen(a->address) - (int)strlen(b->address);

	return (int)a->vendor - (int)b->vendor ?: longer ?: strcmp(a->address, b->address) ?: strverscmp(a->id, b->id);
}

/* Not qsort(), which allocates. */
static void sort(struct inventory *inventory)
{
	for (unsigned i = 1; i < inventory->count; i++) {
		struct gpu moving = inventory->gpus[i];
		unsigned place = i;

		for (; place > 0 && compare(&inventory->gpus[place - 1], &moving) > 0; place--)
			inventory->gpus[place] = inventory->gpus[place - 1];
		inventory->gpus[place] = moving;
	}
}

/* The vendors' tools count in the order of addresses. The minor number has no part in it. */
static void name_in_order(struct inventory *inventory)
{
	unsigned wholes[GPU_VENDOR_AMD + 1] = { 0 }, slices = 0;

	for (unsigned i = 0; i < inventory->count; i++) {
		struct gpu *gpu = &inventory->gpus[i];

		if (gpu->is_slice) {
			FORMAT(gpu->index, "%u:%u", wholes[gpu->vendor] - 1, slices++);
		} else if (!gpu->excluded) {
			FORMAT(gpu->index, "%u", wholes[gpu->vendor]++);
			slices = 0;
		}
		if (inventory_find_address(inventory, gpu->address) == (int)i)
			COPY(gpu->id, gpu->address);
	}
}

/* The PCI address, or the platform device of an AMD partition, that a DRM node belongs to. */
static const char *drm_parent(int drm, const char *node, char link[static PATH_MAX])
{
	char path[NAME_MAX + 16];

	FORMAT(path, "%s/device", node);
	link_read(drm, path, link, PATH_MAX);
	return base_name(link);
}

static void add_drm_nodes(struct gpu *gpu, const char *root)
{
	char parent[NAME_MAX], link[PATH_MAX], path[GPU_NODE_PATH_SIZE];
	cleanup_dir struct dir drm;
	uint64_t minor = 0;

	open_rooted(&drm, root, "/sys/class/drm");
	COPY(parent, gpu->vendor == GPU_VENDOR_AMD ? drm_parent(drm.fd, base_name(gpu->nodes[0].path), link)
	                                           : gpu->address);
	for (const char *name; parent[0] && (name = dir_next(&drm));) {
		const char *number = skip_prefix(name, "card") ?: skip_prefix(name, "renderD");

		if (!number || parse_u64(number, &minor) < 0 ||
		    !streq(drm_parent(drm.fd, name, link), parent))
			continue;
		FORMAT(path, "/dev/dri/%s", name);
		gpu_add_node(gpu, root, path, makedev(DRM_MAJOR, (unsigned)minor), false);
	}
}

int discover_gpus(struct inventory *inventory, const char *root)
{
	cleanup_dir struct dir kfd_nodes;
	int r = add_nvidia_gpus(inventory, root);

	open_rooted(&kfd_nodes, root, KFD_SYS_PATH "/topology/nodes");
	for (const char *name; (name = dir_next(&kfd_nodes));)
		add_amd(inventory, root, name);
	sort(inventory);
	name_in_order(inventory);
	for (unsigned i = 0; i < inventory->count; i++) {
		struct gpu *gpu = &inventory->gpus[i];
		uint64_t node = 0;
		char number[16];

		if (parse_u64(READ(number, "%s/sys/bus/pci/devices/%s/numa_node", root, gpu->address),
		              &node) == 0)
			gpu->numa_node = (int)MIN(node, INT_MAX);
		if (!gpu->is_slice && !gpu->missing)
			add_drm_nodes(gpu, root);
	}
	return r;
}
