/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/config.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#define BACKUPS "setup"
#define BACKUP_VERSION 1

/* A config that is a link stays one: the file behind it is what changes. */
static const char *real_path(struct config *config, const char *path)
{
	char real[PATH_MAX];

	return config_format(config, "%s", realpath(path, real) ?: path);
}

static const char *read_text(struct config *config, const char *path)
{
	cleanup_close int fd = file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
	struct stat status;
	size_t length = 0;
	char *text = NULL;
	int r = fd;

	if (fd == -ENOENT && lstat(path, &status) == 0)
		config_fail(config, fd, "%s is a link to a file that does not exist", path);
	else if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
		config_fail(config, -EINVAL, "%s is not a regular file", path);
	else if (fd >= 0)
		r = file_load(&config->arena, fd, MIB, &text, &length);
	if (r < 0 && r != -ENOENT)
		config_fail(config, r, "cannot read %s: %s", path,
		            r == -EFBIG ? "it is over 1 MiB" : strerror(-r));
	if (text && memchr(text, '\0', length))
		config_fail(config, -EINVAL, "%s is not UTF-8 text: it holds a NUL byte", path);
	return text;
}

struct config_file *config_add(struct config *config, const char *path)
{
	static struct config_file without_memory = { .path = "" };
	const char *real = real_path(config, path);
	struct config_file **last = &config->files;

	for (; *last; last = &(*last)->next)
		if (streq(real_path(config, (*last)->path), real))
			return *last;
	*last = arena_alloc(&config->arena, sizeof(**last));
	if (!*last)
		return &without_memory;
	(*last)->path = path;
	(*last)->original = (*last)->text = read_text(config, path);
	return *last;
}

void config_add_matches(struct config *config, const char *pattern, const char *const *own)
{
	const char *name = base_name(pattern);
	const char *folder = config_format(config, "%.*s", (int)(name - pattern), pattern);
	struct dirent **entries = NULL;
	int count = scandir(folder[0] ? folder : ".", &entries, NULL, alphasort);

	if (strchr(folder, '*'))
		config_fail(config, -EINVAL, "cannot follow %s: it has a * in a folder's name", pattern);
	for (int i = 0; i < count || *own;) {
		bool is_own = *own && (i >= count || strcmp(*own, entries[i]->d_name) <= 0);
		const char *next = is_own ? *own++ : entries[i++]->d_name;

		if ((is_own || entries[i - 1]->d_type != DT_DIR) && fnmatch(name, next, 0) == 0)
			config_add(config, config_format(config, "%s%s", folder, next))->is_own |= is_own;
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

int config_save(struct config *config, bool roll_back)
{
	if (config->arena.exhausted)
		config_fail(config, -ENOMEM, "out of memory");
	config_foreach(file, config)
	{
		int r = 0;

		if (config->status < 0 && !roll_back)
			file->text = file->original;
		if (file->text != file->original)
			r = write_text(real_path(config, file->path),
			               roll_back ? file->original : file->text);
		if (r < 0 && roll_back)
			return fail_because(&config->error, r, "%s; cannot restore %s", config->error.text,
			                    file->path);
		if (r < 0) {
			config_fail(config, r, "cannot write %s: %s", file->path, strerror(-r));
			file->text = file->original;
		}
	}
	return roll_back ? 0 : config->status;
}

static const char *backup_name(struct config *config, const struct config_file *file)
{
	return config_format(config, "%s-%016" PRIx64 ".json", config->name,
	                     string_hash(HASH_SEED, real_path(config, file->path)));
}

const struct json *backup_load(struct config *config, const struct config_file *file)
{
	cleanup_close int dir = store_open(&config->host->store, STORE_LIB, BACKUPS);
	cleanup_close int fd = dir < 0 ? dir : file_open(dir, backup_name(config, file), O_RDONLY);
	struct json *backup = NULL;
	int64_t version = 0;

	if (fd >= 0 && json_read(&config->arena, fd, file->path, &backup, NULL) == 0)
		json_integer(json_get(backup, "version"), &version);
	return version == BACKUP_VERSION ? backup : NULL;
}

int backups_save(struct config *config, bool forget)
{
	config_foreach(file, config)
	{
		bool keep = file->keeps_backup && !forget;
		cleanup_close int dir =
			(keep ? store_ensure : store_open)(&config->host->store, STORE_LIB, BACKUPS);
		struct json *backup = json_new(&config->arena, JSON_OBJECT);
		size_t length = 0;
		char *text = NULL;
		int r;

		if (forget && dir >= 0)
			unlinkat(dir, backup_name(config, file), 0);
		if (!keep)
			continue;
		json_add_integer(backup, "version", BACKUP_VERSION);
		json_add_string(backup, "before", file->backup);
		json_add_string(backup, "after", file->text);
		r = dir < 0 ? dir : json_print(backup, NULL, &text, &length);
		if (r == 0)
			r = file_replace(dir, backup_name(config, file), text, length, 0600, REPLACE_SYNC);
		if (r < 0)
			return config->status =
			               store_fail(&config->host->store, STORE_LIB, r, &config->error);
	}
	return 0;
}
