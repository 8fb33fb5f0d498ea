/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/nvml.h"

#include <poll.h>

#include "gpu/devices/nvml_report.h"
#include "sys/clock.h"
#include "sys/file.h"

#define REPORT_SIZE_MAX MIB
#define REPORT_END "\nend\n"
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
	struct gpu_set reported, numbered;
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
	while (!has_suffix(report, REPORT_END)) {
		struct pollfd readable = { .fd = fd, .events = POLLIN };
		int r = or_errno(poll(&readable, 1, timeout_until(deadline)));

		if (r > 0)
			r = or_errno(
				read(fd, report + length, REPORT_SIZE_MAX - sizeof(REPORT_END) - length));
		if (r == -EINTR)
			continue;
		if (r <= 0)
			return r < 0 ? r : -ETIMEDOUT;
		length += (size_t)r;
	}
	return 0;
}

/* Returns 0 if there is nothing to ask, and 1 with a whole report. */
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

static void describe_fault(struct gpu_health *health, const struct nvml_line *line)
{
	if (line->result == NVML_GPU_IS_LOST)
		COPY(health->fault, "NVML reports that the driver has lost it");
	else if (line->result == NVML_RESET_REQUIRED || line->recovery == NVML_RECOVERY_RESET)
		COPY(health->fault, "NVML reports that it needs a reset");
	else if (line->recovery == NVML_RECOVERY_REBOOT)
		COPY(health->fault, "NVML reports that the host needs a reboot");
	else if (line->recovery > NVML_RECOVERY_NONE && line->recovery != NVML_RECOVERY_IMEX_DOMAIN)
		COPY(health->fault, "NVML reports that it must be drained");
	else if (line->remap_failed)
		COPY(health->fault, "NVML reports that it has failed to remap bad memory");
	else if (line->unreachable && line->result == NVML_NOT_FOUND)
		COPY(health->fault, "NVML leaves it out, as it does a GPU that failed to initialise");
	else if (line->unreachable)
		FORMAT(health->fault, "NVML cannot reach it: error %d", line->result);
}

static void describe_health(struct gpu_health *health, const struct nvml_line *line)
{
	describe_fault(health, line);
	health->answered = line->result == NVML_SUCCESS;
	health->lists_compute = health->answered && line->lists_compute;
	health->needs_no_recovery = line->recovery == NVML_RECOVERY_NONE;
	if (health->answered || health->fault[0])
		return;
	if (line->result == NVML_VERSION_MISMATCH)
		COPY(health->warning, "NVML does not match the loaded driver");
	else
		FORMAT(health->warning, "NVML failed with error %d", line->result);
}

static void describe_memory(struct gpu_health *health, const struct nvml_line *line)
{
	health->holds_memory =
		line->load.used_bytes > IDLE_BYTES_MAX + (line->counts_reserve ? RESERVE_BYTES_MAX : 0);
	if (health->holds_memory)
		FORMAT(health->warning, "NVML sees %s in use by no process",
		       FORMAT_SIZE(line->load.used_bytes));
}

/* A slice's index begins with that of its GPU. */
static void renumber(struct gpu *gpu, int32_t index)
{
	char slice[sizeof(gpu->index)];

	COPY(slice, strchrnul(gpu->index, ':'));
	FORMAT(gpu->index, "%d%s", index, slice);
}

static void parse_gpu(struct parser *parser, const struct nvml_line *line)
{
	int place = inventory_find_address(parser->inventory, line->address);
	bool has_slices = false;
	struct gpu *gpu;

	parser->gpu = *line;
	for (unsigned i = 0; i < parser->inventory->count; i++) {
		gpu = &parser->inventory->gpus[i];
		if (!streq(gpu->address, line->address))
			continue;
		describe_health(&parser->health[i], line);
		has_slices |= gpu->is_slice;
		/* NVIDIA's tools do not count it among "all" either. */
		gpu->missing |= line->unreachable && line->result == NVML_NOT_FOUND;
		parser->reported.has[i] = true;
		parser->numbered.has[i] = line->index >= 0;
		if (line->index >= 0)
			renumber(gpu, line->index);
	}
	if (place < 0 || line->result != NVML_SUCCESS)
		return;
	gpu = &parser->inventory->gpus[place];
	gpu->load = line->load;
	if (line->uuid[0])
		COPY(gpu->uuid, line->uuid);
	gpu->lacks_slices = line->lacks_slices && !has_slices;
	describe_memory(&parser->health[place], line);
}

