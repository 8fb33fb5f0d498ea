/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/nvml.h"

#include <poll.h>

#include "gpu/devices/nvml_report.h"
#include "sys/clock.h"
#include "sys/installation.h"

#define REPORT_SIZE_MAX MIB
/* An idle GPU is never quite empty, and older drivers count their own reserve as used. */
#define IDLE_BYTES_MAX (256 * MIB)
#define RESERVE_BYTES_MAX (1024 * MIB)

struct parser {
	struct inventory *inventory;
	struct holders *holders;
	const char *ignored;
	struct gpu_health *health;
	int library_result;
	struct nvml_line gpu; /* the last "gpu" line */
};

/* The library comes with the driver, and only the dynamic linker knows where it is. */
bool gpu_nvml_is_installed(void)
{
	return access(NVIDIA_PROC_PATH, F_OK) == 0 && access(INSTALLED(NVML_HELPER_PATH), X_OK) == 0;
}

static bool is_askable(const struct gpu *gpu)
{
	return gpu->vendor == GPU_VENDOR_NVIDIA && !gpu->excluded && !gpu->missing;
}

/* Returns how many GPUs it asks about. */
static int write_question(int fd, const struct inventory *inventory)
{
	char line[GPU_ADDRESS_SIZE + GPU_UUID_SIZE + 2];
	const char *previous = "";
	int count = 0;

	for (unsigned i = 0; i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];
		int r;

		if (!is_askable(gpu) || streq(gpu->address, previous))
			continue;
		previous = gpu->address;
		FORMAT(line, "%s %s\n", gpu->address, gpu->is_slice ? "" : gpu->uuid);
		r = write_all(fd, line, strlen(line));
		if (r < 0)
			return r;
		count++;
	}
	return lseek(fd, 0, SEEK_SET) < 0 ? last_error() : count;
}

static int read_report(int fd, char *report)
{
	uint64_t deadline = now_ms() + NVML_LIMIT_MS;
	size_t length = 0;

	/* The report is complete at its last line, however long the library then takes to shut down. */
	while (!has_suffix(report, "\nend\n")) {
		struct pollfd readable = { .fd = fd, .events = POLLIN };
		int r = or_errno(poll(&readable, 1, timeout_until(deadline)));

		if (r > 0)
			r = or_errno(read(fd, report + length, REPORT_SIZE_MAX - 1 - length));
		if (r == -EINTR)
			continue;
		if (r <= 0)
			return r < 0 ? r : -ETIMEDOUT;
		length += (size_t)r;
	}
	return 0;
}

/* Returns 0 if there is nothing to ask, and 1 with a report. */
static int ask(const struct launcher *launcher, const struct inventory *inventory, char *report)
{
	cleanup_close int question = memory_file("", 0);
	int ends[2], r = question < 0 ? question : write_question(question, inventory);

	if (r <= 0)
		return r;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	r = launcher_run(launcher, question, ends[1]);
	close(ends[1]);
	if (r == 0)
		r = read_report(ends[0], report);
	close(ends[0]);
	return r < 0 ? r : 1;
}

static void describe_result(struct gpu_health *health, int result)
{
	health->lost = result == NVML_GPU_IS_LOST || result == NVML_RESET_REQUIRED;
	if (result == NVML_GPU_IS_LOST)
		COPY(health->warning, "NVML reports that the driver has lost it");
	else if (result == NVML_RESET_REQUIRED)
		COPY(health->warning, "NVML reports that it needs a reset");
	else if (result == NVML_VERSION_MISMATCH)
		COPY(health->warning, "NVML does not match the loaded driver");
	else
		FORMAT(health->warning, "NVML failed with error %d", result);
}

static void parse_gpu(struct parser *parser, const struct nvml_line *line)
{
	int place = inventory_find_address(parser->inventory, line->address);
	struct gpu *gpu;
	struct text warning;

	parser->gpu = *line;
	for (unsigned i = 0; line->result != NVML_SUCCESS && i < parser->inventory->count; i++)
		if (streq(parser->inventory->gpus[i].address, line->address))
			describe_result(&parser->health[i], line->result);
	if (place < 0 || line->result != NVML_SUCCESS)
		return;
	gpu = &parser->inventory->gpus[place];
	if (line->uuid[0])
		COPY(gpu->uuid, line->uuid);
	if (line->index >= 0)
		FORMAT(gpu->index, "%d", line->index);
	if (line->used_bytes <= IDLE_BYTES_MAX + (line->counts_reserve ? RESERVE_BYTES_MAX : 0))
		return;
	warning = TEXT(parser->health[place].warning);
	text_add(&warning, "NVML sees ");
	text_add_size(&warning, line->used_bytes);
	text_add(&warning, " in use by no process");
}

static void parse_process(struct parser *parser, const struct nvml_line *line, int slice)
{
	int whole = inventory_find_address(parser->inventory, parser->gpu.address);
	int place = slice >= 0 ? slice : whole;
	struct holder *holder;

	if (place < 0 || parser->gpu.result != NVML_SUCCESS)
		return;
	/* The memory in use is explained. */
	if (whole >= 0)
		parser->health[whole].warning[0] = '\0';
	holder = holders_add(parser->holders, line->pid, (unsigned)place, parser->ignored);
	if (holder)
		holder->from_nvml = true;
}

static void parse_slice(const struct parser *parser, const struct nvml_line *line, struct gpu *slice)
{
	COPY(slice->uuid, line->uuid);
	if (parser->gpu.index >= 0)
		FORMAT(slice->index, "%d:%d", parser->gpu.index, line->index);
}

static int parse_line(const char *tag, char *pairs, void *context)
{
	struct parser *parser = context;
	struct nvml_line line = { 0 };
	int slice, r = fields_parse(pairs, nvml_line_fields, &line);

	if (r < 0)
		return r;
	slice = inventory_find_slice(parser->inventory, parser->gpu.address, (unsigned)line.gpu_instance,
	                             (unsigned)line.compute_instance);
	if (streq(tag, "library"))
		parser->library_result = line.result;
	else if (streq(tag, "gpu"))
		parse_gpu(parser, &line);
	else if (streq(tag, "process"))
		parse_process(parser, &line, slice);
	else if (streq(tag, "slice") && slice >= 0)
		parse_slice(parser, &line, &parser->inventory->gpus[slice]);
	return 0;
}

void nvml_query(const struct launcher *launcher, struct inventory *inventory, struct holders *holders,
                const char *ignored, struct gpu_health health[static GPUS_MAX])
{
	struct parser parser = { inventory, holders, ignored, health };
	char *report = pages_new(REPORT_SIZE_MAX);
	int r = report ? ask(launcher, inventory, report) : -ENOMEM;

	if (r > 0)
		r = document_parse(report, NVML_REPORT_KIND, NVML_REPORT_VERSION, parse_line, &parser);
	pages_free(report, REPORT_SIZE_MAX);
	for (unsigned i = 0; i < inventory->count; i++) {
		if (!is_askable(&inventory->gpus[i]))
			continue;
		if (r < 0)
			COPY(health[i].warning, "NVML did not answer");
		else if (parser.library_result > NVML_SUCCESS)
			FORMAT(health[i].warning, "NVML cannot start: error %d%s", parser.library_result,
			       parser.library_result == NVML_VERSION_MISMATCH
			               ? ", it does not match the driver"
			               : "");
	}
}
