/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/dir.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "base/text.h"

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
