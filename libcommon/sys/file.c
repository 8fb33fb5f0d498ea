/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/file.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h> /* NOLINT(readability-duplicate-include): the C library's, for flock() */
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "base/text.h"
#include "sys/clock.h"

int file_open(int dir, const char *path, int flags)
{
	return or_errno(openat(dir, path, flags | O_CLOEXEC | O_NOCTTY, 0600));
}

const char *fd_path(int fd, char path[static FD_PATH_SIZE])
{
	string_format(path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
	return path;
}

int file_reopen(int fd, int flags)
{
	char path[FD_PATH_SIZE];

	return file_open(AT_FDCWD, fd_path(fd, path), flags);
}

static ssize_t read_full(int fd, char *buffer, size_t size)
{
	size_t length = 0;

	while (length < size) {
		ssize_t count = read(fd, buffer + length, size - length);

		if (count == 0)
			break;
		if (count < 0 && errno != EINTR)
			return last_error();
		length += (size_t)MAX(count, 0);
	}
	return (ssize_t)length;
}

static int terminate(char *buffer, int length)
{
	buffer[MAX(length, 0)] = '\0';
	return length;
}

int file_read(int dir, const char *path, char *buffer, size_t size)
{
	cleanup_close int fd = file_open(dir, path, O_RDONLY | O_NONBLOCK);

	return terminate(buffer, fd < 0 ? fd : (int)read_full(fd, buffer, size - 1));
}

int file_reread(int fd, char *buffer, size_t size)
{
	return terminate(buffer, or_errno(pread(fd, buffer, size - 1, 0)));
}

int file_read_u64(int dir, const char *path, uint64_t *ret)
{
	char buffer[32];
	int r = file_read(dir, path, buffer, sizeof(buffer));

	if (r < 0)
		return r;
	if (skip_prefix(buffer, "max")) {
		*ret = UINT64_MAX;
		return 0;
	}
	return parse_u64(string_trim(buffer), ret);
}

int link_read(int dir, const char *path, char *buffer, size_t size)
{
	return terminate(buffer, or_errno(readlinkat(dir, path, buffer, size - 1)));
}

int file_load(struct arena *arena, int fd, size_t limit, char **ret_data, size_t *ret_length)
{
	size_t length = 0, capacity = 16 * KIB;
	char *data = NULL;
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
		if ((uint64_t)status.st_size > limit)
			return -EFBIG;
		capacity = (size_t)status.st_size + 1;
	}
	for (;; capacity *= 4) {
		char *larger;
		ssize_t count;

		capacity = MIN(capacity, limit + 1);
		larger = arena_alloc(arena, capacity + 1);
		if (!larger)
			return -ENOMEM;
		data = data ? memcpy(larger, data, length) : larger;
		count = read_full(fd, data + length, capacity - length);
		if (count < 0)
			return (int)count;
		length += (size_t)count;
		if (length > limit)
			return -EFBIG;
		if (length < capacity)
			break;
	}
	*ret_data = data;
	if (ret_length)
		*ret_length = length;
	return 0;
}

int file_load_at(struct arena *arena, int dir, const char *path, size_t limit, char **ret_data,
                 size_t *ret_length)
{
	cleanup_close int fd = file_open(dir, path, O_RDONLY | O_NONBLOCK);

	return fd < 0 ? fd : file_load(arena, fd, limit, ret_data, ret_length);
}

int memory_file(const void *data, size_t length)
{
	cleanup_close int fd = or_errno(memfd_create("quietus", MFD_CLOEXEC));
	int r = fd < 0 ? fd : write_all(fd, data, length);

	if (r == 0)
		r = or_errno(lseek(fd, 0, SEEK_SET));
	return r < 0 ? r : take_fd(&fd);
}

int write_all(int fd, const void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = write(fd, (const char *)data + done, length - done);

		if (count < 0 && errno != EINTR)
			return last_error();
		done += (size_t)MAX(count, 0);
	}
	return 0;
}

int file_write(int dir, const char *path, const char *string)
{
	cleanup_close int fd = file_open(dir, path, O_WRONLY);

	return fd < 0 ? fd : write_all(fd, string, strlen(string));
}

static bool name_temporary(const char *path, char temporary[static PATH_MAX])
{
	return string_format(temporary, PATH_MAX, "%.*s" UNFINISHED_PREFIX "%d",
	                     (int)(base_name(path) - path), path, getpid());
}

int link_replace(int dir, const char *path, const char *target)
{
	char temporary[PATH_MAX];
	int r = or_errno(symlinkat(target, dir, path));

	if (r != -EEXIST)
		return r;
	if (!name_temporary(path, temporary))
		return -ENAMETOOLONG;
	unlinkat(dir, temporary, 0);
	r = or_errno(symlinkat(target, dir, temporary));
	if (r == 0 && (r = or_errno(renameat(dir, temporary, dir, path))) < 0)
		unlinkat(dir, temporary, 0);
	return r;
}

