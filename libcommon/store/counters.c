/* SPDX-License-Identifier: Apache-2.0 */
#include "store/counters.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define FILE_NAME "counters"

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
