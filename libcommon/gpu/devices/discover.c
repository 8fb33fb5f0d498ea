/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/discover.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/sysmacros.h>

#include "base/memory.h"
#include "base/parse.h"
#include "sys/child.h"
#include "sys/file.h"
#include "sys/procfs.h"

#define NVIDIA_GPUS_MAX (GPUS_MAX + 1) /* so that too many overflow the inventory */
#define DRIVER_LIMIT_MS (3 * SECOND_MS)
#define DRM_MAJOR 226
#define AMD_PCI_VENDOR 0x1002

/* The trimmed contents of the file at a formatted path, or "". */
printf_like(3, 4) static const char *read_at(char *buffer, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	struct text text = TEXT(path);

	text_add_varargs(&text, format);
	file_read(AT_FDCWD, path, buffer, size);
	return string_trim(buffer);
}
#define READ(array, ...) read_at(array, sizeof(array), __VA_ARGS__)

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

/* `instance` is a GPU instance's or a compute instance's directory. */
static void add_capability_node(struct gpu *slice, const char *instance, bool shared)
{
	unsigned major = char_driver_major("nvidia-caps");
	char access[256], path[GPU_NODE_PATH_SIZE];
	uint64_t minor = 0;

	if (keyed_u64(READ(access, "%s/access", instance), "DeviceFileMinor", &minor) < 0)
		return;
	FORMAT(path, "/dev/nvidia-caps/nvidia-cap%" PRIu64, minor);
	gpu_add_node(slice, path, major ? makedev(major, (unsigned)minor) : 0, shared);
}

static void add_slices_of_instance(struct inventory *inventory, const struct gpu *whole, const char *instance,
                                   unsigned gpu_instance)
{
	cleanup_dir struct dir dir;
	char id[GPU_ID_SIZE], path[PATH_MAX];
	unsigned compute_instance = 0;

	dir_open(&dir, AT_FDCWD, instance);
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
		add_capability_node(slice, path, false);
		add_capability_node(slice, instance, true);
		gpu_add_node(slice, whole->nodes[0].path, whole->nodes[0].device, true);
	}
}

static void add_slices(struct inventory *inventory, const struct gpu *whole, unsigned minor)
{
	cleanup_dir struct dir dir;
	char mig[64], instance[96];
	unsigned gpu_instance = 0;

	FORMAT(mig, NVIDIA_PROC_PATH "/capabilities/gpu%u/mig", minor);
	dir_open(&dir, AT_FDCWD, mig);
	while (next_numbered(&dir, "gi", &gpu_instance)) {
		FORMAT(instance, "%s/gi%u", mig, gpu_instance);
		add_slices_of_instance(inventory, whole, instance, gpu_instance);
	}
}

/* Reading a GPU's "information" takes the driver's locks, which a hung GPU can hold for ever. */
struct query {
	char address[GPU_ADDRESS_SIZE];
	bool answered;
	char information[2048];
};

static void read_information(void *argument)
{
	struct query *query = argument;

	READ(query->information, NVIDIA_PROC_PATH "/gpus/%s/information", query->address);
	query->answered = true;
}

static void add_nvidia(struct inventory *inventory, const struct query *query)
{
	const char *information = query->answered ? query->information : "";
	char address[GPU_ADDRESS_SIZE], excluded[8] = "", path[32];
	uint64_t minor = 0;
	struct gpu *gpu;

	if (!pci_address_parse(query->address, address) || !(gpu = inventory_add(inventory, address)))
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
	/* The GPU stays in the inventory, so that the indexes of the others do not change. */
	gpu->missing = keyed_u64(information, "Device Minor", &minor) < 0 || minor > NVIDIA_GPU_MINOR_MAX;
	gpu->unidentified = gpu->missing && !gpu->excluded;
	if (gpu->missing)
		return;
	FORMAT(path, "/dev/nvidia%u", (unsigned)minor);
	gpu_add_node(gpu, path, makedev(NVIDIA_MAJOR, (unsigned)minor), false);
	if (!gpu->excluded)
		add_slices(inventory, gpu, (unsigned)minor);
}

