/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/queue.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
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

/* It has a FIFO for each waiter, named by its number, and a link to the time of each person's last grant. */
#define WAKE_DIR "gpu-turns"
/* In a waiter's FIFO, above every enum waiter_turn. */
#define CANCELLED_BY_ADMINISTRATOR 0xff
#define WAITER_TEXT_MAX (GPU_IDS_SIZE + 8 * KIB)
#define QUEUE_ARENA ((struct arena){ .limit = 256 * MIB })
/* Longer than an examination of the GPUs and a wait for the registry's lock together. */
#define ANSWER_LIMIT_MS (30 * SECOND_MS)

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
	FIELD("run", FIELD_OPTIONAL_U64, struct waiter, run_ms),
	FIELD("command", FIELD_STRING, struct waiter, command),
	{},
};

static const struct line_type waiter_lines[] = { { "waiter", waiter_fields }, {} };
static const struct schema waiter_schema = { "quietus-waiter", 1, .lines = waiter_lines };

int waiter_parse(char *data, struct waiter *waiter)
{
	int r = document_parse(&waiter_schema, data, waiter);

	waiter->request.for_job = waiter->integration == INTEGRATION_JOB;
	return r == 0 && waiter->request.count < 0 ? -EBADMSG : r;
}

/* An entry's name: NUMBER.KIND.STATE.KEEPING-SINCE.PID.PID.PID.PID. Release 0.2 wrote the number alone. */
struct label {
	uint64_t number;
	uint64_t kind; /* a hash of the person and the request; 0 from that release */
	uint64_t state, keeping_since_ms, pids[WAITER_PIDS];
	const char *name;
	struct label *next;
};

static bool label_parse(const char *name, struct label *ret)
{
	uint64_t *parts[] = { &ret->number,  &ret->kind,    &ret->state,   &ret->keeping_since_ms,
		              &ret->pids[0], &ret->pids[1], &ret->pids[2], &ret->pids[3] };

	*ret = (struct label){ .name = name };
	for (size_t i = 0; i < ARRAY_SIZE(parts) && *name; i++) {
		if (parse_digits(&name, 10, parts[i]) < 0)
			return false;
		name += *name == '.';
	}
	return true;
}

/* Containers without an owner count as one person. */
static const char *person_key(const struct person *person, char key[static 32])
{
	if (!person->name[0])
		return "nobody";
	string_format(key, 32, "user-%" PRIu64, person->uid);
	return key;
}

static void label_print(const struct waiter *waiter, char name[static QUEUE_NAME_SIZE])
{
	const struct gpu_request *request = &waiter->request;
	char key[32], kind[96];

	FORMAT(kind, "%s %d %u %u %d ", person_key(&waiter->person, key), request->count, request->vendor,
	       request->mode, request->for_job);
	string_format(name, QUEUE_NAME_SIZE, "%" PRIu64 ".%" PRIu64 ".%u.%" PRIu64 ".%d.%d.%d.%d",
	              waiter->number, string_hash(string_hash(HASH_SEED, kind), request->ids) >> 16 | 1,
	              waiter->state, waiter->keeping_since_ms, waiter->pids[0], waiter->pids[1],
	              waiter->pids[2], waiter->pids[3]);
}

/* By number. A directory lists its files by age, in either direction, so each insertion is short. */
static int labels_load(int queue, struct arena *arena, struct label **ret)
{
	struct label *last = NULL, parsed;
	cleanup_dir struct dir dir;

	*ret = NULL;
	dir_open(&dir, queue, ".");
	for (const char *name; (name = dir_next(&dir));) {
		struct label **link;

		if (!label_parse(name, &parsed))
			continue;
		link = last && last->number < parsed.number ? &last->next : ret;
		while (*link && (*link)->number < parsed.number)
			link = &(*link)->next;
		/* One that is renamed meanwhile can be listed twice. */
		if (*link && (*link)->number == parsed.number)
			continue;
		parsed.name = arena_copy(arena, name, strlen(name));
		parsed.next = *link;
		last = arena_alloc(arena, sizeof(*last));
		if (!last || !parsed.name)
			return -ENOMEM;
		*last = parsed;
		*link = last;
	}
	return dir.error;
}

