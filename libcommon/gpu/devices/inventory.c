/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/inventory.h"

#include <fcntl.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/parse.h"

/* "GPU-" and the first group of digits: what NVIDIA's tools also take for the whole UUID. */
#define UUID_PREFIX_MIN 12

unsigned gpu_set_next(const struct gpu_set *set, unsigned gpu)
{
	const bool *found = memchr(set->has + gpu, true, GPUS_MAX - gpu);

	return found ? (unsigned)(found - set->has) : GPUS_MAX;
}

unsigned gpu_set_count(const struct gpu_set *set)
{
	unsigned count = 0;

	gpu_set_foreach(i, set)
		count++;
	return count;
}

struct gpu *inventory_add(struct inventory *inventory, const char *id)
{
	struct gpu *gpu;

	inventory->overflowed |= inventory->count == GPUS_MAX;
	if (inventory->overflowed)
		return NULL;
	gpu = &inventory->gpus[inventory->count++];
	memset(gpu, 0, offsetof(struct gpu, nodes));
	gpu->numa_node = -1;
	COPY(gpu->id, id);
	return gpu;
}

bool gpu_add_node(struct gpu *gpu, const char *path, dev_t expected, bool shared)
{
	struct gpu_node *node;
	struct statx status;
	dev_t device = expected;

	if (statx(AT_FDCWD, path, 0, STATX_TYPE, &status) == 0 && S_ISCHR(status.stx_mode))
		device = makedev(status.stx_rdev_major, status.stx_rdev_minor);
	if (device == 0 || gpu->node_count == GPU_NODES_MAX)
		return false;
	if (gpu_owns_device(gpu, device))
		return true;
	node = &gpu->nodes[gpu->node_count++];
	*node = (struct gpu_node){ .device = device, .shared = shared };
	COPY(node->path, path);
	return true;
}

bool gpu_owns_device(const struct gpu *gpu, dev_t device)
{
	for (unsigned i = 0; i < gpu->node_count; i++)
		if (gpu->nodes[i].device == device && !gpu->nodes[i].shared)
			return true;
	return false;
}

void pci_address_format(char ret[static GPU_ADDRESS_SIZE], uint64_t domain, uint64_t location)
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

int inventory_find_id(const struct inventory *inventory, const char *id)
{
	for (unsigned i = 0; i < inventory->count; i++)
		if (streq(inventory->gpus[i].id, id))
			return (int)i;
	return -ENOENT;
}

int inventory_find_device(const struct inventory *inventory, dev_t device)
{
	for (unsigned i = 0; i < inventory->count; i++)
		if (gpu_owns_device(&inventory->gpus[i], device))
			return (int)i;
	return -ENOENT;
}

int inventory_find_address(const struct inventory *inventory, const char *address)
{
	for (unsigned i = 0; address[0] && i < inventory->count; i++)
		if (!inventory->gpus[i].is_slice && streq(inventory->gpus[i].address, address))
			return (int)i;
	return -ENOENT;
}

int inventory_find_slice(const struct inventory *inventory, const char *address, unsigned gpu_instance,
                         unsigned compute_instance)
{
	for (unsigned i = 0; i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->is_slice && streq(gpu->address, address) && gpu->gpu_instance == gpu_instance &&
		    gpu->compute_instance == compute_instance)
			return (int)i;
	}
	return -ENOENT;
}

/* Where no GPU has a known vendor, the configured ones match any vendor. */
static bool answers_to(const struct inventory *inventory, const struct gpu *gpu, enum gpu_vendor vendor)
{
	if (vendor == GPU_VENDOR_NONE || gpu->vendor == vendor)
		return true;
	for (unsigned i = 0; i < inventory->count; i++)
		if (inventory->gpus[i].vendor != GPU_VENDOR_NONE)
			return false;
	return true;
}

bool inventory_has_vendor(const struct inventory *inventory, enum gpu_vendor vendor)
{
	for (unsigned i = 0; i < inventory->count; i++)
		if (answers_to(inventory, &inventory->gpus[i], vendor))
			return true;
	return false;
}

bool gpu_has_uuid(const struct gpu *gpu, const char *name)
{
	size_t length = strlen(name);
	uint64_t number = 0, own = 0;
	const char *digits = name + (strncasecmp(name, "0x", 2) == 0 ? 2 : 0), *own_digits = gpu->uuid + 2;

	if (!gpu->uuid[0])
		return false;
	if (gpu->vendor != GPU_VENDOR_AMD)
		return length >= UUID_PREFIX_MIN && strncasecmp(gpu->uuid, name, length) == 0;
	/* AMD's unique id is a number. A short one without "0x" is an index. */
	return (digits != name || length > 8) && parse_digits(&digits, 16, &number) == 0 && !*digits &&
	       parse_digits(&own_digits, 16, &own) == 0 && number == own;
}

