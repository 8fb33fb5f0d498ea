/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/config.h"

#include <inttypes.h>

#define BACKUPS "setup"
#define BACKUP_VERSION 1

static const char *backup_name(struct config *config, const struct config_file *file)
{
	return config_format(config, "%s-%016" PRIx64 ".json", config->name,
	                     string_hash(HASH_SEED, file_set_real_path(config->files, file->path)));
}

const struct json *backup_load(struct config *config, const struct config_file *file)
{
	cleanup_close int dir = store_open(&config->host->store, STORE_LIB, BACKUPS);
	cleanup_close int fd = dir < 0 ? dir : file_open(dir, backup_name(config, file), O_RDONLY);
	struct json *backup = NULL;
	int64_t version = 0;

	if (fd >= 0 && json_read(&config->files->arena, fd, file->path, &backup, NULL) == 0)
		json_integer(json_get(backup, "version"), &version);
	return version == BACKUP_VERSION ? backup : NULL;
}

void backup_save(struct config *config)
{
	cleanup_close int dir = store_ensure(&config->host->store, STORE_LIB, BACKUPS);
	struct json *backup = json_new(&config->files->arena, JSON_OBJECT);
	int r;

	json_add_integer(backup, "version", BACKUP_VERSION);
	json_add_string(backup, "before", config->backup);
	json_add_string(backup, "after", config->backed_up->text);
	r = dir < 0 ? dir
	            : json_save(backup, dir, backup_name(config, config->backed_up), 0600, REPLACE_SYNC);
	if (r < 0)
		config->files->status = store_fail(&config->host->store, STORE_LIB, r, &config->files->error);
}

void backups_forget(struct config *config)
{
	cleanup_close int dir = store_open(&config->host->store, STORE_LIB, BACKUPS);

	file_set_foreach(file, config->files)
		unlinkat(dir, backup_name(config, file), 0);
}

static const char *leftovers_name(struct config *config)
{
	return config_format(config, "%s-leftovers", config->name);
}

bool leftovers_exist(struct config *config)
{
	cleanup_close int dir = store_open(&config->host->store, STORE_LIB, BACKUPS);

	return dir >= 0 && faccessat(dir, leftovers_name(config), F_OK, 0) == 0;
}

void leftovers_note(struct config *config, bool exist)
{
	cleanup_close int dir = (exist ? store_ensure : store_open)(&config->host->store, STORE_LIB, BACKUPS);

	if (dir >= 0 && exist)
		file_replace(dir, leftovers_name(config), "", 0, 0600, 0);
	else if (dir >= 0)
		unlinkat(dir, leftovers_name(config), 0);
}
