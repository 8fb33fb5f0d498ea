/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stands in for libnvidia-ml.so.1. Each fact is a file in STATE_PATH, named after a GPU's bus id as NVML
 * prints it: BUS.error, BUS.pid, BUS.used-mib, BUS.uuid, BUS.mig-uuid. "init.error" and "init.hang" act on
 * the start. A fact that has no file is that of a healthy, idle GPU.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATE_PATH "/run/quietus-tests/nvml"
#define NOT_SUPPORTED 3
#define NOT_FOUND 6
#define INSUFFICIENT_SIZE 7

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

struct device {
	char bus[32];
	int is_slice;
};

struct process {
	unsigned pid;
	unsigned long long used;
	unsigned gpu_instance, compute_instance;
};

struct memory {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

static int read_fact(const char *subject, const char *fact, char *buffer, unsigned size)
{
	char path[128];
	FILE *file;

	snprintf(path, sizeof(path), STATE_PATH "/%s.%s", subject, fact);
	file = fopen(path, "re");
	if (!file)
		return NOT_SUPPORTED;
	if (!fgets(buffer, (int)size, file))
		buffer[0] = '\0';
	buffer[strcspn(buffer, "\n")] = '\0';
	fclose(file);
	return 0;
}

static int number(const char *subject, const char *fact)
{
	char buffer[32] = "";

	read_fact(subject, fact, buffer, sizeof(buffer));
	return (int)strtol(buffer, NULL, 10);
}

int nvmlInit_v2(void)
{
	puts("a library's chatter");
	fflush(stdout);
	while (number("init", "hang"))
		sleep(1);
	return number("init", "error");
}

int nvmlShutdown(void)
{
	return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, struct device **ret)
{
	static struct device device;

	snprintf(device.bus, sizeof(device.bus), "%s", bus);
	*ret = &device;
	return number(bus, "error");
}

int nvmlDeviceGetUUID(const struct device *device, char *uuid, unsigned size)
{
	return read_fact(device->bus, device->is_slice ? "mig-uuid" : "uuid", uuid, size);
}

int nvmlDeviceGetMemoryInfo_v2(const struct device *device, struct memory *memory)
{
	if (memory->version != (sizeof(*memory) | 2U << 24))
		return NOT_SUPPORTED;
	memory->used = (unsigned long long)number(device->bus, "used-mib") << 20;
	return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const struct device *device, unsigned *count,
                                            struct process *list)
{
	unsigned pid = (unsigned)number(device->bus, "pid"), room = *count;

	*count = pid != 0;
	if (*count > room)
		return INSUFFICIENT_SIZE;
	if (pid)
		list[0] = (struct process){ .pid = pid, .gpu_instance = ~0U, .compute_instance = ~0U };
	return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(const struct device *device, unsigned *count)
{
	*count = 7;
	return 0;
}

/* A GPU that has a "mig-uuid" has one slice: compute instance 0 of GPU instance 1. */
int nvmlDeviceGetMigDeviceHandleByIndex(const struct device *device, unsigned index, struct device **ret)
{
	static struct device slice;
	char uuid[96];

	slice = *device;
	slice.is_slice = 1;
	*ret = &slice;
	return index == 0 && nvmlDeviceGetUUID(&slice, uuid, sizeof(uuid)) == 0 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetGpuInstanceId(const struct device *device, unsigned *id)
{
	*id = 1;
	return 0;
}

int nvmlDeviceGetComputeInstanceId(const struct device *device, unsigned *id)
{
	*id = 0;
	return 0;
}