/* "MIG-GPU-<uuid>/<gpu instance>/<compute instance>" */
static int find_old_mig_name(const struct inventory *inventory, const char *name)
{
	const char *cursor = skip_prefix(name, "MIG-");
	uint64_t gpu_instance = 0, compute_instance = 0;
	char uuid[GPU_UUID_SIZE];

	if (!cursor || !next_word(&cursor, "/", uuid, sizeof(uuid)))
		return -ENOENT;
	cursor += *cursor == '/';
	if (parse_digits(&cursor, 10, &gpu_instance) < 0 || *cursor != '/' ||
	    parse_u64(cursor + 1, &compute_instance) < 0 || MAX(gpu_instance, compute_instance) > UINT_MAX)
		return -ENOENT;
	for (unsigned i = 0; i < inventory->count; i++)
		if (gpu_has_uuid(&inventory->gpus[i], uuid))
			return inventory_find_slice(inventory, inventory->gpus[i].address,
			                            (unsigned)gpu_instance, (unsigned)compute_instance);
	return -ENOENT;
}

static int find_alias(const struct inventory *inventory, const char *name, enum gpu_vendor vendor)
{
	int found = -ENOENT;

	for (unsigned i = 0; name[0] && i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (!answers_to(inventory, gpu, vendor) ||
		    !(streq(gpu->index, name) || gpu_has_uuid(gpu, name)))
			continue;
		if (found >= 0)
			return -ENOTUNIQ;
		found = (int)i;
	}
	return found;
}

static int find_any_name(const struct inventory *inventory, const char *name, enum gpu_vendor vendor)
{
	char address[GPU_ADDRESS_SIZE];
	int found = inventory_find_id(inventory, name);

	if (found < 0 && pci_address_parse(name, address))
		found = inventory_find_address(inventory, address);
	if (found < 0)
		found = find_old_mig_name(inventory, name);
	return found < 0 ? find_alias(inventory, name, vendor) : found;
}

int inventory_resolve(const struct inventory *inventory, const char *name, enum gpu_vendor vendor,
                      struct error *error)
{
	int found = find_any_name(inventory, name, vendor);
	char known[768];
	struct text text = TEXT(known);

	if (found >= 0)
		return found;
	for (unsigned i = 0; i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->excluded || gpu->missing)
			continue;
		text_separate(&text, ", ");
		text_add(&text, gpu->id);
		if (gpu->index[0])
			text_addf(&text, " (%s)", gpu->index);
	}
	return fail(error, found, "%s GPU '%.80s'; this host has %s",
	            found == -ENOTUNIQ ? "ambiguous" : "unknown", name, known[0] ? known : "none");
}

bool gpus_overlap(const struct gpu *a, const struct gpu *b)
{
	if (a == b || (a->is_slice != b->is_slice && streq(a->address, b->address)))
		return true;
	for (unsigned i = 0; i < a->node_count; i++)
		if (!a->nodes[i].shared && gpu_owns_device(b, a->nodes[i].device))
			return true;
	return false;
}

static bool has_only_integrated(const struct inventory *inventory)
{
	for (unsigned i = 0; i < inventory->count; i++)
		if (!inventory->gpus[i].integrated)
			return false;
	return true;
}

struct gpu_set inventory_all(const struct inventory *inventory, enum gpu_vendor vendor)
{
	struct gpu_set all = { 0 };

	for (unsigned i = 0; i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->is_slice && inventory_find_address(inventory, gpu->address) >= 0)
			continue;
		/* AMD's tools count an integrated GPU. quietus does so only on a host with no other. */
		if (gpu->integrated && vendor == GPU_VENDOR_NONE && !has_only_integrated(inventory))
			continue;
		if (!gpu->excluded && !gpu->missing && !gpu->lacks_slices &&
		    answers_to(inventory, gpu, vendor))
			all.has[i] = true;
	}
	return all;
}

struct gpu_set inventory_pool(const struct inventory *inventory, enum gpu_vendor vendor)
{
	struct gpu_set undivided = inventory_all(inventory, vendor), slices = { 0 };

	for (unsigned i = 0; i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];

		if (gpu->is_slice && !gpu->excluded && !gpu->missing && answers_to(inventory, gpu, vendor))
			slices.has[i] = true;
		/* Of the names for one piece of hardware, at most the first is picked. */
		for (unsigned j = 0; j < inventory->count; j++)
			if (j != i && (gpu->is_slice || j > i) && gpus_overlap(gpu, &inventory->gpus[j]))
				undivided.has[j] = false;
	}
	return gpu_set_count(&undivided) > 0 ? undivided : slices;
}

void text_add_gpu_ids(struct text *text, const struct inventory *inventory, const struct gpu_set *set,
                      const char *separator)
{
	const char *before = "";

	gpu_set_foreach(i, set) {
		text_addf(text, "%s%s", before, inventory->gpus[i].id);
		before = separator;
	}
}

bool inventory_parse_ids(const struct inventory *inventory, const char *ids, struct gpu_set *ret)
{
	char id[GPU_ID_SIZE];
	bool complete = true;

	*ret = (struct gpu_set){ 0 };
	while (next_word(&ids, ",", id, sizeof(id))) {
		int found = inventory_find_id(inventory, id);

		if (found >= 0)
			ret->has[found] = true;
		complete &= found >= 0;
	}
	return complete;
}