static int add_nvidia_gpus(struct inventory *inventory)
{
	struct helper helpers[NVIDIA_GPUS_MAX];
	cleanup_dir struct dir dir;
	unsigned count = 0;

	dir_open(&dir, AT_FDCWD, NVIDIA_PROC_PATH "/gpus");
	if (dir.fd < 0)
		return dir.fd == -ENOENT ? 0 : dir.fd;
	for (const char *name; count < NVIDIA_GPUS_MAX && (name = dir_next(&dir)); count++) {
		struct query *query;

		helpers[count] = HELPER_NONE;
		query = helper_share(&helpers[count], sizeof(*query));
		if (!query) {
			dir.error = -ENOMEM;
			break;
		}
		COPY(query->address, name);
		helper_start(&helpers[count], DRIVER_LIMIT_MS, read_information, query, NULL, 0);
	}
	for (unsigned i = 0; i < count; i++) {
		helper_wait(&helpers[i]);
		add_nvidia(inventory, helpers[i].result);
		helper_done(&helpers[i]);
	}
	return dir.error;
}

/* The driver has no flag for an APU, but only an APU has a northbridge voltage sensor. */
static bool is_integrated(const char *properties, unsigned render_minor)
{
	/* Where the sensors are hidden: the gfx targets that only APUs have. */
	static const char targets[] = "90002 90012 100303 100305 100306 100307 110003 110500 110501 110502";
	cleanup_dir struct dir sensors;
	char path[64], word[16];

	FORMAT(path, "/sys/class/drm/renderD%u/device/hwmon", render_minor);
	dir_open(&sensors, AT_FDCWD, path);
	for (const char *name; (name = dir_next(&sensors));)
		if (streq(READ(word, "%s/%s/in1_label", path, name), "vddnb"))
			return true;
	return keyed_string(properties, "gfx_target_version", word, sizeof(word)) >= 0 &&
	       has_word(targets, " ", word);
}

