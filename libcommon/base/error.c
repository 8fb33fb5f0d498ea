/* SPDX-License-Identifier: Apache-2.0 */
#include "base/error.h"

#include "base/text.h"

#define CAUSE_SIZE 64

void error_set(struct error *error, int cause, const char *format, ...)
{
	char buffer[sizeof(error->text)];
	struct text raw = TEXT(buffer), printable;

	if (!error)
		return;
	text_add_varargs(&raw, format);
	/* Reserve room for the cause, however long the path before it is. */
	printable = text_over(error->text, sizeof(error->text) - (cause < 0 ? CAUSE_SIZE : 0));
	text_add_printable(&printable, buffer);
	printable.size = sizeof(error->text);
	if (cause < 0)
		text_addf(&printable, ": %s", strerror(-cause));
}
