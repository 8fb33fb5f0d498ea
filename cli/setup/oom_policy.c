/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/oom_policy.h"

#include "config/setting_table.h"

bool oom_policy_edit(struct config *config, const char *policy)
{
	struct config_file *file = config_add(config, CONFIG_PATH);
	const char *text = file->text ?: "", *newline = strstr(text, "\r\n") ? "\r\n" : "\n";
	bool found = false;

	for (size_t at = skip_prefix(text, "\xef\xbb\xbf") ? 3 : 0; text[at];
	     at += strspn(text + at, "\r\n")) {
		const char *line = text + at + strspn(text + at, " \t\"'"),
			   *rest = line + strcspn(line, "\r\n");
		const char *key = config_format(config, "%.*s", (int)strcspn(line, " \t\r\n=\"'"), line);
		const char *comment = memmem(line, (size_t)(rest - line), " #", 2);

		if (setting_find(key) == setting_find("oom_policy")) {
			found = true;
			if (policy)
				text = config_format(config, "%.*soom_policy = %s%s", (int)at, text, policy,
				                     comment ?: rest);
		}
		if (config->arena.exhausted)
			return false;
		at += strcspn(text + at, "\r\n");
	}
	if (policy && !found)
		text = config_format(config, "%s%soom_policy = %s%s", text,
		                     !text[0] || has_suffix(text, "\n") ? "" : newline, policy, newline);
	if (policy && !streq(text, file->text ?: ""))
		file->text = text;
	return found || policy;
}
