/* SPDX-License-Identifier: Apache-2.0 */
#include "stats/report.h"

#include <endian.h>

#include "base/parse.h"
#include "base/text.h"

#define VARINT_MAX 10

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_LENGTH = 2,
};

static void insert(struct report *report, size_t offset, const void *bytes, size_t length)
{
	report->truncated |= length > report->size - report->length;
	if (report->truncated)
		return;
	memmove(report->bytes + offset + length, report->bytes + offset, report->length - offset);
	memcpy(report->bytes + offset, bytes, length);
	report->length += length;
}

static void insert_varint(struct report *report, size_t offset, uint64_t number)
{
	uint8_t bytes[VARINT_MAX];
	size_t length = 0;

	for (; number >= 0x80; number >>= 7)
		bytes[length++] = (uint8_t)(number | 0x80);
	bytes[length++] = (uint8_t)number;
	insert(report, offset, bytes, length);
}

static void add_tag(struct report *report, unsigned field, enum wire_type type)
{
	insert_varint(report, report->length, field << 3 | type);
}

void report_repeated_number(struct report *report, unsigned field, uint64_t number)
{
	add_tag(report, field, WIRE_VARINT);
	insert_varint(report, report->length, number);
}

void report_number(struct report *report, unsigned field, uint64_t number)
{
	if (number)
		report_repeated_number(report, field, number);
}

static void report_double(struct report *report, unsigned field, double number)
{
	uint64_t bits;

	memcpy(&bits, &number, sizeof(bits));
	bits = htole64(bits);
	add_tag(report, field, WIRE_64_BITS);
	insert(report, report->length, &bits, sizeof(bits));
}

size_t report_open(struct report *report, unsigned field)
{
	add_tag(report, field, WIRE_LENGTH);
	return report->length;
}

void report_close(struct report *report, size_t opened)
{
	insert_varint(report, opened, report->length - opened);
}

void report_string(struct report *report, unsigned field, const char *string, size_t length)
{
	size_t opened = report_open(report, field);

	insert(report, report->length, string, length);
	report_close(report, opened);
}

/* "max", a whole number, or one of the kernel's averages, which have two decimals. */
static void report_named(struct report *report, const char *names, const char *name, const char *value)
{
	int index = parse_choice(names, name);
	uint64_t number = UINT64_MAX, hundredths;

	if (index < 0 || (!skip_prefix(value, "max") && parse_digits(&value, 10, &number) < 0))
		return;
	if (*value++ == '.' && parse_digits(&value, 10, &hundredths) >= 0)
		report_double(report, (unsigned)index + 1, (double)(number * 100 + hundredths) / 100);
	else
		report_number(report, (unsigned)index + 1, number);
}

void report_keys(struct report *report, int dir, const char *file, const char *names)
{
	cleanup_close int fd = dir < 0 ? -1 : file_open(dir, file, O_RDONLY);
	struct lines lines = { .fd = fd };

	for (char *value; (value = lines_next(&lines));) {
		const char *key = strsep(&value, " ");

		if (value)
			report_named(report, names, key, value);
	}
}

void report_files(struct report *report, int dir, const char *prefix, const char *names)
{
	char name[32], file[128], value[32];

	for (const char *cursor = names; dir >= 0 && next_word(&cursor, "|", name, sizeof(name));)
		if (!streq(name, "-") && FORMAT(file, "%s%s", prefix, name) &&
		    file_read(dir, file, value, sizeof(value)) > 0)
			report_named(report, names, name, value);
}

void report_pairs(struct report *report, const char *line, const char *names)
{
	char pair[64];

	while (next_word(&line, " ", pair, sizeof(pair))) {
		char *value = pair;
		const char *key = strsep(&value, "=");

		if (value)
			report_named(report, names, key, value);
	}
}

void report_lines(struct report *report, unsigned field, int dir, const char *file, report_line_fn visit)
{
	cleanup_close int fd = dir < 0 ? -1 : file_open(dir, file, O_RDONLY);
	struct lines lines = { .fd = fd };

	for (const char *line; (line = lines_next(&lines));)
		visit(report, field, line);
}

int open_controller(const struct cgroup_id *cgroup, const char *controller)
{
	const struct cgroup_dir *dir = cgroup_id_find(cgroup, controller);

	return dir ? cgroup_dir_open(cgroup, dir) : -ENOENT;
}

bool parse_device(const char **cursor, uint64_t *ret_major, uint64_t *ret_minor)
{
	return parse_digits(cursor, 10, ret_major) >= 0 && *(*cursor)++ == ':' &&
	       parse_digits(cursor, 10, ret_minor) >= 0;
}

/* "mlx4_0 hca_handle=2 hca_object=max" */
static void report_rdma_device(struct report *report, unsigned field, const char *line)
{
	size_t entry = report_open(report, field);

	report_string(report, 1, line, strcspn(line, " "));
	report_pairs(report, line, "-|hca_handle|hca_object");
	report_close(report, entry);
}

void report_rdma(struct report *report, unsigned field, int dir)
{
	size_t rdma;

	if (dir < 0)
		return;
	rdma = report_open(report, field);
	report_lines(report, 1, dir, "rdma.current", report_rdma_device);
	report_lines(report, 2, dir, "rdma.max", report_rdma_device);
	report_close(report, rdma);
}

void report_page_sizes(struct report *report, unsigned field, int dir, const char *usage, page_size_fn visit)
{
	cleanup_dir struct dir files = { .fd = -1 };

	if (dir < 0 || dir_open(&files, dir, ".") < 0)
		return;
	for (const char *name; (name = dir_next(&files));) {
		const char *rest = skip_prefix(name, "hugetlb.");
		char size[16], prefix[32];
		size_t entry;

		if (!rest || !next_word(&rest, ".", size, sizeof(size)) ||
		    !streq(rest + strspn(rest, "."), usage))
			continue;
		FORMAT(prefix, "hugetlb.%s.", size);
		entry = report_open(report, field);
		visit(report, dir, prefix, size);
		report_close(report, entry);
	}
}
