/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/configured.h"

#include "base/memory.h"
#include "base/parse.h"
#include "gpu/devices/discover.h"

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

/* Gives a listed GPU all that discovery knows of it, but for its id and its nodes. */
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
