/* SPDX-License-Identifier: Apache-2.0 */
#include "stats/fill.h"

#include "base/parse.h"
#include "base/text.h"

static void set_number(void *message, const char *name, const char *value)
{
	const ProtobufCFieldDescriptor *field;
	void *place = message_field(message, name, &field);
	uint64_t number = UINT64_MAX, hundredths = 0;

	if (!place || field->label == PROTOBUF_C_LABEL_REPEATED ||
	    (!skip_prefix(value, "max") && parse_digits(&value, 10, &number) < 0))
		return;
	if (field->type == PROTOBUF_C_TYPE_UINT64) {
		*(uint64_t *)place = number;
	} else if (field->type == PROTOBUF_C_TYPE_UINT32) {
		*(uint32_t *)place = (uint32_t)MIN(number, UINT32_MAX);
	} else if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
		if (*value++ == '.') /* the kernel's averages have two decimals */
			parse_digits(&value, 10, &hundredths);
		*(double *)place = (double)(number * 100 + hundredths) / 100;
	}
}

static void set_keyed(struct arena *arena, void *message, const char *field, const char *line)
{
	char key[64];

	if (next_word(&line, " ", key, sizeof(key)))
		set_number(message, key, line + strspn(line, " "));
}

void fill_from_keys(void *message, int dir, const char *file)
{
	fill_lines(NULL, message, NULL, dir, file, set_keyed);
}

void fill_from_files(void *message, int dir, const char *prefix)
{
	const ProtobufCMessage *base = message;
	char file[128], value[32];

	for (unsigned i = 0; base && dir >= 0 && i < base->descriptor->n_fields; i++) {
		const char *name = base->descriptor->fields[i].name;

		if (FORMAT(file, "%s%s", prefix, name) && file_read(dir, file, value, sizeof(value)) > 0)
			set_number(message, name, value);
	}
}

void fill_from_pairs(void *message, const char *line)
{
	char pair[64];

	while (next_word(&line, " ", pair, sizeof(pair))) {
		char *value = pair;
		const char *key = strsep(&value, "=");

		if (value)
			set_number(message, key, value);
	}
}

void fill_lines(struct arena *arena, void *message, const char *field, int dir, const char *file,
                line_fn visit)
{
	cleanup_close int fd = message && dir >= 0 ? file_open(dir, file, O_RDONLY) : -1;
	struct lines lines = { .fd = fd };

	for (const char *line; (line = lines_next(&lines));)
		visit(arena, message, field, line);
}

bool parse_device(const char **cursor, uint64_t *ret_major, uint64_t *ret_minor)
{
	return parse_digits(cursor, 10, ret_major) >= 0 && *(*cursor)++ == ':' &&
	       parse_digits(cursor, 10, ret_minor) >= 0;
}

static void add_rdma_entry(struct arena *arena, void *rdma, const char *field, const char *line)
{
	Api__RdmaEntry *entry = message_append(arena, rdma, field);

	if (!entry)
		return;
	entry->device = arena_copy(arena, line, strcspn(line, " "));
	fill_from_pairs(entry, line);
}

void fill_rdma(struct arena *arena, void *metrics, int dir)
{
	void *rdma = dir < 0 ? NULL : message_child(arena, metrics, "rdma");

	fill_lines(arena, rdma, "current", dir, "rdma.current", add_rdma_entry);
	fill_lines(arena, rdma, "max", dir, "rdma.max", add_rdma_entry);
}

void fill_hugetlb(struct arena *arena, void *metrics, int dir, const char *usage)
{
	cleanup_dir struct dir files = { .fd = -1 };

	if (dir < 0 || dir_open(&files, dir, ".") < 0)
		return;
	for (const char *name; (name = dir_next(&files));) {
		const char *size = skip_prefix(name, "hugetlb."), *dot = size ? strchr(size, '.') : NULL;
		void *entry = dot && streq(dot + 1, usage) ? message_append(arena, metrics, "hugetlb") : NULL;
		char **pagesize = message_field(entry, "pagesize", NULL), prefix[64], events[80], counts[64];

		if (!pagesize)
			continue;
		*pagesize = arena_copy(arena, size, (size_t)(dot - size));
		FORMAT(prefix, "%.*s", (int)(dot + 1 - name), name);
		fill_from_files(entry, dir, prefix);
		/* v2 counts failures as the event "max". */
		FORMAT(events, "%sevents", prefix);
		if (file_read(dir, events, counts, sizeof(counts)) > 0)
			keyed_u64(counts, "max", message_field(entry, "failcnt", NULL));
	}
}
