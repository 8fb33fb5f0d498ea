/* SPDX-License-Identifier: Apache-2.0 */
#include "base/error.h"

#include "base/text.h"

void error_set(struct error *error, int cause, const char *format, ...)
{
	char buffer[sizeof(error->text)];
	struct text raw = TEXT(buffer), printable;
	va_list arguments;

	if (!error)
		return;
	va_start(arguments, format);
	text_addv(&raw, format, arguments);
	va_end(arguments);
	if (cause < 0)
		text_addf(&raw, ": %s", strerror(-cause));
	printable = TEXT(error->text);
	text_add_printable(&printable, buffer);
}
