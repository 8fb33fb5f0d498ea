/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stands in for libnvidia-ml.so.1. Each fact is a file in STATE_PATH, named after a GPU's bus id as NVML
 * prints it: BUS.error (in place of its handle), BUS.memory-error, BUS.hang, BUS.index, BUS.recovery,
 * BUS.remap-failed, BUS.remap-pending, BUS.pid, BUS.graphics-pid, BUS.list-error,
 * BUS.used-mib, BUS.total-mib, BUS.utilization, BUS.sample (of the last seconds), BUS.uuid, BUS.mig-mode,
 * BUS.mig-uuid. "init.error" and "init.hang" act on the start. A fact that has no file is that of a healthy,
 * idle GPU with an old driver.
 *
 * Like the real library it keeps the GPUs open until its shutdown, which "shutdown.hang" puts off. It takes
 * the nodes in NODES_PATTERN for them.
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATE_PATH "/run/quietus-tests/nvml"
#define NODES_PATTERN "/run/quietus-tests/dev/nvidia[0-9]*"
#define FIELD_RECOVERY_ACTION 230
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

struct sample {
	unsigned long long time;
	unsigned percent, rest_of_value;
};

struct field {
	unsigned id, scope;
	long long timestamp, latency;
	int type, result;
	unsigned value, rest_of_value;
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

static int optional_number(const char *subject, const char *fact, unsigned *ret)
{
	char buffer[32];

	*ret = (unsigned)number(subject, fact);
	return read_fact(subject, fact, buffer, sizeof(buffer));
}

static void hang_if_told(const char *subject)
{
	while (number(subject, "hang"))
		usleep(50000);
}

static void open_nodes(void)
{
	static int held[16];
	glob_t nodes;

	if (glob(NODES_PATTERN, 0, NULL, &nodes) != 0)
		return;
	for (size_t i = 0; i < nodes.gl_pathc && i < sizeof(held) / sizeof(held[0]); i++)
		held[i] = open(nodes.gl_pathv[i], O_PATH | O_CLOEXEC); /* since no driver is behind them */
	globfree(&nodes);
}

int nvmlInit_v2(void)
{
	puts("a library's chatter");
	fflush(stdout);
	hang_if_told("init");
	open_nodes();
	return number("init", "error");
}

int nvmlShutdown(void)
{
	hang_if_told("shutdown");
	return 0;
}

/* It leaves out a GPU whose node is denied. No driver is behind the others, so no open succeeds. */
int nvmlDeviceGetCount_v2(unsigned *count)
{
	glob_t nodes;

	*count = 0;
	if (glob(NODES_PATTERN, 0, NULL, &nodes) != 0)
		return 0;
	for (size_t i = 0; i < nodes.gl_pathc; i++)
		*count += open(nodes.gl_pathv[i], O_RDWR | O_CLOEXEC) >= 0 || errno != EPERM;
	globfree(&nodes);
	return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, struct device **ret)
{
	static struct device device;

	snprintf(device.bus, sizeof(device.bus), "%s", bus);
	*ret = &device;
	hang_if_told(bus);
	return number(bus, "error");
}

int nvmlDeviceGetIndex(const struct device *device, unsigned *index)
{
	return optional_number(device->bus, "index", index);
}

int nvmlDeviceGetFieldValues(const struct device *device, int count, struct field *fields)
{
	for (struct field *field = fields; field < fields + count; field++)
		field->result = field->id == FIELD_RECOVERY_ACTION
		                        ? optional_number(device->bus, "recovery", &field->value)
		                        : NOT_SUPPORTED;
	return 0;
}

int nvmlDeviceGetRemappedRows(const struct device *device, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed)
{
	*corrected = 0;
	*uncorrected = *pending = (unsigned)number(device->bus, "remap-pending");
	*failed = (unsigned)number(device->bus, "remap-failed");
	return 0;
}

int nvmlDeviceGetMigMode(const struct device *device, unsigned *current, unsigned *pending)
{
	*pending = 0;
	return optional_number(device->bus, "mig-mode", current);
}

int nvmlDeviceGetMemoryInfo(const struct device *device, void *memory)
{
	return number(device->bus, "memory-error") ?: NOT_SUPPORTED;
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
	memory->total = (unsigned long long)number(device->bus, "total-mib") << 20;
	return number(device->bus, "memory-error");
}

int nvmlDeviceGetUtilizationRates(const struct device *device, unsigned rates[2])
{
	return optional_number(device->bus, "utilization", &rates[0]);
}

int nvmlDeviceGetSamples(const struct device *device, int kind, unsigned long long since, int *type,
                         unsigned *count, struct sample *samples)
{
	*type = 1;
	*count = 1;
	samples[0].time = since + 1;
	return optional_number(device->bus, "sample", &samples[0].percent);
}

static int list_processes(const struct device *device, const char *fact, unsigned *count,
                          struct process *list)
{
	unsigned pid = (unsigned)number(device->bus, fact), room = *count;

	*count = pid != 0;
	if (*count > room)
		return INSUFFICIENT_SIZE;
	if (pid)
		list[0] = (struct process){ .pid = pid, .gpu_instance = ~0U, .compute_instance = ~0U };
	return number(device->bus, "list-error");
}

int nvmlDeviceGetComputeRunningProcesses_v3(const struct device *device, unsigned *count,
                                            struct process *list)
{
	return list_processes(device, "pid", count, list);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(const struct device *device, unsigned *count,
                                             struct process *list)
{
	return list_processes(device, "graphics-pid", count, list);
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
