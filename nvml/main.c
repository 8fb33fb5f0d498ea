/* SPDX-License-Identifier: Apache-2.0 */
/*
 * quietus-nvml: asks the kernel's log and NVIDIA's library about GPUs. The library may hang, so quietus runs
 * this with a deadline. It runs as root whoever asks, so all of them get the same answer.
 */

#include <dlfcn.h>
#include <stdio.h>

#include "base/parse.h"
#include "gpu/devices/nvml_report.h"
#include "sys/clock.h"
#include "sys/file.h"
#include "sys/kernel_log.h"

#define PROCESSES_MAX 1024
#define SLICES_MAX 64
#define REPORT_SIZE (MIB - 1)
#define FIELD_RECOVERY_ACTION 230
#define SAMPLES_MAX 1024
#define SAMPLES_OF_GPU 1
#define SAMPLES_OF_ENCODER 3
#define SAMPLES_OF_DECODER 4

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

struct nvml_field {
	unsigned id, scope;
	long long timestamp, latency;
	int type, result;
	union {
		unsigned number;
		double widest;
	} value;
};

struct nvml_utilization {
	unsigned gpu, memory;
};

struct nvml_sample {
	unsigned long long wall_us;
	union {
		unsigned percent;
		double widest;
	} value;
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
	int result;

	if (CALL("nvmlDeviceGetMemoryInfo_v2", (device_t, void *), device, &detailed) == NVML_SUCCESS) {
		line->load.used_bytes = detailed.used;
		line->load.total_bytes = detailed.total;
		return;
	}
	result = note(line, CALL("nvmlDeviceGetMemoryInfo", (device_t, void *), device, &plain));
	line->unreachable = result == NVML_UNKNOWN_ERROR;
	line->load.used_bytes = result == NVML_SUCCESS ? plain.used : 0;
	line->load.total_bytes = result == NVML_SUCCESS ? plain.total : 0;
	line->counts_reserve = true;
}

static bool samples_show_work(device_t device, int kind)
{
	static struct nvml_sample samples[SAMPLES_MAX];
	unsigned long long since_us = (wall_ms() - GPU_SAMPLES_SPAN_MS) * 1000;
	unsigned count = SAMPLES_MAX;
	int type = 0;

	if (CALL("nvmlDeviceGetSamples", (device_t, int, unsigned long long, int *, unsigned *, void *),
	         device, kind, since_us, &type, &count, samples) != NVML_SUCCESS)
		return false;
	for (unsigned i = 0; i < MIN(count, SAMPLES_MAX); i++)
		if (samples[i].value.percent > 0)
			return true;
	return false;
}

/* The rate covers a second at most, and leaves out video. A GPU in MIG mode has none. */
static void read_utilization(device_t device, struct gpu_load *load)
{
	struct nvml_utilization rates = { 0 };

	if (CALL("nvmlDeviceGetUtilizationRates", (device_t, void *), device, &rates) != NVML_SUCCESS)
		return;
	load->has_utilization = true;
	load->utilization_percent = rates.gpu;
	load->worked_lately = rates.gpu > 0 || samples_show_work(device, SAMPLES_OF_GPU) ||
	                      samples_show_work(device, SAMPLES_OF_ENCODER) ||
	                      samples_show_work(device, SAMPLES_OF_DECODER);
}

/* Older drivers and most consumer GPUs know neither, so a failure here says nothing. */
static void read_faults(device_t device, struct nvml_line *line)
{
	struct nvml_field field = { .id = FIELD_RECOVERY_ACTION };
	unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;

	if (CALL("nvmlDeviceGetFieldValues", (device_t, int, void *), device, 1, &field) == NVML_SUCCESS &&
	    field.result == NVML_SUCCESS)
		line->recovery = (int32_t)(field.value.number & INT32_MAX);
	if (CALL("nvmlDeviceGetRemappedRows", (device_t, unsigned *, unsigned *, unsigned *, unsigned *),
	         device, &corrected, &uncorrected, &pending, &failed) == NVML_SUCCESS)
		line->remap_failed = failed;
}

/* Returns whether the driver has such a list. */
static bool add_processes(struct text *text, device_t device, const char *kind, struct nvml_line *gpu)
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
		return false;
	for (unsigned i = 0; i < MIN(count, PROCESSES_MAX); i++) {
		struct nvml_line line = {
			.pid = (int32_t)(processes[i].pid & INT32_MAX),
			.gpu_instance = MAX((int32_t)processes[i].gpu_instance, -1),
			.compute_instance = MAX((int32_t)processes[i].compute_instance, -1),
			.graphics = streq(kind, "Graphics"),
		};

		fields_print(text, "process", nvml_line_fields, &line);
	}
	return true;
}

