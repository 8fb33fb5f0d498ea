/* SPDX-License-Identifier: Apache-2.0 */
#include "output/diff.h"

#include <stdio.h>

#include "output/terminal.h"

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static bool same_line(const char *a, const char *b)
{
	size_t length = strcspn(a, "\n");

	return *a && *b && length == strcspn(b, "\n") && memcmp(a, b, length) == 0;
}

static bool comes_later(const char *line, const char *text)
{
	while (*text && !same_line(line, text))
		text = next_line(text);
	return *text;
}

static const char *show_line(char sign, const char *line)
{
	size_t indent = strspn(line, " \t");

	printf("%c %.*s", sign, (int)indent, line);
	print_line(sign == '+' ? COLOUR_GREEN : COLOUR_RED, "%.*s", (int)strcspn(line + indent, "\r\n"),
	           line + indent);
	return next_line(line);
}

void print_diff(const char *old, const char *new)
{
	while (*old || *new)
		if (same_line(old, new)) {
			old = next_line(old);
			new = next_line(new);
		} else if (*old && !(comes_later(old, new) && strlen(new) > strlen(old))) {
			old = show_line('-', old);
		} else {
			new = show_line('+', new);
		}
}
