/* SPDX-License-Identifier: Apache-2.0 */
/* quietus-nvml: asks NVIDIA's library about GPUs. It may hang, so quietus runs it with a deadline. */

#include <dlfcn.h>
#include <stdio.h>

#include "base/parse.h"
#include "gpu/devices/nvml_report.h"
#include "sys/file.h"

#define PROCESSES_MAX 1024
#define SLICES_MAX 64
#define REPORT_SIZE (MIB - 1)

/* The library's types, which are part of its stable ABI. */
typedef struct nvml_device *device_t;

struct nvml_process {
	unsigned pid;
	unsigned long long used_bytes;
	unsigned gpu_instance, compute_instance;
};

struct nvml_memory {
	unsigned long long total, free, used;
};

struct nvml_memory_v2 {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

static void *library;

/* A function that this driver's library lacks gives NVML_ABSENT. */
#define CALL(name, parameters, ...)                                                                          \
	({                                                                                                   \
		int(*function_) parameters = dlsym(library, name); /* NOLINT(bugprone-macro-parentheses) */  \
		function_ ? function_(__VA_ARGS__) : NVML_ABSENT;                                            \
	})

/* Keeps the first real failure, unless a later one says that the GPU is lost. */
static int note(struct nvml_line *line, int result)
{
	bool lost = result == NVML_GPU_IS_LOST || result == NVML_RESET_REQUIRED;

	if (lost || (line->result == NVML_SUCCESS && result > NVML_SUCCESS && result != NVML_NOT_SUPPORTED))
		line->result = result;
	return result;
}

static int32_t number_of(const char *function, device_t device)
{
	unsigned number = 0;

	return CALL(function, (device_t, unsigned *), device, &number) == NVML_SUCCESS ? (int32_t)number : -1;
}

static void read_uuid(device_t device, struct nvml_line *line)
{
	char uuid[96] = "";

	if (CALL("nvmlDeviceGetUUID", (device_t, char *, unsigned), device, uuid, sizeof(uuid) - 1) ==
	    NVML_SUCCESS)
		COPY(line->uuid, uuid);
}

static void read_memory(device_t device, struct nvml_line *line)
{
	struct nvml_memory_v2 detailed = { .version = sizeof(detailed) | 2U << 24 };
	struct nvml_memory plain = { 0 };

	if (CALL("nvmlDeviceGetMemoryInfo_v2", (device_t, void *), device, &detailed) == NVML_SUCCESS) {
		line->used_bytes = detailed.used;
		return;
	}
	if (note(line, CALL("nvmlDeviceGetMemoryInfo", (device_t, void *), device, &plain)) == NVML_SUCCESS)
		line->used_bytes = plain.used;
	line->counts_reserve = true;
}

static void add_processes(struct text *text, device_t device, const char *kind, struct nvml_line *gpu)
{
	static struct nvml_process processes[PROCESSES_MAX];
	unsigned count = PROCESSES_MAX;
	int result = NVML_ABSENT;
	char name[64];

	for (int version = 3; version >= 2 && result == NVML_ABSENT; version--) {
		FORMAT(name, "nvmlDeviceGet%sRunningProcesses_v%d", kind, version);
		result = CALL(name, (device_t, unsigned *, void *), device, &count, processes);
	}
	if (note(gpu, result) != NVML_SUCCESS)
		return;
	for (unsigned i = 0; i < MIN(count, PROCESSES_MAX); i++) {
		struct nvml_line line = {
			.pid = (int32_t)(processes[i].pid & INT32_MAX),
			.gpu_instance = MAX((int32_t)processes[i].gpu_instance, -1),
			.compute_instance = MAX((int32_t)processes[i].compute_instance, -1),
		};

		fields_print(text, "process", nvml_line_fields, &line);
	}
}

static void add_slices(struct text *text, device_t device)
{
	int32_t count = number_of("nvmlDeviceGetMaxMigDeviceCount", device);

	for (int32_t i = 0; i < MIN(count, SLICES_MAX); i++) {
		struct nvml_line line = { .index = i };
		device_t slice = NULL;

		if (CALL("nvmlDeviceGetMigDeviceHandleByIndex", (device_t, unsigned, device_t *), device,
		         (unsigned)i, &slice) != NVML_SUCCESS)
			continue;
		line.gpu_instance = number_of("nvmlDeviceGetGpuInstanceId", slice);
		line.compute_instance = number_of("nvmlDeviceGetComputeInstanceId", slice);
		read_uuid(slice, &line);
		fields_print(text, "slice", nvml_line_fields, &line);
	}
}

static int find_device(const char *address, const char *uuid, device_t *ret)
{
	char bus_id[32];
	int result;

	/* The form that NVML itself prints: upper case, with a domain of eight digits. */
	FORMAT(bus_id, "%.*s%s", (int)(8 - MIN(strcspn(address, ":"), 8)), "00000000", address);
	for (char *c = bus_id; *c; c++)
		if (*c >= 'a' && *c <= 'f')
			*c = (char)(*c - 'a' + 'A');
	result = CALL("nvmlDeviceGetHandleByPciBusId_v2", (const char *, device_t *), bus_id, ret);
	if ((result == NVML_ABSENT || result == NVML_NOT_FOUND) && uuid[0])
		result = CALL("nvmlDeviceGetHandleByUUID", (const char *, device_t *), uuid, ret);
	return result;
}

static void add_gpu(struct text *report, const char *question)
{
	static char buffer[REPORT_SIZE];
	struct text details = TEXT(buffer);
	struct nvml_line line = { .index = -1 };
	char uuid[GPU_UUID_SIZE] = "";
	device_t device = NULL;

	if (!next_word(&question, " ", line.address, sizeof(line.address)))
		return;
	next_word(&question, " ", uuid, sizeof(uuid));
	if (note(&line, find_device(line.address, uuid, &device)) == NVML_SUCCESS) {
		line.index = number_of("nvmlDeviceGetIndex", device);
		read_uuid(device, &line);
		read_memory(device, &line);
		add_processes(&details, device, "Compute", &line);
		add_processes(&details, device, "Graphics", &line);
		add_processes(&details, device, "MPSCompute", &line);
		add_slices(&details, device);
	}
	fields_print(report, "gpu", nvml_line_fields, &line);
	text_add(report, buffer);
}

int main(int argc, char **argv)
{
	static char buffer[REPORT_SIZE];
	struct text report = TEXT(buffer);
	struct lines questions = { .fd = STDIN_FILENO };
	struct nvml_line start = { .result = NVML_ABSENT };
	/* Whatever the library prints must stay out of the report. */
	cleanup_close int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	int r;

	if (argc > 1 || isatty(STDIN_FILENO)) {
		fputs("quietus-nvml: quietus runs this program itself; try `quietus gpu list`\n", stderr);
		return 2;
	}
	if (output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return 1;
	library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
	if (library)
		start.result = CALL("nvmlInit_v2", (void));
	document_begin(&report, NVML_REPORT_KIND, NVML_REPORT_VERSION);
	fields_print(&report, "library", nvml_line_fields, &start);
	for (const char *line; start.result == NVML_SUCCESS && (line = lines_next(&questions));)
		add_gpu(&report, line);
	r = document_end(&report) ?: write_all(output, buffer, report.length);
	if (start.result == NVML_SUCCESS)
		CALL("nvmlShutdown", (void));
	return r < 0;
}