int file_replace(int dir, const char *path, const void *data, size_t length, mode_t mode, unsigned flags)
{
	char temporary[PATH_MAX];
	cleanup_close int fd = -1;
	struct stat old;
	int r = 0;

	if (!name_temporary(path, temporary))
		return -ENAMETOOLONG;
	fd = file_open(dir, temporary, O_WRONLY | O_CREAT | O_EXCL);
	if (fd == -EEXIST && unlinkat(dir, temporary, 0) == 0)
		fd = file_open(dir, temporary, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return fd;
	if ((flags & REPLACE_KEEP_OWNER) && fstatat(dir, path, &old, 0) == 0) {
		mode = old.st_mode & 0777;
		if (old.st_uid != geteuid() || old.st_gid != getegid())
			r = or_errno(fchown(fd, old.st_uid, old.st_gid));
	}
	if (r == 0)
		r = write_all(fd, data, length);
	if (r == 0 && mode != 0600)
		r = or_errno(fchmod(fd, mode));
	if (r == 0 && (flags & REPLACE_SYNC))
		r = or_errno(fsync(fd));
	if (r == 0)
		r = or_errno(renameat(dir, temporary, dir, path));
	if (r < 0)
		unlinkat(dir, temporary, 0);
	return r;
}

static bool lines_fill(struct lines *lines)
{
	ssize_t count;

	memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
	lines->end -= lines->start;
	lines->start = 0;
	if (lines->fd < 0 || lines->end == sizeof(lines->buffer) - 1)
		return false;
	count = read(lines->fd, lines->buffer + lines->end, sizeof(lines->buffer) - 1 - lines->end);
	lines->error = count < 0 ? last_error() : 0;
	lines->end += (size_t)MAX(count, 0);
	return count > 0;
}

char *lines_next(struct lines *lines)
{
	for (;;) {
		char *line = lines->buffer + lines->start;
		char *newline = memchr(line, '\n', lines->end - lines->start);
		bool skipped = lines->cut;

		if (newline) {
			*newline = '\0';
			lines->start = (size_t)(newline + 1 - lines->buffer);
			lines->cut = false;
		} else if (lines_fill(lines)) {
			continue;
		} else if (lines->end == 0) {
			return NULL;
		} else {
			line = lines->buffer;
			line[lines->end] = '\0';
			lines->cut = lines->end == sizeof(lines->buffer) - 1;
			lines->end = 0;
		}
		if (!skipped)
			return line;
	}
}

int file_lock(int fd, uint64_t deadline_ms)
{
	/* Polling, because a blocking flock() has no deadline and its holder may be stopped. */
	for (uint64_t began = now_ms(); flock(fd, LOCK_EX | LOCK_NB) < 0;) {
		int r = last_error();

		if (r != -EWOULDBLOCK || now_ms() >= deadline_ms)
			return r;
		sleep_ms(backoff_ms(now_ms() - began, 10));
	}
	return 0;
}

int dir_open(struct dir *dir, int parent, const char *path)
{
	dir->fd = file_open(parent, path, O_RDONLY | O_DIRECTORY);
	dir->error = MIN(dir->fd, 0);
	dir->position = dir->length = 0;
	return dir->error;
}

const char *dir_next(struct dir *dir)
{
	while (dir->fd >= 0) {
		const struct dirent64 *entry;
		const char *name;

		if (dir->position == dir->length) {
			int length = or_errno(getdents64(dir->fd, dir->buffer, sizeof(dir->buffer)));

			if (length <= 0) {
				dir->error = length;
				break;
			}
			dir->position = 0;
			dir->length = (size_t)length;
		}
		entry = (const void *)(dir->buffer + dir->position);
		name = dir->buffer + dir->position + offsetof(struct dirent64, d_name);
		dir->position += entry->d_reclen;
		dir->type = entry->d_type;
		if (!streq(name, ".") && !streq(name, ".."))
			return name;
	}
	return NULL;
}

pid_t dir_next_pid(struct dir *dir)
{
	uint64_t number;

	for (const char *name; (name = dir_next(dir));)
		if (parse_u64(name, &number) == 0 && number > 0 && number <= INT_MAX)
			return (pid_t)number;
	return 0;
}

void dir_close(struct dir *dir)
{
	close_fd(&dir->fd);
}

int subdir_open(int parent, const char *path)
{
	return file_open(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

int subdir_ensure(int parent, const char *path)
{
	int fd = subdir_open(parent, path);

	if (fd != -ENOENT)
		return fd;
	if (mkdirat(parent, path, 0700) < 0 && errno != EEXIST)
		return last_error();
	return subdir_open(parent, path);
}

int make_parents(const char *path, mode_t mode)
{
	char prefix[PATH_MAX];

	if (!COPY(prefix, path))
		return -ENAMETOOLONG;
	for (char *slash = strchr(prefix + (prefix[0] == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(prefix, mode) < 0 && errno != EEXIST)
			return last_error();
		*slash = '/';
	}
	return 0;
}

void remove_unfinished_files(int dir)
{
	cleanup_dir struct dir files;
	uint64_t writer;

	dir_open(&files, dir, ".");
	for (const char *name; (name = dir_next(&files));)
		if (parse_u64(skip_prefix(name, UNFINISHED_PREFIX) ?: "", &writer) == 0 &&
		    writer <= INT_MAX && kill((pid_t)writer, 0) < 0 && errno == ESRCH)
			unlinkat(dir, name, 0);
}

static bool replace_base_name(char path[static INSTALLED_PATH_SIZE], const char *name)
{
	size_t kept = (size_t)(base_name(path) - path);

	return string_copy(path + kept, INSTALLED_PATH_SIZE - kept, name);
}

const char *installed_path(const char *usual, char buffer[static INSTALLED_PATH_SIZE])
{
	struct stat config;

	/* Only root's file counts, or anybody could configure a program that root has copied to /tmp. */
	if (link_read(AT_FDCWD, "/proc/self/exe", buffer, INSTALLED_PATH_SIZE) < 0 ||
	    !replace_base_name(buffer, CONFIG_NAME) || lstat(buffer, &config) < 0 || config.st_uid != 0)
		return usual;
	return replace_base_name(buffer, base_name(usual)) ? buffer : usual;
}
