/* SPDX-License-Identifier: Apache-2.0 */
#include "run/events.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "format/document.h"
#include "sys/clock.h"
#include "sys/log.h"

#define CURRENT "events"
#define PREVIOUS "events.old"
#define ROTATE_AT ((off_t)(2 * MIB))
/* Each line stands alone, so each carries the format's version. */
#define TAG "quietus-event-1"
/* With the first key, since a value can end in the tag too. */
#define LINE_START TAG " at_ms="

static const struct field event_fields[] = {
	FIELD("at_ms", FIELD_U64, struct event, at_ms),
	FIELD("id", FIELD_STRING, struct event, id),
	FIELD("name", FIELD_STRING, struct event, name),
	FIELD("kind", FIELD_STRING, struct event, kind),
	FIELD("message", FIELD_STRING, struct event, message),
	FIELD("uid", FIELD_OPTIONAL_U64, struct event, owner_uid),
	{},
};

_Static_assert(3 * sizeof(struct event) + 128 < sizeof(((struct lines *)0)->buffer),
               "an escaped event must fit a line");

static void append(const struct store *store, const struct text *line)
{
	cleanup_close int dir = store_ensure(store, STORE_RUN, ".");
	cleanup_close int fd =
		file_open(dir, CURRENT, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
	struct stat written, named;

	if (fd < 0 || write_all(fd, line->data, line->length) < 0)
		return;
	/* Of several that find it full, only the one with the lock rotates, and only if nobody has yet. */
	if (fstat(fd, &written) == 0 && written.st_size > ROTATE_AT && file_lock(fd, 0) == 0 &&
	    fstatat(dir, CURRENT, &named, 0) == 0 && named.st_ino == written.st_ino)
		renameat(dir, CURRENT, dir, PREVIOUS);
}

static void emit(const struct store *store, int priority, const char *id, const char *name,
                 uint64_t owner_uid, const char *kind, const char *message)
{
	struct event event = { .at_ms = wall_ms(), .owner_uid = owner_uid };
	char buffer[sizeof(((struct lines *)0)->buffer) - 1];
	struct text line = TEXT(buffer);

	COPY(event.id, id);
	COPY(event.name, name);
	COPY(event.kind, kind);
	ABBREVIATE(event.message, "%s", message);
	fields_print(&line, TAG, event_fields, &event);
	append(store, &line);

	line = TEXT(buffer);
	text_add_printable(&line, event.id);
	text_separate(&line, " ");
	text_addf(&line, "%s: ", event.kind);
	text_add_printable(&line, event.message);
	log_to_syslog(priority, buffer);
}

void event_emit(const struct store *store, int priority, const char *id, const char *name, const char *kind,
                const char *message)
{
	emit(store, priority, id, name, 0, kind, message);
}

void event_emit_for(const struct store *store, int priority, const struct record *record, const char *kind,
                    const char *message)
{
	emit(store, priority, record->run.id, record->name, record->person.uid, kind, message);
}

void event_reader_open(struct event_reader *reader, const struct store *store)
{
	*reader = (struct event_reader){ .store = store, .lines.fd = -1 };
}

void event_reader_close(struct event_reader *reader)
{
	close_fd(&reader->lines.fd);
}

static bool switch_to(struct event_reader *reader, const char *name)
{
	cleanup_close int dir = store_open(reader->store, STORE_RUN, ".");
	cleanup_close int fd = file_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino == reader->inode)
		return false;
	event_reader_close(reader);
	reader->inode = status.st_ino;
	reader->lines = (struct lines){ .fd = take_fd(&fd) };
	return true;
}

