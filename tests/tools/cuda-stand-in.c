/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stands in for libcuda.so.1, as far as tests/hardware/run calls it. As with the real one, a GPU is visible
 * if its node is not denied and CUDA_VISIBLE_DEVICES does not leave it out.
 *
 * GPU N is NODE_PATH and N, with the UUID of tests/fixtures/gpu-host. A process that allocates locks the
 * GPU's MEMORY_PATH, so no other can allocate until it has died.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define NODE_PATH "/run/quietus-tests/dev/nvidia"
#define MEMORY_PATH "/run/quietus-tests/nvml/memory"
#define GPUS 2
#define OUT_OF_MEMORY 2
#define NO_DEVICE 100

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static const unsigned char uuids[GPUS][16] = {
	{ 0xaa, 0xaa, 0xaa, 0xaa, 0, 0, 0x40, 0, 0x80, 0, 0, 0, 0, 0, 0, 0x0a },
	{ 0xbb, 0xbb, 0xbb, 0xbb, 0, 0, 0x40, 0, 0x80, 0, 0, 0, 0, 0, 0, 0x0b },
};
static int visible[GPUS], visible_count, current;

static int open_for(const char *prefix, int gpu, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "%s%d", prefix, gpu);
	return open(path, flags | O_CLOEXEC, 0666);
}

int cuInit(unsigned flags)
{
	const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
	char prefix[16];

	visible_count = 0;
	for (int gpu = 0, number = 0; gpu < GPUS; gpu++) {
		/* No driver is behind the node, so an open that is allowed fails too. */
		if (open_for(NODE_PATH, gpu, O_RDWR) < 0 && errno == EPERM)
			continue;
		snprintf(prefix, sizeof(prefix), "GPU-%02x", uuids[gpu][0]);
		if (!wanted || strstr(wanted, prefix) || (wanted[0] != 'G' && strchr(wanted, '0' + number)))
			visible[visible_count++] = gpu;
		number++;
	}
	return visible_count > 0 ? 0 : NO_DEVICE;
}

int cuDeviceGetCount(int *count)
{
	*count = visible_count;
	return 0;
}

int cuDeviceGet(int *device, int number)
{
	*device = visible[number];
	return 0;
}

int cuDeviceGetUuid(unsigned char *uuid, int device)
{
	memcpy(uuid, uuids[device], sizeof(uuids[0]));
	return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	current = device;
	*context = &current;
	return open_for(NODE_PATH, device, O_PATH) < 0 ? NO_DEVICE : 0;
}

int cuCtxSetCurrent(void *context)
{
	return 0;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
	*free_bytes = *total_bytes = 1 << 30;
	return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t size)
{
	*address = 1;
	return flock(open_for(MEMORY_PATH, current, O_RDWR | O_CREAT), LOCK_EX | LOCK_NB) < 0 ? OUT_OF_MEMORY
	                                                                                      : 0;
}

int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t size)
{
	return 0;
}

int cuCtxSynchronize(void)
{
	return 0;
}
