/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/queue.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "format/document.h"
#include "sys/clock.h"

const char *gpu_request_check(const char *gpus)
{
	const char *ids = skip_prefix(gpus, "device=");
	uint64_t count = 0;

	if (!gpus[0] || streq(gpus, "none") || streq(gpus, "all") || (ids && ids[strspn(ids, ", ")]) ||
	    (parse_u64(gpus, &count) == 0 && count > 0))
		return NULL;
	return "a count from 1, all, or device=ID,...";
}

void gpu_request_set(struct gpu_request *request, const struct inventory *inventory,
                     const struct gpu_set *gpus)
{
	struct text ids = TEXT(request->ids);

	text_add_gpu_ids(&ids, inventory, gpus, ",");
}

int gpu_request_parse(struct gpu_request *request, const char *gpus, const struct inventory *inventory,
                      struct error *error)
{
	const char *names = skip_prefix(gpus, "device=");
	struct gpu_set set = names ? (struct gpu_set){ 0 } : inventory_all(inventory, GPU_VENDOR_NONE);
	char name[GPU_NAME_SIZE];
	uint64_t count = 0;

	if (parse_u64(gpus, &count) == 0) {
		request->count = (int32_t)MIN(count, INT32_MAX);
		return 0;
	}
	while (names && next_word(&names, ", ", name, sizeof(name))) {
		int r = inventory_resolve(inventory, name, GPU_VENDOR_NONE, error);

		if (r < 0)
			return fail(error, r, "gpus: %s", error ? error->text : "");
		set.has[r] = true;
	}
	gpu_request_set(request, inventory, &set);
	return request->ids[0] ? 0 : fail(error, -ENODEV, "gpus: this host has no GPU");
}

bool gpu_candidates(const struct gpu_request *request, const struct inventory *inventory, struct gpu_set *ret)
{
	if (request->count == 0)
		return inventory_parse_ids(inventory, request->ids, ret);
	*ret = inventory_pool(inventory, request->vendor);
	return gpu_set_count(ret) >= (unsigned)request->count;
}

#define WAITER_TEXT_MAX (GPU_IDS_SIZE + 4 * KIB)
/* Longer than an examination of the GPUs and a wait for the registry's lock together. */
#define RENEWAL_LIFE_MS (30 * SECOND_MS)

static const struct field waiter_fields[] = {
	FIELD("id", FIELD_STRING, struct waiter, id),
	FIELD("name", FIELD_STRING, struct waiter, name),
	FIELD("since", FIELD_U64, struct waiter, since_ms),
	FIELD("deadline", FIELD_U64, struct waiter, deadline_ms),
	CHOICE_FIELD("mode", struct waiter, request.mode, GPU_MODE_NAMES),
	FIELD("count", FIELD_I32, struct waiter, request.count),
	CHOICE_FIELD("vendor", struct waiter, request.vendor, GPU_VENDOR_NAMES),
	FIELD("gpus", FIELD_STRING, struct waiter, request.ids),
	CHOICE_FIELD("via", struct waiter, integration, INTEGRATION_NAMES),
	FIELD("user", FIELD_STRING, struct waiter, person.name),
	FIELD("uid", FIELD_U64, struct waiter, person.uid),
	{},
};

static const struct line_type waiter_lines[] = { { "waiter", waiter_fields }, {} };
static const struct schema waiter_schema = { "quietus-waiter", 1, .lines = waiter_lines };

static uint64_t last_number(int queue)
{
	cleanup_dir struct dir dir;
	uint64_t last = 0, number = 0;

	dir_open(&dir, queue, ".");
	for (const char *name; (name = dir_next(&dir));)
		if (parse_u64(name, &number) == 0 && number < INT64_MAX)
			last = MAX(last, number);
	return last;
}

static int write_entry(struct queue_entry *entry, const struct waiter *waiter)
{
	char data[WAITER_TEXT_MAX], name[24];
	struct text text = TEXT(data);
	int r;

	FORMAT(name, "%" PRIu64, entry->number);
	entry->fd = file_open(entry->dir, name, O_WRONLY | O_CREAT | O_EXCL);
	if (entry->fd < 0)
		return entry->fd;
	r = document_print(&waiter_schema, waiter, &text);
	/* A reader, which does not take the registry's lock, may have the file locked for a moment. */
	if (r == 0)
		r = file_lock(entry->fd, now_ms() + SECOND_MS);
	return r < 0 ? r : write_all(entry->fd, data, text.length);
}

