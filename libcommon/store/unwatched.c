/* SPDX-License-Identifier: Apache-2.0 */
#include "store/unwatched.h"

#include <inttypes.h>
#include <limits.h>

#include "base/text.h"

#define MARKERS "unwatched"
/* The name is "1:BOOT:PID:START:ID", where 1 is the format's version. It holds "NAMESPACES ID". */
#define VERSION_PREFIX "1:"

static int add_to(const struct store *store, enum store_area area, const char *name, const char *contents)
{
	cleanup_close int dir = store_ensure(store, area, MARKERS);
	cleanup_close int fd = file_open(dir, name, O_WRONLY | O_CREAT | O_NOFOLLOW);

	/* A full disk may still take an empty file, which is enough. */
	if (fd >= 0)
		write_all(fd, contents, strlen(contents));
	return MIN(fd, 0);
}

void unwatched_add(const struct store *store, const char *id, pid_t init)
{
	char boot_id[BOOT_ID_SIZE], name[NAME_MAX + 1], contents[24 + ID_SIZE];
	struct process_id process = { .pid = init };

	boot_id_read(boot_id);
	process_identify(init, &process);
	FORMAT(name, VERSION_PREFIX "%s:%d:%" PRIu64 ":%s", boot_id, process.pid, process.start_ticks, id);
	FORMAT(contents, "%" PRIu64 " %s", process.namespaces, id);
	if (add_to(store, STORE_RUN, name, contents) < 0)
		add_to(store, STORE_LIB, name, contents);
}

static bool read_marker(int dir, const char *name, struct unwatched *ret)
{
	const char *cursor = skip_prefix(name, VERSION_PREFIX);
	char boot_id[BOOT_ID_SIZE], contents[24 + ID_SIZE];
	uint64_t pid;

	*ret = (struct unwatched){};
	if (!cursor || !next_word(&cursor, ":", boot_id, sizeof(boot_id)) || *cursor++ != ':' ||
	    parse_digits(&cursor, 10, &pid) < 0 || pid > INT_MAX || *cursor++ != ':' ||
	    parse_digits(&cursor, 10, &ret->init.start_ticks) < 0 || *cursor++ != ':' || !id_is_valid(cursor))
		return false;
	COPY(ret->id, cursor);
	ret->init.pid = (int32_t)pid;
	file_read(dir, name, contents, sizeof(contents));
	cursor = contents;
	if (parse_digits(&cursor, 10, &ret->init.namespaces) == 0 && *cursor++ == ' ' && id_is_valid(cursor))
		COPY(ret->id, cursor);
	ret->alive = !boot_is_earlier(boot_id) && process_id_alive(&ret->init);
	return true;
}

void unwatched_each(const struct store *store, unwatched_visit_fn visit, void *context)
{
	for (enum store_area area = STORE_RUN; area <= STORE_LIB; area++) {
		cleanup_dir struct dir markers = { .fd = store_open(store, area, MARKERS) };
		struct unwatched container;

		for (const char *name; (name = dir_next(&markers));)
			if (read_marker(markers.fd, name, &container) && visit(&container, context))
				unlinkat(markers.fd, name, 0);
	}
}
