/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What `quietus doctor` has found. */

#include "config/host.h"

#define SEVERITY_NAMES "ok|note|warning|problem"
enum severity {
	SEVERITY_OK,
	SEVERITY_NOTE,
	SEVERITY_WARNING,
	SEVERITY_PROBLEM, /* only this one shows in the exit status */
};

struct checkup {
	struct host *host;
	const char *check; /* the name that findings are filed under */
	struct json *findings, *dependents;
	unsigned counts[SEVERITY_PROBLEM + 1];
	bool is_a_default; /* of any engine */
};

/* `fix` is NULL where there is nothing to do. */
void add_finding(struct checkup *checkup, enum severity severity, const char *fix, const char *format, ...)
	printf_like(4, 5);