int queue_join(const struct store *store, const struct waiter *waiter, struct queue_entry *ret)
{
	int r;

	*ret = QUEUE_ENTRY_NONE;
	ret->dir = store_ensure(store, STORE_RUN, QUEUE_DIR);
	if (ret->dir < 0)
		return ret->dir;
	ret->number = last_number(ret->dir) + 1;
	r = write_entry(ret, waiter);
	if (r < 0)
		queue_leave(ret);
	return r;
}

void queue_leave(struct queue_entry *entry)
{
	char name[24];

	FORMAT(name, "%" PRIu64, entry->number);
	if (entry->fd >= 0)
		unlinkat(entry->dir, name, 0);
	close_fd(&entry->fd);
	close_fd(&entry->dir);
	*entry = QUEUE_ENTRY_NONE;
}

int queue_renew(const struct queue_entry *entry)
{
	if (entry->fd < 0)
		return 0;
	futimens(entry->fd, NULL);
	return lseek(entry->fd, 0, SEEK_END) == 0 ? -ECANCELED : 0;
}

int waiter_parse(char *data, struct waiter *waiter)
{
	int r = document_parse(&waiter_schema, data, waiter);

	waiter->request.for_job = waiter->integration == INTEGRATION_JOB;
	return r == 0 && waiter->request.count < 0 ? -EBADMSG : r;
}

/* It empties the file. A name could not be removed safely, since the next waiter may have it by now. */
int queue_cancel(const struct store *store, const struct waiter *waiter)
{
	cleanup_close int dir = store_open(store, STORE_RUN, QUEUE_DIR), fd = -1;
	char data[WAITER_TEXT_MAX], name[24];
	struct waiter found = {};

	FORMAT(name, "%" PRIu64, waiter->number);
	fd = file_open(dir, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 || file_reread(fd, data, sizeof(data)) <= 0 || waiter_parse(data, &found) < 0 ||
	    !streq(found.id, waiter->id) || found.since_ms != waiter->since_ms)
		return -ENOENT;
	return ftruncate(fd, 0) < 0 ? last_error() : take_fd(&fd);
}

static bool is_active(int fd, const struct waiter *waiter)
{
	struct stat status;

	if (fstat(fd, &status) == 0 && wall_age_ms((uint64_t)status.st_mtime * SECOND_MS) > RENEWAL_LIFE_MS)
		return false;
	return now_ms() <= waiter->deadline_ms;
}

static void insert_in_order(struct waiter **list, struct waiter *waiter)
{
	while (*list && (*list)->number < waiter->number)
		list = &(*list)->next;
	waiter->next = *list;
	*list = waiter;
}

int queue_load(const struct store *store, struct arena *arena, bool tidy, struct waiter **ret)
{
	cleanup_dir struct dir dir = { .fd = store_open(store, STORE_RUN, QUEUE_DIR) };
	char data[WAITER_TEXT_MAX];

	*ret = NULL;
	if (dir.fd < 0)
		return dir.fd == -ENOENT ? 0 : dir.fd;
	for (const char *name; (name = dir_next(&dir));) {
		cleanup_close int fd = file_open(dir.fd, name, O_RDONLY | O_NONBLOCK);
		struct waiter *waiter;

		/* Its waiter is about to lock an empty one, which a stopped reader must not prevent. */
		if (fd < 0 || (!tidy && lseek(fd, 0, SEEK_END) == 0))
			continue;
		if (flock(fd, LOCK_SH | LOCK_NB) == 0) {
			if (tidy)
				unlinkat(dir.fd, name, 0);
			continue;
		}
		waiter = arena_alloc(arena, sizeof(*waiter));
		if (!waiter)
			return -ENOMEM;
		if (parse_u64(name, &waiter->number) == 0 && file_reread(fd, data, sizeof(data)) > 0 &&
		    waiter_parse(data, waiter) == 0 && is_active(fd, waiter))
			insert_in_order(ret, waiter);
	}
	return dir.error;
}