static void add_amd(struct inventory *inventory, const char *node)
{
	char buffer[4096], small[96], address[GPU_ADDRESS_SIZE], id[GPU_ID_SIZE], path[48];
	const char *properties = READ(buffer, KFD_SYS_PATH "/topology/nodes/%s/properties", node);
	uint64_t minor = 0, location = 0, domain = 0, unique = 0, vendor = AMD_PCI_VENDOR;
	struct gpu *gpu;

	keyed_u64(properties, "vendor_id", &vendor);
	keyed_u64(properties, "domain", &domain);
	/* The topology also has a node for each CPU, without a render minor. */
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
	gpu->integrated = is_integrated(properties, (unsigned)minor);
	COPY(gpu->address, address);
	if (keyed_u64(properties, "unique_id", &unique) == 0 && unique != 0)
		FORMAT(gpu->uuid, "0x%" PRIx64, unique);
	parse_u64(READ(small, KFD_SYS_PATH "/topology/nodes/%s/gpu_id", node), &gpu->kfd_id);
	COPY(gpu->model, READ(small, "/sys/class/drm/renderD%u/device/product_name", (unsigned)minor));
	FORMAT(path, "/dev/dri/renderD%u", (unsigned)minor);
	gpu_add_node(gpu, path, makedev(DRM_MAJOR, (unsigned)minor), false);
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

/* The vendors' tools index GPUs by PCI address, not by minor number. */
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

static void add_drm_nodes(struct gpu *gpu)
{
	char parent[NAME_MAX], link[PATH_MAX], path[GPU_NODE_PATH_SIZE];
	cleanup_dir struct dir drm;
	uint64_t minor = 0;

	dir_open(&drm, AT_FDCWD, "/sys/class/drm");
	COPY(parent, gpu->vendor == GPU_VENDOR_AMD ? drm_parent(drm.fd, base_name(gpu->nodes[0].path), link)
	                                           : gpu->address);
	for (const char *name; parent[0] && (name = dir_next(&drm));) {
		const char *number = skip_prefix(name, "card") ?: skip_prefix(name, "renderD");

		if (!number || parse_u64(number, &minor) < 0 ||
		    !streq(drm_parent(drm.fd, name, link), parent))
			continue;
		FORMAT(path, "/dev/dri/%s", name);
		gpu_add_node(gpu, path, makedev(DRM_MAJOR, (unsigned)minor), false);
	}
}

/* NVIDIA GPUs with their MIG slices, then AMD compute GPUs, each in the order of their addresses. */
static int discover_gpus(struct inventory *inventory)
{
	cleanup_dir struct dir kfd_nodes;
	int r = add_nvidia_gpus(inventory);

	dir_open(&kfd_nodes, AT_FDCWD, KFD_SYS_PATH "/topology/nodes");
	for (const char *name; (name = dir_next(&kfd_nodes));)
		add_amd(inventory, name);
	sort(inventory);
	name_in_order(inventory);
	for (unsigned i = 0; i < inventory->count; i++) {
		struct gpu *gpu = &inventory->gpus[i];
		uint64_t node = 0;
		char number[16];

		if (parse_u64(READ(number, "/sys/bus/pci/devices/%s/numa_node", gpu->address), &node) == 0)
			gpu->numa_node = (int)MIN(node, INT_MAX);
		if (!gpu->is_slice && !gpu->missing)
			add_drm_nodes(gpu);
	}
	return r;
}

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-"

const char *gpu_device_line_check(const char *line, const char *earlier_lines)
{
	char name[GPU_ID_SIZE + 1], word[GPU_NODE_PATH_SIZE + 1];
	unsigned paths = 0, lines = 0;

	if (!next_word(&line, " \t", name, sizeof(name)) || name[strspn(name, NAME_CHARACTERS)] ||
	    strchr(".-", name[0]) || strlen(name) >= GPU_ID_SIZE || streq(name, "all"))
		return "NAME PATH..., with a name of up to 63 letters, digits and _.:-";
	while (next_word(&line, " \t", word, sizeof(word)))
		if (word[0] != '/' || strlen(word) >= GPU_NODE_PATH_SIZE || ++paths > GPU_NODES_MAX)
			return "NAME PATH..., with up to 8 absolute paths";
	if (paths == 0)
		return "NAME PATH..., with the path of a device after the name";
	while (next_word(&earlier_lines, "\n", word, sizeof(word))) {
		word[strcspn(word, " \t")] = '\0';
		if (streq(word, name))
			return "a name that no earlier gpu_device has";
		lines++;
	}
	return lines < GPUS_MAX ? NULL : "at most 256 gpu_device lines";
}

static void add_listed(struct inventory *inventory, const char *line)
{
	char word[GPU_NODE_PATH_SIZE];
	struct gpu *gpu = next_word(&line, " \t", word, sizeof(word)) ? inventory_add(inventory, word) : NULL;

	while (gpu && next_word(&line, " \t", word, sizeof(word)))
		if (!gpu_add_node(gpu, word, 0, false))
			gpu->missing = true;
}

/* A node that several lines list, such as /dev/kfd, is a control node. */
static void mark_shared_nodes(struct inventory *inventory)
{
	for (unsigned i = 0; i < inventory->count; i++)
		for (unsigned n = 0; n < inventory->gpus[i].node_count; n++) {
			struct gpu_node *node = &inventory->gpus[i].nodes[n];

			for (unsigned j = 0; j < inventory->count; j++)
				for (unsigned m = 0; j != i && m < inventory->gpus[j].node_count; m++)
					node->shared |= inventory->gpus[j].nodes[m].device == node->device;
		}
}

/* Two lines for one device are two names for it, and must not lose their only node as a shared one. */
static void keep_one_own_node(struct gpu *gpu)
{
	for (unsigned i = 0; i < gpu->node_count; i++)
		if (!gpu->nodes[i].shared)
			return;
	if (gpu->node_count > 0)
		gpu->nodes[0].shared = false;
}

/* Copies what discovery found to a configured GPU, except for its id and its nodes. */
static bool enrich(struct gpu *gpu, const struct inventory *discovered)
{
	int found = -ENOENT;
	struct gpu listed = *gpu;

	for (unsigned i = 0; i < gpu->node_count; i++) {
		int other = inventory_find_device(discovered, gpu->nodes[i].device);

		if (other >= 0 && (found < 0 || discovered->gpus[other].is_slice))
			found = other;
	}
	if (found < 0)
		return false;
	memcpy(gpu, &discovered->gpus[found], offsetof(struct gpu, node_count));
	COPY(gpu->id, listed.id);
	gpu->missing = listed.missing;
	gpu->integrated = false;
	for (unsigned i = 0; i < gpu->node_count; i++)
		gpu->nodes[i].shared |= !gpu_owns_device(&discovered->gpus[found], gpu->nodes[i].device);
	return true;
}

static int load_listed(struct inventory *inventory, const char *devices)
{
	struct inventory *discovered = pages_new(sizeof(*discovered));
	char line[GPU_DEVICE_LINES_SIZE];
	bool any_known = false;

	if (!discovered)
		return -ENOMEM;
	discover_gpus(discovered);
	while (next_word(&devices, "\n", line, sizeof(line)))
		add_listed(inventory, line);
	mark_shared_nodes(inventory);
	for (unsigned i = 0; i < inventory->count; i++) {
		any_known |= enrich(&inventory->gpus[i], discovered);
		keep_one_own_node(&inventory->gpus[i]);
	}
	for (unsigned i = 0; !any_known && i < inventory->count; i++)
		FORMAT(inventory->gpus[i].index, "%u", i);
	pages_free(discovered, sizeof(*discovered));
	return 0;
}

int inventory_load(struct inventory *inventory, const char *devices)
{
	inventory->count = 0;
	inventory->overflowed = false;
	return devices[0] ? load_listed(inventory, devices) : discover_gpus(inventory);
}

/* Only the first partition of a GPU has these files, and they describe all of it. */
static void read_amd_load(const struct gpu *gpu, struct gpu_load *load)
{
	cleanup_close int device = -1;
	char path[64], power[16] = "";

	if (gpu->vendor != GPU_VENDOR_AMD || gpu->missing || strstr(gpu->id, "-render"))
		return;
	FORMAT(path, "/sys/bus/pci/devices/%s/.", gpu->address);
	device = subdir_open(AT_FDCWD, path);
	if (file_read_u64(device, "mem_info_vram_used", &load->used_bytes) == 0)
		file_read_u64(device, "mem_info_vram_total", &load->total_bytes);
	/* Asking a GPU that is powered down would wake it, or fail. */
	file_read(device, "power/runtime_status", power, sizeof(power));
	load->has_utilization = streq(string_trim(power), "suspended") ||
	                        file_read_u64(device, "gpu_busy_percent", &load->utilization_percent) == 0;
}

struct load_query {
	const struct inventory *inventory;
	struct gpu_load loads[GPUS_MAX];
};

static void read_amd_loads(void *argument)
{
	struct load_query *query = argument;

	for (unsigned i = 0; i < query->inventory->count; i++)
		read_amd_load(&query->inventory->gpus[i], &query->loads[i]);
}

/* The driver asks the GPU's firmware, which may hang. */
void inventory_read_amd_load(struct inventory *inventory)
{
	cleanup_helper struct helper helper = HELPER_NONE;
	struct load_query *query;

	if (!inventory_has_vendor(inventory, GPU_VENDOR_AMD) ||
	    !(query = helper_share(&helper, sizeof(*query))))
		return;
	query->inventory = inventory;
	helper_start(&helper, DRIVER_LIMIT_MS, read_amd_loads, query, NULL, 0);
	helper_wait(&helper);
	for (unsigned i = 0; i < inventory->count; i++)
		if (inventory->gpus[i].vendor == GPU_VENDOR_AMD)
			inventory->gpus[i].load = query->loads[i];
}

#define NVIDIA_CONTROL_MINOR 255
#define UVM_NODE_PATH "/dev/nvidia-uvm"
#define MODPROBE_LIMIT_MS (10 * SECOND_MS)

void gpu_add_control_nodes(struct gpu *gpu, enum gpu_vendor vendor)
{
	unsigned uvm;

	if (vendor == GPU_VENDOR_AMD)
		gpu_add_node(gpu, KFD_NODE_PATH, 0, true);
	if (vendor != GPU_VENDOR_NVIDIA)
		return;
	uvm = char_driver_major("nvidia-uvm");
	gpu_add_node(gpu, "/dev/nvidiactl", makedev(NVIDIA_MAJOR, NVIDIA_CONTROL_MINOR), true);
	gpu_add_node(gpu, UVM_NODE_PATH, uvm ? makedev(uvm, 0) : 0, true);
	gpu_add_node(gpu, UVM_NODE_PATH "-tools", uvm ? makedev(uvm, 1) : 0, true);
}

static bool uvm_node_exists(void)
{
	return gpu_add_node(&(struct gpu){ 0 }, UVM_NODE_PATH, 0, true);
}

/* On the host CUDA does this at its first use. In a container it cannot. */
bool nvidia_uvm_load(void)
{
	cleanup_arena struct arena arena = { .limit = MIB };
	char program[PATH_MAX], *output;

	if (!uvm_node_exists() && find_program("nvidia-modprobe", program, sizeof(program)) == 0)
		program_output(&arena, (const char *[]){ program, "-u", "-c=0", NULL }, MODPROBE_LIMIT_MS,
		               &output, NULL);
	return uvm_node_exists() || char_driver_major("nvidia-uvm") != 0;
}

void gpu_link_nodes(const struct gpu *gpu)
{
	cleanup_close int dir = subdir_open(AT_FDCWD, "/dev/char");
	char name[32];

	for (unsigned i = 0; dir >= 0 && i < gpu->node_count; i++) {
		FORMAT(name, "%u:%u", major(gpu->nodes[i].device), minor(gpu->nodes[i].device));
		if (symlinkat(gpu->nodes[i].path, dir, name) < 0 && errno != EEXIST)
			return;
	}
}
