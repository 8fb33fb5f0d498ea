/* SPDX-License-Identifier: Apache-2.0 */
#include "config/edit.h"

#include "config/setting_table.h"

void settings_edit(struct config_file *file, const char *name, const char *value)
{
	const char *text = file->text ?: "", *newline = strstr(text, "\r\n") ? "\r\n" : "\n";
	bool found = false;

	for (size_t at = skip_prefix(text, "\xef\xbb\xbf") ? 3 : 0; text[at];
	     at += strspn(text + at, "\r\n")) {
		const char *line = text + at + strspn(text + at, " \t\"'"),
			   *rest = line + strcspn(line, "\r\n");
		const char *key = file_set_format(file->set, "%.*s", (int)strcspn(line, " \t\r\n=\"'"), line);
		const char *comment = memmem(line, (size_t)(rest - line), " #", 2);

		if (setting_find(key) == setting_find(name)) {
			found = true;
			text = file_set_format(file->set, "%.*s%s = %s%s", (int)at, text, name, value,
			                       comment ?: rest);
		}
		if (file->set->arena.exhausted)
			return;
		at += strcspn(text + at, "\r\n");
	}
	if (!found)
		text = file_set_format(file->set, "%s%s%s = %s%s", text,
		                       !text[0] || has_suffix(text, "\n") ? "" : newline, name, value,
		                       newline);
	if (!streq(text, file->text ?: ""))
		file->text = text;
}
