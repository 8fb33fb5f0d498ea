/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/engine.h"

#include <inttypes.h>
#include <limits.h>

#include "run/runtime.h"
#include "sys/child.h"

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

/* An empty file of this name says that --undo left containers behind. */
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

char *run_program(struct config *config, const char *const *argv, const char **ret_complaint)
{
	struct error error;
	char *output = NULL;
	int r = program_output(&config->files->arena, argv, config->timeout_ms, &output, &error);

	if (r < 0)
		*ret_complaint = config_format(config, "%s", error.text);
	/* An engine that has hung once gets less time for each later call. */
	if (r == -ETIMEDOUT)
		config->timeout_ms = SECOND_MS;
	return output;
}

struct json *run_for_toml(struct config *config, const char *const *argv, const char **ret_complaint)
{
	const char *answer = run_program(config, argv, ret_complaint);
	const char *name = config_format(config, "%s config", config->engine->program);
	struct toml toml = {};
	struct error error;

	if (answer && toml_parse(&config->files->arena, answer, name, &toml, &error) < 0)
		*ret_complaint = config_format(config, "%s", error.text);
	return toml.root;
}

void engine_open(struct config *config, const struct engine *engine)
{
	const char *answer = NULL, *complaint;
	char program[PATH_MAX];

	config->engine = engine;
	config->client = config->name = engine->name;
	if (find_program(engine->program, program, sizeof(program)) == 0) {
		config->program = config_format(config, "%s", program);
		answer = run_program(config, (const char *[]){ program, "--version", NULL }, &complaint);
	}
	/* The first number with a dot in it. */
	while (answer && (answer = strpbrk(answer, "0123456789")) &&
	       answer[strspn(answer, "0123456789")] != '.')
		answer++;
	config->version =
		answer ? config_format(config, "%.*s", (int)strspn(answer, "0123456789."), answer) : "";
	config->title = config_format(config, "%s%s%s", engine->title, answer ? " " : "", config->version);
	config->unasked =
		config->program ? NULL : config_format(config, "%s is not installed", engine->program);
	engine->open(config);
}

bool engine_is_at_least(const struct config *config, unsigned long major, unsigned long minor)
{
	char *rest;
	unsigned long first = strtoul(config->version, &rest, 10);

	return first > major || (first == major && strtoul(rest + (*rest == '.'), NULL, 10) >= minor);
}

struct runtimes engine_read(struct config *config, bool ask)
{
	struct runtimes now = { .default_name = "" };

	if (config->files->status == 0)
		config->engine->read(config, ask && !config->unasked, &now);
	now.is_default = streq(now.default_name, RUNTIME_NAME);
	now.behind = is_wrapper(now.program) ? wrapper_link_runtime(now.program) : now.behind;
	if (is_wrapper(now.default_program))
		now.default_program = wrapper_link_runtime(now.default_program);
	if (now.is_default) {
		now.default_program = now.behind;
		now.obstacle = NULL;
	}
	return now;
}

bool is_wrapper(const char *program)
{
	return program &&
	       (streq(base_name(program), base_name(WRAPPER_PATH)) || wrapper_link_runtime(program));
}

bool is_shim(const char *program)
{
	return program && streq(base_name(program), base_name(SHIM_PATH));
}

bool is_same_runtime(const struct config *config, const char *a, const char *b)
{
	char paths[2][RUNTIME_SIZE], real[2][PATH_MAX];

	return streq(a ?: "", b ?: "") ||
	       (runtime_resolve(config->host, a, paths[0], NULL) == 0 && realpath(paths[0], real[0]) &&
	        runtime_resolve(config->host, b, paths[1], NULL) == 0 && realpath(paths[1], real[1]) &&
	        streq(real[0], real[1]));
}

const char *link_for(struct config *config, const char *runtime)
{
	const struct store *store = &config->host->store;

	if (strlen(runtime) >= RUNTIME_SIZE || strstr(runtime, "../") ||
	    (runtime[0] != '/' && strchr(runtime, '/')))
		config_fail(config, -EINVAL, "the runtime %s needs a plain absolute path of under %d bytes",
		            runtime, RUNTIME_SIZE);
	return config_format(config, "%s" WRAPPER_LINKS "/%s",
	                     store->rootless ? store->lib_path : SYSCONFDIR "/quietus",
	                     runtime + (runtime[0] == '/'));
}

const char *wrapper_for(struct config *config, const char *runtime)
{
	/* Only runc needs no link: the setting's default changes from crun once runc is installed. */
	if (!runtime || (streq(base_name(runtime), "runc") && is_same_runtime(config, runtime, NULL)))
		return WRAPPER_PATH;
	return config->link = link_for(config, runtime);
}

void drop_ins_add(struct config *config, const char *main, const char *pattern, const char *const *own)
{
	const char *folder = config_format(config, "%.*s", (int)(base_name(main) - main), main);

	if (has_suffix(folder, ".conf.d/"))
		main = config_format(config, "%.*s", (int)(strlen(folder) - strlen(".d/")), folder);
	file_set_add(config->files, main);
	file_set_add_matches(config->files, config_format(config, "%s.d/%s", main, pattern), own);
}

void drop_ins_load(struct config *config)
{
	config->main = config->option ? file_set_add(config->files, config->option) : NULL;
	file_set_foreach(file, config->files) {
		toml_load(file, file->text);
		config->main = config->main ?: file->is_own ? file : NULL;
	}
}

void drop_ins_set_default(struct config *config, const char *table, const char *key)
{
	struct config_file *winner = config->main, *target;

	toml_last(config->files, config_format(config, "%s/%s", table, key), &winner);
	for (target = winner; target != config->main && (config->option || !target->is_own) && target->next;)
		target = target->next;
	if (config->option && target != config->main)
		config_fail(config, -EINVAL, "%s would have no effect: %s sets %s later", config->option,
		            winner->path, key);
	toml_set(target == config->main || target->is_own ? target : winner, table, key,
	         "\"" RUNTIME_NAME "\"", true);
}

void drop_if_empty(struct config *config, struct config_file *file)
{
	bool is_empty = file->text != file->original;

	for (const struct toml_statement *line = file->toml.last; line; line = line->previous)
		is_empty &=
			file->is_own && (line->node == line->section || streq(line->node->key, "version"));
	if (is_empty && (file->is_own || streq(file->text, MADE_BY_SETUP)))
		toml_load(file, NULL);
}

void drop_ins_remove(struct config *config, const char *table, const char *key)
{
	const char *path = config_format(config, "%s/%s", table, key);

	file_set_foreach(file, config->files) {
		if (config->option && file != config->main)
			continue;
		toml_revert(file);
		/* What is left was written by hand, or a tool has dropped its comments. */
		toml_remove(file, config_format(config, "%s/runtimes/" RUNTIME_NAME, table));
		toml_remove(file, config_format(config, "%s/runtimes_flags/" RUNTIME_NAME, table));
		if (streq(json_string_or(toml_get(file->toml.root, path), ""), RUNTIME_NAME))
			toml_remove(file, path);
		drop_if_empty(config, file);
	}
}