bool event_reader_next(struct event_reader *reader, struct event *ret)
{
	if (reader->inode == 0)
		switch_to(reader, PREVIOUS);
	do {
		for (char *line; (line = lines_next(&reader->lines));) {
			/* A full disk can leave half a line, which the next one then continues. */
			char *start = strstr(line, LINE_START);

			for (char *later; start && (later = strstr(start + 1, LINE_START));)
				start = later;
			*ret = (struct event){};
			if (start && fields_parse(start + strlen(TAG " "), event_fields, ret) == 0) {
				viewer_redact_message(&reader->store->viewer, ret->owner_uid, ret->message);
				return true;
			}
		}
	} while (switch_to(reader, CURRENT));
	return false;
}

#define FILE_NAME "counters"

/* A stored format: "quietus-counters 1\n" padded with zeros, then numbers in the machine's byte order. */
struct counters_file {
	char header[32];
	uint64_t values[60];
};

#define KIND "quietus-counters "
/* Counting a million a second would take eight years to get here. */
#define PLAUSIBLE_MAX (UINT64_C(1) << 48)

static const struct counters_file fresh = { KIND "1\n" };

/* Gives -ENODATA for a file that nobody has initialised yet. */
static int read_file(int fd, struct counters_file *file)
{
	static const struct counters_file blank;
	const char *version;
	uint64_t number;

	*file = blank;
	if (pread(fd, file, sizeof(*file), 0) < 0)
		return last_error();
	if (memcmp(file, &blank, sizeof(blank)) == 0)
		return -ENODATA;
	file->header[sizeof(file->header) - 1] = '\0';
	version = skip_prefix(file->header, KIND);
	if (!version || parse_digits(&version, 10, &number) < 0 || *version != '\n' || number == 0)
		return -EBADMSG;
	if (number > 1)
		return -EPROTONOSUPPORT;
	for (size_t i = 0; i < ARRAY_SIZE(file->values); i++)
		if (file->values[i] > PLAUSIBLE_MAX)
			return -EBADMSG;
	return 0;
}

/* Safe beside another process that does the same, or is counting already: only damage costs the values. */
static bool initialise(int fd)
{
	struct counters_file file;
	int r = read_file(fd, &file);
	size_t size = r == -EBADMSG ? sizeof(fresh) : sizeof(fresh.header);
	struct stat status;

	if (r == 0 && fstat(fd, &status) == 0 && (size_t)status.st_size >= sizeof(file))
		return true;
	/* With its page allocated, writing through the mapping cannot raise SIGBUS. */
	return (r == 0 || r == -ENODATA || r == -EBADMSG) && fallocate(fd, 0, 0, sizeof(file)) == 0 &&
	       pwrite(fd, &fresh, size, 0) == (ssize_t)size;
}

void counter_add(const struct store *store, enum counter counter, uint64_t amount)
{
	cleanup_close int dir = store_ensure(store, STORE_RUN, ".");
	cleanup_close int fd = file_open(dir, FILE_NAME, O_RDWR | O_CREAT | O_NOFOLLOW);
	struct counters_file *file;

	if (fd < 0 || !initialise(fd) || amount == 0)
		return;
	file = mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (file == MAP_FAILED)
		return;
	__atomic_fetch_add(&file->values[counter], amount, __ATOMIC_RELAXED);
	munmap(file, sizeof(*file));
}

int counters_read(const struct store *store, uint64_t values[static COUNTERS], struct error *error)
{
	cleanup_close int dir = store_open(store, STORE_RUN, ".");
	cleanup_close int fd = dir < 0 ? -1 : file_open(dir, FILE_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	struct counters_file file = {};
	int r = dir < 0 ? dir : fd < 0 ? fd : read_file(fd, &file);

	if (r == -EBADMSG)
		return fail(error, r,
		            "%s/" FILE_NAME " is damaged; `quietus recover` starts it again from zero",
		            store->run_path);
	if (r < 0 && r != -ENOENT && r != -ENODATA)
		return fail_because(error, r, "cannot read %s/" FILE_NAME, store->run_path);
	memcpy(values, file.values, COUNTERS * sizeof(*values));
	return 0;
}
