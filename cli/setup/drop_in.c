/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/drop_in.h"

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
