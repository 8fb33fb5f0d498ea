/* SPDX-License-Identifier: Apache-2.0 */
#include "format/file_set.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "base/text.h"
#include "sys/file.h"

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

void toml_load(struct config_file *file, const char *text)
{
	if (file->set->status == 0)
		file->set->status =
			toml_parse(&file->set->arena, text ?: "", file->path, &file->toml, &file->set->error);
	if (file->set->status == 0)
		file->text = text;
}

struct json *toml_last(const struct file_set *set, const char *path, struct config_file **ret_file)
{
	struct json *value = NULL;

	file_set_foreach(file, set) {
		if (ret_file && toml_get(file->toml.root, path))
			*ret_file = file;
		value = toml_get(file->toml.root, path) ?: value;
	}
	return value;
}

struct json *toml_last_in(const struct file_set *set, const char *table, const char *key)
{
	struct json *value = NULL;

	file_set_foreach(file, set)
		value = json_get(toml_get(file->toml.root, table), key) ?: value;
	return value;
}

const char *toml_quote(struct file_set *set, const char *string)
{
	/* A JSON string is a TOML string. */
	const char *line = json_print(json_add_string(json_new(&set->arena, JSON_ARRAY), NULL, string), NULL);

	return file_set_format(set, "%.*s", line ? (int)strlen(line) - 1 : 0, line ?: "");
}

static const char *spell_key(struct file_set *set, const char *key)
{
	return key[0] && !key[strspn(key, TOML_BARE_KEY)] ? key : toml_quote(set, key);
}

const char *toml_spell(struct file_set *set, const struct json *value)
{
	const char *members = "";

	if (value->type == JSON_STRING)
		return toml_quote(set, value->text);
	if (value->type != JSON_ARRAY && value->type != JSON_OBJECT)
		return value->text;
	json_foreach(member, value)
		members = file_set_format(set, "%s%s%s%s%s", members, members[0] ? ", " : "",
		                          member->key ? spell_key(set, member->key) : "",
		                          member->key ? " = " : "", toml_spell(set, member));
	return file_set_format(set, value->type == JSON_ARRAY ? "[%s]" : "{ %s }", members);
}

static void splice_text(struct config_file *file, const char *from, const char *to, const char *insert)
{
	toml_load(file,
	          file_set_format(file->set, "%.*s%s%s", (int)(from - file->text), file->text, insert, to));
}

/* A missing final newline is not added, so that the edit can be undone exactly. */
static void insert_line(struct config_file *file, const char *at, const char *line)
{
	const char *newline = strstr(file->text, "\r\n") ? "\r\n" : "\n";
	bool mid_line = at > file->text && at[-1] != '\n' && !*at;

	splice_text(file, at, at,
	            file_set_format(file->set, "%s%s", mid_line ? newline : line, mid_line ? line : newline));
}

static void remove_lines(struct config_file *file, const struct toml_statement *statement)
{
	const char *start = statement->start;

	if (statement->end[-1] != '\n' && start > file->text && start[-1] == '\n')
		start -= 1 + (start - 1 > file->text && start[-2] == '\r');
	splice_text(file, start, statement->end, "");
}

static void refuse_style(const struct config_file *file, const struct json *node)
{
	file_set_fail(file->set, -EINVAL,
	              "%s, line %u: cannot edit %s in the way that it is written; edit it by hand",
	              file->path, line_number(file->text, node->source), node->key);
}

/* The last statement under a table's header, or NULL if it has no header. */
static const struct toml_statement *section_end(const struct config_file *file, const struct json *table)
{
	const struct toml_statement *statement = file->toml.last;

	while (statement && statement->section != table)
		statement = statement->previous;
	return statement;
}

static void add_header(struct config_file *file, const char *path, const char *mark)
{
	const struct json *table = file->toml.root;
	const char *header = "";

	for (char key[64]; next_word(&path, "/", key, sizeof(key));) {
		header = file_set_format(file->set, "%s%s%s", header, header[0] ? "." : "",
		                         spell_key(file->set, key));
		table = json_get(table, key);
		if (table && table->source && (table->source_length || !*path))
			refuse_style(file, table);
	}
	insert_line(file, strchr(file->text, '\0'), file_set_format(file->set, "[%s]%s", header, mark));
}

void toml_set(struct config_file *file, const char *table, const char *key, const char *value, bool marked)
{
	const struct json *old = json_get(toml_get(file->toml.root, table), key);
	const struct toml_statement *statement;

	toml_load(file, file->text ?: MADE_BY_SETUP);
	if (file->set->status != 0 || !file->text)
		return;
	if (!old && table[0] && !section_end(file, toml_get(file->toml.root, table)))
		add_header(file, table, marked ? ADDED : "");
	old = json_get(toml_get(file->toml.root, table), key);
	statement = old ? file->toml.last : section_end(file, toml_get(file->toml.root, table));
	while (old && statement && statement->node != old)
		statement = statement->previous;
	if (!old)
		insert_line(file,
		            statement ? statement->end : skip_prefix(file->text, MADE_BY_SETUP) ?: file->text,
		            file_set_format(file->set, "%s = %s%s", spell_key(file->set, key), value, marked ? ADDED : ""));
	else if (!statement || !old->source_length ||
	         (marked && memchr(old->source, '\n', old->source_length)))
		refuse_style(file, old->source ? old : old->first);
	else if (!marked || skip_prefix(statement->value_end, ADDED) ||
	         skip_prefix(statement->value_end, REPLACED))
		splice_text(file, old->source, statement->value_end, value);
	else
		splice_text(file, old->source, old->source, file_set_format(file->set, "%s" REPLACED, value));
}

/* Both go from the last statement to the first, so that a header's turn comes once its keys are gone. */
void toml_revert(struct config_file *file)
{
	for (const struct toml_statement *statement = file->toml.last; statement && file->set->status == 0;) {
		const char *text = file->text, *former = skip_prefix(statement->value_end, REPLACED);
		bool is_header = statement->node == statement->section;

		if (former && !is_header)
			splice_text(file, statement->node->source, former, "");
		/* Keys that someone has put under an added header would fall into the table above. */
		else if (skip_prefix(statement->value_end, ADDED) &&
		         (!is_header || section_end(file, statement->node) == statement))
			remove_lines(file, statement);
		statement = file->text == text ? statement->previous : file->toml.last;
	}
}

void toml_remove(struct config_file *file, const char *path)
{
	for (const struct json *doomed;
	     file->set->status == 0 && (doomed = toml_get(file->toml.root, path));) {
		const struct toml_statement *statement = file->toml.last;

		for (const struct json *node = NULL; statement && node != doomed;) {
			node = node ? node->parent : statement->node;
			statement = node ? statement : statement->previous;
		}
		if (statement)
			remove_lines(file, statement);
		else
			refuse_style(file, doomed);
	}
}