/* By its number alone, since its waiter may have renamed it. */
static int entry_open(int queue, uint64_t number, int flags)
{
	cleanup_dir struct dir dir;
	struct label label;

	dir_open(&dir, queue, ".");
	for (const char *name; (name = dir_next(&dir));)
		if (label_parse(name, &label) && label.number == number)
			return file_open(queue, name, flags | O_NOFOLLOW | O_NONBLOCK);
	return -ENOENT;
}

#define FIFO_NAME(number) fifo_name(number, (char[24]){ 0 })
static const char *fifo_name(uint64_t number, char name[static 24])
{
	string_format(name, 24, "%" PRIu64, number);
	return name;
}

static int fifo_open(int wake_dir, uint64_t number, int flags)
{
	return file_open(wake_dir, FIFO_NAME(number), flags | O_NOFOLLOW | O_NONBLOCK);
}

static bool fifo_has_data(int fifo)
{
	struct pollfd polled = { fifo, POLLIN };

	return poll(&polled, 1, 0) > 0 && (polled.revents & POLLIN);
}

static uint64_t unchanged_for_ms(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 ? wall_age_ms((uint64_t)status.st_mtime * SECOND_MS) : 0;
}

static void entry_remove(int queue, int wake_dir, const struct label *label)
{
	unlinkat(wake_dir, FIFO_NAME(label->number), 0);
	unlinkat(queue, label->name, 0);
}

/* Numbers come from the clock, so that none is used twice. The FIFO settles who has one. */
static int take_number(struct queue_entry *entry, struct waiter *waiter)
{
	for (waiter->number = now_ms() * 1000;
	     mknodat(entry->wake_dir, FIFO_NAME(waiter->number), S_IFIFO | 0600, 0) < 0; waiter->number++)
		if (errno != EEXIST)
			return last_error();
	label_print(waiter, entry->name);
	entry->wake_fd = fifo_open(entry->wake_dir, waiter->number, O_RDWR);
	return MIN(entry->wake_fd, 0);
}

