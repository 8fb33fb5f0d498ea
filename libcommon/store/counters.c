/* SPDX-License-Identifier: Apache-2.0 */
#include "store/counters.h"

#include <sys/mman.h>

#define FILE_NAME "counters"

struct counters_file {
	char header[32];
	uint64_t values[60];
};

static const char header[32] = "quietus-counters 1\n";

static bool read_file(int fd, struct counters_file *file)
{
	return pread(fd, file, sizeof(*file), 0) == sizeof(*file) &&
	       memcmp(file->header, header, sizeof(header)) == 0;
}

/* Safe beside another process that does the same, or is counting already: it never writes a value. */
static bool initialise(int fd)
{
	struct counters_file file = {};

	if (read_file(fd, &file))
		return true;
	if (strncmp(file.header, header, strlen("quietus-counters ")) == 0 &&
	    memcmp(file.header, header, sizeof(header)) != 0)
		return false;
	/* With its page allocated, writing through the mapping cannot raise SIGBUS. */
	return fallocate(fd, 0, 0, sizeof(file)) == 0 &&
	       pwrite(fd, header, sizeof(header), 0) == sizeof(header);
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

void counters_read(const struct store *store, uint64_t values[static COUNTERS])
{
	cleanup_close int dir = store_open(store, STORE_RUN, ".");
	cleanup_close int fd = file_open(dir, FILE_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	struct counters_file file = {};
	bool valid = fd >= 0 && read_file(fd, &file);

	for (size_t i = 0; i < COUNTERS; i++)
		values[i] = valid ? file.values[i] : 0;
}
