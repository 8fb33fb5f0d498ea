/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/disabled.h"

#include "format/fields.h"
#include "gpu/registry/faults.h"
#include "sys/clock.h"

#define MARK_KIND "quietus-disabled-gpu"
#define MARK_VERSION 1
#define MARK_TEXT_MAX 2048

static const struct field mark_fields[] = {
	FIELD("address", FIELD_STRING, struct disabled_mark, address),
	FIELD("since", FIELD_U64, struct disabled_mark, since_ms),
	FIELD("reason", FIELD_STRING, struct disabled_mark, reason),
	{},
};

/* MIG slices and AMD partitions share an address with others, so it does not identify them. */
static const char *own_address(const struct gpu *gpu)
{
	bool is_part = gpu->is_slice || (skip_prefix(gpu->id, gpu->address) && !streq(gpu->id, gpu->address));

	return is_part ? "" : gpu->address;
}

int gpu_disable(const struct store *store, const struct gpu *gpu, const char *reason)
{
	cleanup_close int dir = store_ensure(store, STORE_LIB, DISABLED_DIR);
	struct disabled_mark mark = { .since_ms = wall_ms() };
	char data[MARK_TEXT_MAX];
	struct text text = TEXT(data);

	if (dir < 0)
		return dir;
	COPY(mark.address, own_address(gpu));
	COPY(mark.reason, reason);
	document_begin(&text, MARK_KIND, MARK_VERSION);
	fields_print(&text, "disabled", mark_fields, &mark);
	return document_end(&text) ?: file_replace(dir, gpu->id, data, text.length, 0600, REPLACE_SYNC);
}

int gpu_enable(const struct store *store, const struct disabled_mark *marks, const struct gpu *gpu)
{
	cleanup_close int dir = store_open(store, STORE_LIB, DISABLED_DIR);
	int removed = gpu_fault_clear(store, gpu), r = MIN(removed, 0);

	for (const struct disabled_mark *mark = marks; r == 0 && mark; mark = mark->next)
		if (disabled_mark_is_for(mark, gpu)) {
			r = or_errno(unlinkat(dir, mark->gpu, 0));
			removed++;
		}
	return r < 0 ? r : removed;
}

static int parse_line(const char *tag, char *pairs, void *mark)
{
	return streq(tag, "disabled") ? fields_parse(pairs, mark_fields, mark) : 0;
}

int disabled_mark_parse(char *data, struct disabled_mark *mark)
{
	return document_parse(data, MARK_KIND, MARK_VERSION, parse_line, mark);
}

int disabled_marks_load(const struct store *store, struct arena *arena, struct disabled_mark **ret)
{
	cleanup_dir struct dir dir = { .fd = store_open(store, STORE_LIB, DISABLED_DIR) };
	char data[MARK_TEXT_MAX];

	*ret = NULL;
	if (dir.fd < 0)
		return dir.fd == -ENOENT ? 0 : dir.fd;
	for (const char *name; (name = dir_next(&dir));) {
		struct disabled_mark *mark;

		if (name[0] == '.')
			continue;
		mark = arena_alloc(arena, sizeof(*mark));
		if (!mark)
			return -ENOMEM;
		if (file_read(dir.fd, name, data, sizeof(data)) < 0 || disabled_mark_parse(data, mark) < 0)
			*mark = (struct disabled_mark){ .reason = "its mark cannot be read" };
		COPY(mark->gpu, name);
		mark->next = *ret;
		*ret = mark;
	}
	return dir.error;
}

bool disabled_mark_is_for(const struct disabled_mark *mark, const struct gpu *gpu)
{
	return streq(mark->gpu, gpu->id) || (mark->address[0] && streq(mark->address, own_address(gpu)));
}
