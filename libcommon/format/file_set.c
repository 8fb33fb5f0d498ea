/* SPDX-License-Identifier: Apache-2.0 */
#include "format/file_set.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sys/dir.h"

const char *file_set_real_path(struct file_set *set, const char *path)
{
	char real[PATH_MAX];

	return file_set_format(set, "%s", realpath(path, real) ?: path);
}

static const char *read_text(struct file_set *set, const char *path)
{
	cleanup_close int fd = file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
	struct stat status;
	size_t length = 0;
	char *text = NULL;
	int r = fd;

	if (fd == -ENOENT && lstat(path, &status) == 0)
		file_set_fail(set, fd, "%s is a link to a file that does not exist", path);
	else if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
		file_set_fail(set, -EINVAL, "%s is not a regular file", path);
	else if (fd >= 0)
		r = file_load(&set->arena, fd, MIB, &text, &length);
	if (r < 0 && r != -ENOENT)
		file_set_fail(set, r, "cannot read %s: %s", path,
		              r == -EFBIG ? "it is over 1 MiB" : strerror(-r));
	if (text && memchr(text, '\0', length))
		file_set_fail(set, -EINVAL, "%s is not UTF-8 text: it holds a NUL byte", path);
	return text;
}

struct config_file *file_set_add(struct file_set *set, const char *path)
{
	static struct config_file without_memory = { .path = "" };
	const char *real = file_set_real_path(set, path);
	struct config_file **last = &set->first;

	for (; *last; last = &(*last)->next)
		if (streq(file_set_real_path(set, (*last)->path), real))
			return *last;
	*last = arena_alloc(&set->arena, sizeof(**last));
	without_memory.set = set;
	if (!*last)
		return &without_memory;
	(*last)->set = set;
	(*last)->path = path;
	(*last)->original = (*last)->text = read_text(set, path);
	return *last;
}

void file_set_add_matches(struct file_set *set, const char *pattern, const char *const *own)
{
	const char *name = base_name(pattern);
	const char *folder = file_set_format(set, "%.*s", (int)(name - pattern), pattern);
	struct dirent **entries = NULL;
	int count = scandir(folder[0] ? folder : ".", &entries, NULL, alphasort);

	if (strchr(folder, '*'))
		file_set_fail(set, -EINVAL, "cannot follow %s: it has a * in a folder's name", pattern);
	for (int i = 0; i < count || *own;) {
		bool is_own = *own && (i >= count || strcmp(*own, entries[i]->d_name) <= 0);
		const char *next = is_own ? *own++ : entries[i++]->d_name;

		if ((is_own || entries[i - 1]->d_type != DT_DIR) && fnmatch(name, next, 0) == 0)
			file_set_add(set, file_set_format(set, "%s%s", folder, next))->is_own |= is_own;
	}
	while (count > 0)
		free(entries[--count]);
	free(entries);
}

static int write_text(const char *path, const char *text)
{
	int r = text ? make_parents(path, 0755) : or_errno(unlink(path));

	if (r < 0 || !text)
		return r;
	return file_replace(AT_FDCWD, path, text, strlen(text), 0644, REPLACE_SYNC | REPLACE_KEEP_OWNER);
}

int file_set_save(struct file_set *set, bool roll_back)
{
	if (set->arena.exhausted)
		file_set_fail(set, -ENOMEM, "out of memory");
	file_set_foreach(file, set) {
		int r = 0;

		if (set->status < 0 && !roll_back)
			file->text = file->original;
		if (file->text != file->original)
			r = write_text(file_set_real_path(set, file->path),
			               roll_back ? file->original : file->text);
		if (r < 0 && roll_back)
			return fail_because(&set->error, r, "%s; cannot restore %s", set->error.text,
			                    file->path);
		if (r < 0) {
			file_set_fail(set, r, "cannot write %s: %s", file->path, strerror(-r));
			file->text = file->original;
		}
	}
	return roll_back ? 0 : set->status;
}

bool file_set_has_changes(const struct file_set *set)
{
	bool changed = false;

	file_set_foreach(file, set) {
		if (file->text && file->original && streq(file->text, file->original))
			file->text = file->original;
		changed |= file->text != file->original;
	}
	return changed;
}

void file_set_done(struct file_set *set)
{
	arena_done(&set->arena);
}
