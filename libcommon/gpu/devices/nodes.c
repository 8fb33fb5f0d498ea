/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/nodes.h"

#include <sys/sysmacros.h>

#include "gpu/devices/discover.h"
#include "sys/child.h"
#include "sys/dir.h"
#include "sys/program.h"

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
	uvm = driver_major("nvidia-uvm");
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
	return uvm_node_exists() || driver_major("nvidia-uvm") != 0;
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