static void parse_process(struct parser *parser, const struct nvml_line *line, int slice)
{
	int whole = inventory_find_address(parser->inventory, parser->gpu.address);
	int place = slice >= 0 ? slice : whole;
	struct holder *holder;

	if (place < 0 || parser->gpu.result != NVML_SUCCESS)
		return;
	/* A process accounts for the memory in use. */
	if (whole >= 0) {
		parser->health[whole].warning[0] = '\0';
		parser->health[whole].holds_memory = false;
	}
	holder = holders_add(parser->holders, line->pid, (unsigned)place, parser->ignored);
	if (!holder)
		return;
	holder->only_in_driver = holder_has_ended(holder);
	holder->works_on.has[place] = true;
	holder->computes_on.has[place] |= !line->graphics;
}

static void parse_slice(const struct parser *parser, const struct nvml_line *line, struct gpu *slice)
{
	COPY(slice->uuid, line->uuid);
	slice->load = line->load;
	if (parser->gpu.index >= 0)
		FORMAT(slice->index, "%d:%d", parser->gpu.index, line->index);
}

static void parse_log(struct parser *parser, const struct nvml_line *line)
{
	for (unsigned i = 0; i < parser->inventory->count; i++)
		if (xid_slot_has(line->address, parser->inventory->gpus[i].address))
			parser->health[i].xids = line->xids;
}

static int parse_line(const char *tag, char *pairs, void *context)
{
	struct parser *parser = context;
	struct nvml_line line = { .recovery = NVML_RECOVERY_UNKNOWN };
	int slice, r = fields_parse(pairs, nvml_line_fields, &line);

	if (r < 0)
		return r;
	slice = inventory_find_slice(parser->inventory, parser->gpu.address, (unsigned)line.gpu_instance,
	                             (unsigned)line.compute_instance);
	if (streq(tag, "log"))
		parse_log(parser, &line);
	else if (streq(tag, "library"))
		parser->library_result = line.result;
	else if (streq(tag, "gpu"))
		parse_gpu(parser, &line);
	else if (streq(tag, "process"))
		parse_process(parser, &line, slice);
	else if (streq(tag, "slice") && slice >= 0)
		parse_slice(parser, &line, &parser->inventory->gpus[slice]);
	return 0;
}

static const struct line_type report_lines[] = { { "*", .parse = parse_line }, {} };
static const struct schema report_schema = { NVML_REPORT_KIND, NVML_REPORT_VERSION, .lines = report_lines };

/* NVML renumbers the GPUs when one is missing, and the toolkit uses NVML's indexes. */
static void drop_index_if_taken(const struct parser *parser, struct gpu *gpu)
{
	size_t length = strcspn(gpu->index, ":");

	gpu_set_foreach(i, &parser->numbered) {
		const char *taken = parser->inventory->gpus[i].index;

		if (strcspn(taken, ":") == length && strncmp(taken, gpu->index, length) == 0)
			gpu->index[0] = '\0';
	}
}

void nvml_query(const struct launcher *launcher, struct inventory *inventory, struct holders *holders,
                const char *ignored, struct gpu_health health[static GPUS_MAX])
{
	struct parser parser = { inventory, holders, ignored, health };
	char *report = pages_new(REPORT_SIZE_MAX);
	int r = report ? ask(launcher, inventory, report) : -ENOMEM;
	char *last_newline = report ? strrchr(report, '\n') : NULL;

	/* A dead GPU makes the library hang, so a partial report is parsed too. */
	if (r < 0 && last_newline)
		memcpy(last_newline, REPORT_END, sizeof(REPORT_END));
	if (last_newline)
		r = document_parse(&report_schema, report, &parser) ?: r;
	pages_free(report, REPORT_SIZE_MAX);
	for (unsigned i = 0; i < inventory->count; i++) {
		if (inventory->gpus[i].vendor == GPU_VENDOR_NVIDIA && !parser.numbered.has[i])
			drop_index_if_taken(&parser, &inventory->gpus[i]);
		if (!is_askable(&inventory->gpus[i]) || parser.reported.has[i])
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