/* It is locked and complete before anybody can see it. */
static int write_entry(struct queue_entry *entry, const struct waiter *waiter)
{
	char data[WAITER_TEXT_MAX], draft[32];
	struct text text = TEXT(data);
	int r;

	FORMAT(draft, UNFINISHED_PREFIX "%d", getpid());
	entry->fd = file_open(entry->wake_dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
	r = entry->fd < 0 ? entry->fd : document_print(&waiter_schema, waiter, &text);
	if (r == 0)
		r = file_lock(entry->fd, 0);
	if (r == 0)
		r = write_all(entry->fd, data, text.length);
	if (r == 0)
		r = or_errno(renameat(entry->wake_dir, draft, entry->dir, entry->name));
	if (r < 0)
		unlinkat(entry->wake_dir, draft, 0);
	return r;
}

int queue_join(const struct store *store, struct waiter *waiter, struct queue_entry *ret)
{
	int r;

	*ret = QUEUE_ENTRY_NONE;
	ret->dir = store_ensure(store, STORE_RUN, QUEUE_DIR);
	ret->wake_dir = ret->dir < 0 ? ret->dir : store_ensure(store, STORE_RUN, WAKE_DIR);
	r = ret->wake_dir < 0 ? ret->wake_dir : take_number(ret, waiter);
	if (r == 0)
		r = write_entry(ret, waiter);
	if (r < 0)
		queue_leave(ret);
	return r;
}

void queue_update(struct queue_entry *entry, const struct waiter *waiter)
{
	char name[QUEUE_NAME_SIZE];

	label_print(waiter, name);
	if (entry->fd >= 0 && !streq(name, entry->name) &&
	    renameat(entry->dir, entry->name, entry->dir, name) == 0)
		COPY(entry->name, name);
}

void queue_follow(struct queue_entry *entry)
{
	cleanup_arena struct arena arena = QUEUE_ARENA;
	struct label own, *label = NULL, *earlier = NULL;

	close_fd(&entry->ahead_fd);
	label_parse(entry->name, &own);
	labels_load(entry->dir, &arena, &label);
	for (struct label *next; label && label->number < own.number; label = next) {
		next = label->next;
		if (label->kind == own.kind) {
			label->next = earlier;
			earlier = label;
		}
	}
	for (; earlier && entry->ahead_fd < 0; earlier = earlier->next) {
		entry->ahead_fd = fifo_open(entry->wake_dir, earlier->number, O_WRONLY);
		if (entry->ahead_fd == -ENXIO)
			entry_remove(entry->dir, entry->wake_dir, earlier);
	}
}

void queue_leave(struct queue_entry *entry)
{
	struct label own;

	if (entry->name[0] && label_parse(entry->name, &own))
		entry_remove(entry->dir, entry->wake_dir, &own);
	close_fd(&entry->fd);
	close_fd(&entry->wake_fd);
	close_fd(&entry->ahead_fd);
	close_fd(&entry->wake_dir);
	close_fd(&entry->dir);
	*entry = QUEUE_ENTRY_NONE;
}

int queue_acknowledge(const struct queue_entry *entry)
{
	unsigned char told, turn = TURN_LATER;

	if (entry->fd < 0)
		return turn;
	while (read(entry->wake_fd, &told, 1) == 1)
		turn = MAX(turn, told);
	if (turn == CANCELLED_BY_ADMINISTRATOR)
		return -EPERM;
	return lseek(entry->fd, 0, SEEK_END) == 0 ? -ECANCELED : turn;
}

/*
 * The FIFO's time is that of the oldest call that its waiter has not answered. Returns false if there is
 * one, or if the last is not `gap_ms` old.
 */
static bool wake(int wake_dir, uint64_t number, unsigned char turn, uint64_t gap_ms)
{
	/* For reading too, so that the write cannot raise SIGPIPE. */
	cleanup_close int fifo = fifo_open(wake_dir, number, O_RDWR);

	return fifo >= 0 && !fifo_has_data(fifo) && unchanged_for_ms(fifo) >= gap_ms &&
	       futimens(fifo, NULL) == 0 && write(fifo, &turn, 1) == 1;
}

void queue_wake(const struct store *store, const struct waiter *waiter)
{
	cleanup_close int wake_dir = store_open(store, STORE_RUN, WAKE_DIR);
	/* One that knows already is only asked now and then, to see that it still answers. */
	bool knows = waiter->turn == TURN_KEEPING && waiter->keeping_since_ms > 0;

	wake(wake_dir, waiter->number, (unsigned char)waiter->turn, knows ? 5 * SECOND_MS : 0);
}

/* Any will do, since all work out the same order. */
void queue_wake_one(const struct store *store)
{
	cleanup_dir struct dir dir = { .fd = store_open(store, STORE_RUN, WAKE_DIR) };
	uint64_t number = 0;

	for (const char *name; (name = dir_next(&dir));) {
		cleanup_close int living =
			parse_u64(name, &number) == 0 ? fifo_open(dir.fd, number, O_WRONLY) : -1;

		if (living >= 0 && wake(dir.fd, number, TURN_LATER, 0))
			return;
	}
}

/* It empties the file, whose name only its waiter changes. */
int queue_cancel(const struct store *store, const struct waiter *waiter, bool by_administrator)
{
	cleanup_close int dir = store_open(store, STORE_RUN, QUEUE_DIR);
	cleanup_close int wake_dir = store_open(store, STORE_RUN, WAKE_DIR);
	cleanup_close int fd = entry_open(dir, waiter->number, O_RDWR),
			  fifo = fifo_open(wake_dir, waiter->number, O_RDWR);
	char data[WAITER_TEXT_MAX];
	struct waiter found = {};

	if (fd < 0 || file_reread(fd, data, sizeof(data)) <= 0 || waiter_parse(data, &found) < 0 ||
	    !streq(found.id, waiter->id) || found.since_ms != waiter->since_ms)
		return -ENOENT;
	if (by_administrator)
		write_all(fifo, &(unsigned char){ CANCELLED_BY_ADMINISTRATOR }, 1);
	if (ftruncate(fd, 0) < 0)
		return last_error();
	wake(wake_dir, waiter->number, TURN_LATER, 0);
	return take_fd(&fd);
}

void queue_note_grant(const struct store *store, const struct person *person)
{
	cleanup_close int dir = store_ensure(store, STORE_RUN, WAKE_DIR);
	char key[32], time[24];

	FORMAT(time, "%" PRIu64, wall_ms());
	link_replace(dir, person_key(person, key), time);
}

/* One reading of the queue. */
struct reader {
	int dir, wake_dir;
	struct arena *arena;
	bool tidy;
	struct label *labels;
	struct waiter **end; /* of the list */
};

static void reader_close(struct reader *reader)
{
	close_fd(&reader->dir);
	close_fd(&reader->wake_dir);
}

#define cleanup_reader __attribute__((cleanup(reader_close)))

static int reader_open(struct reader *reader, const struct store *store)
{
	*reader->end = NULL;
	reader->dir = store_open(store, STORE_RUN, QUEUE_DIR);
	reader->wake_dir = store_open(store, STORE_RUN, WAKE_DIR);
	if (reader->dir < 0)
		return reader->dir == -ENOENT ? 0 : reader->dir;
	return labels_load(reader->dir, reader->arena, &reader->labels);
}

static void append(struct reader *reader, struct waiter *waiter)
{
	char key[32], time[24];

	if (link_read(reader->wake_dir, person_key(&waiter->person, key), time, sizeof(time)) >= 0)
		parse_u64(time, &waiter->served_ms);
	waiter->followers = 0;
	waiter->next = NULL;
	*reader->end = waiter;
	reader->end = &waiter->next;
}

/* A waiter that is itself stopped cannot say so. One without a FIFO keeps touching its entry. */
static bool answers(const struct reader *reader, const struct label *label, int entry)
{
	cleanup_close int fifo = fifo_open(reader->wake_dir, label->number, O_RDONLY);

	if (fifo < 0)
		return unchanged_for_ms(entry) <= ANSWER_LIMIT_MS;
	return !fifo_has_data(fifo) || unchanged_for_ms(fifo) <= ANSWER_LIMIT_MS;
}

/* NULL if it no longer waits, or if the arena is exhausted. */
static struct waiter *read_waiter(const struct reader *reader, const struct label *label)
{
	cleanup_close int fd = file_open(reader->dir, label->name, O_RDONLY | O_NONBLOCK);
	char data[WAITER_TEXT_MAX];
	struct waiter *waiter;
	int length;

	if (fd == -ENOENT)
		fd = entry_open(reader->dir, label->number, O_RDONLY);
	length = fd < 0 ? fd : file_reread(fd, data, sizeof(data));
	/* Release 0.2 makes its entry empty, and locks it only then. */
	if (length < 0 || (length == 0 && label->kind == 0))
		return NULL;
	if (flock(fd, LOCK_SH | LOCK_NB) == 0) {
		if (reader->tidy)
			entry_remove(reader->dir, reader->wake_dir, label);
		return NULL;
	}
	waiter = arena_alloc(reader->arena, sizeof(*waiter));
	if (!waiter || waiter_parse(data, waiter) < 0 || now_ms() > waiter->deadline_ms)
		return NULL;
	waiter->number = label->number;
	waiter->keeping_since_ms = label->keeping_since_ms;
	waiter->state = answers(reader, label, fd) ? (enum waiter_state)label->state : WAITER_SUSPENDED;
	return waiter;
}

int queue_load(const struct store *store, struct arena *arena, bool tidy, struct waiter **ret)
{
	cleanup_reader struct reader reader = { .arena = arena, .tidy = tidy, .end = ret };
	int r = reader_open(&reader, store);

	for (const struct label *label = reader.labels; r == 0 && label; label = label->next) {
		struct waiter *waiter = read_waiter(&reader, label);

		if (waiter)
			append(&reader, waiter);
	}
	return arena->exhausted ? -ENOMEM : r;
}

/* What has been loaded of one person's waiters with one request. */
struct kind {
	uint64_t hash;
	unsigned count;
	struct waiter *last;
	struct kind *next;
};

static struct kind *kind_ensure(struct arena *arena, struct kind **list, uint64_t hash)
{
	while (*list && (*list)->hash != hash)
		list = &(*list)->next;
	if (!*list && (*list = arena_alloc(arena, sizeof(**list))))
		(*list)->hash = hash;
	return *list;
}

int queue_load_front(const struct store *store, struct arena *arena, unsigned depth, struct waiter *own,
                     struct waiter **ret)
{
	cleanup_reader struct reader reader = { .arena = arena, .tidy = own != NULL, .end = ret };
	int r = reader_open(&reader, store), length = 0;
	struct kind *kinds = NULL, *kind;

	for (const struct label *label = reader.labels;
	     r == 0 && label && (kind = kind_ensure(arena, &kinds, label->kind));
	     label = label->next, length++) {
		struct waiter *waiter = NULL;

		if (own && own->number == label->number) {
			waiter = own;
			own = NULL;
		} else if (label->state != WAITER_SUSPENDED) {
			if (label->kind && kind->last && kind->count >= depth)
				kind->last->followers++;
			else if ((waiter = read_waiter(&reader, label)) && waiter->state == WAITER_SUSPENDED)
				waiter = NULL;
		}
		if (!waiter)
			continue;
		append(&reader, waiter);
		kind->last = waiter;
		kind->count++;
	}
	if (own)
		append(&reader, own);
	if (arena->exhausted)
		return -ENOMEM;
	return r < 0 ? r : length;
}

/* A slice's id begins with that of its whole GPU. */
static bool ids_overlap(const char *ids, const char *others)
{
	char id[GPU_ID_SIZE], other[GPU_ID_SIZE];

	while (next_word(&ids, ",", id, sizeof(id)))
		for (const char *cursor = others; next_word(&cursor, ",", other, sizeof(other));) {
			const char *rest = skip_prefix(id, other) ?: skip_prefix(other, id);

			if (rest && (!rest[0] || skip_prefix(rest, "-gi")))
				return true;
		}
	return false;
}

bool queue_wants_gpus(const struct store *store, const char *ids)
{
	cleanup_arena struct arena arena = QUEUE_ARENA;
	struct waiter *waiter = NULL;

	for (queue_load_front(store, &arena, 1, NULL, &waiter); waiter; waiter = waiter->next)
		if (waiter->state == WAITER_WAITING &&
		    (waiter->request.count > 0 || ids_overlap(waiter->request.ids, ids)))
			return true;
	return false;
}

void queue_add_pids(const struct store *store, struct pid_set *pids)
{
	cleanup_dir struct dir dir = { .fd = store_open(store, STORE_RUN, QUEUE_DIR) };
	struct label label;

	for (const char *name; (name = dir_next(&dir));)
		if (label_parse(name, &label))
			for (size_t i = 0; i < WAITER_PIDS; i++)
				pid_set_add(pids, label.pids[i]);
}
