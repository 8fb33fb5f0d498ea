/* SPDX-License-Identifier: Apache-2.0 */
#include "doctor/checkup.h"

#include <stdio.h>

void add_finding(struct checkup *checkup, enum severity severity, const char *fix, const char *format, ...)
{
	struct json *finding = json_add(checkup->findings, NULL, JSON_OBJECT);
	char *message;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);
	json_add_string(finding, "check", checkup->check);
	json_add_string(finding, "status", CHOICE_NAME(SEVERITY_NAMES, severity));
	json_add_string(finding, "message", message ?: "out of memory");
	json_add_string(finding, "fix", fix);
	checkup->counts[severity]++;
	free(message);
}