static void add_slices(struct text *text, device_t device, struct nvml_line *gpu)
{
	int32_t count = number_of("nvmlDeviceGetMaxMigDeviceCount", device);
	unsigned mode = 0, pending = 0;

	if (CALL("nvmlDeviceGetMigMode", (device_t, unsigned *, unsigned *), device, &mode, &pending) ==
	    NVML_SUCCESS)
		gpu->lacks_slices = mode;
	for (int32_t i = 0; i < MIN(count, SLICES_MAX); i++) {
		struct nvml_line line = { .index = i };
		device_t slice = NULL;

		if (CALL("nvmlDeviceGetMigDeviceHandleByIndex", (device_t, unsigned, device_t *), device,
		         (unsigned)i, &slice) != NVML_SUCCESS)
			continue;
		line.gpu_instance = number_of("nvmlDeviceGetGpuInstanceId", slice);
		line.compute_instance = number_of("nvmlDeviceGetComputeInstanceId", slice);
		read_uuid(slice, &line);
		read_memory(slice, &line);
		gpu->lacks_slices = false;
		fields_print(text, "slice", nvml_line_fields, &line);
	}
}

static int find_device(const char *address, const char *uuid, device_t *ret)
{
	char bus_id[32];
	int result, by_uuid = NVML_ABSENT;

	/* The form that NVML itself prints: upper case, with a domain of eight digits. */
	FORMAT(bus_id, "%.*s%s", (int)(8 - MIN(strcspn(address, ":"), 8)), "00000000", address);
	for (char *c = bus_id; *c; c++)
		if (*c >= 'a' && *c <= 'f')
			*c = (char)(*c - 'a' + 'A');
	result = CALL("nvmlDeviceGetHandleByPciBusId_v2", (const char *, device_t *), bus_id, ret);
	if ((result == NVML_ABSENT || result == NVML_NOT_FOUND) && uuid[0])
		by_uuid = CALL("nvmlDeviceGetHandleByUUID", (const char *, device_t *), uuid, ret);
	return by_uuid == NVML_ABSENT ? result : by_uuid;
}

static void add_gpu(struct text *report, const char *question)
{
	static char buffer[REPORT_SIZE];
	struct text details = TEXT(buffer);
	struct nvml_line line = { .index = -1, .recovery = NVML_RECOVERY_UNKNOWN };
	char uuid[GPU_UUID_SIZE] = "";
	device_t device = NULL;

	if (!next_word(&question, " ", line.address, sizeof(line.address)))
		return;
	next_word(&question, " ", uuid, sizeof(uuid));
	if (note(&line, find_device(line.address, uuid, &device)) == NVML_SUCCESS) {
		line.index = number_of("nvmlDeviceGetIndex", device);
		read_uuid(device, &line);
		read_memory(device, &line);
		read_utilization(device, &line.load);
		read_faults(device, &line);
		line.lists_compute = add_processes(&details, device, "Compute", &line);
		add_processes(&details, device, "Graphics", &line);
		add_processes(&details, device, "MPSCompute", &line);
		add_slices(&details, device, &line);
	} else {
		/* A permission error says nothing about the GPU. */
		line.unreachable = line.result != NVML_SUCCESS && line.result != NVML_NO_PERMISSION;
	}
	fields_print(report, "gpu", nvml_line_fields, &line);
	text_add(report, buffer);
}

/* `context` is GPUS_MAX lines, of which those in use come first. */
static void note_xid(char *record, void *context)
{
	struct nvml_line *lines = context;
	struct xid xid;

	if (!xid_parse(record, &xid))
		return;
	for (struct nvml_line *line = lines; line < lines + GPUS_MAX; line++)
		if (!line->address[0] || streq(line->address, xid.slot)) {
			COPY(line->address, xid.slot);
			xid_state_update(&line->xids, &xid);
			return;
		}
}

static void add_log(struct text *report)
{
	static struct nvml_line lines[GPUS_MAX];
	cleanup_close int log = kernel_log_open();

	kernel_log_read(log, UINT_MAX, note_xid, lines);
	for (size_t i = 0; i < GPUS_MAX; i++)
		if (lines[i].xids.sequence > 0)
			fields_print(report, "log", nvml_line_fields, &lines[i]);
}

/* Before each step that may hang. */
static int send_new_lines(int output, const struct text *report)
{
	static size_t sent;
	int r = write_all(output, report->data + sent, report->length - sent);

	sent = report->length;
	return r;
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
	document_begin(&report, NVML_REPORT_KIND, NVML_REPORT_VERSION);
	add_log(&report);
	send_new_lines(output, &report);
	library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
	if (library)
		start.result = CALL("nvmlInit_v2", (void));
	fields_print(&report, "library", nvml_line_fields, &start);
	for (const char *line; start.result == NVML_SUCCESS && (line = lines_next(&questions));) {
		add_gpu(&report, line);
		send_new_lines(output, &report);
	}
	r = document_end(&report) ?: send_new_lines(output, &report);
	if (start.result == NVML_SUCCESS)
		CALL("nvmlShutdown", (void));
	return r < 0;
}
